"""Real signals, to real processes."""

import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from compactd_ops.roles import in_background
from compactd_workers.worker import Worker
from tests.stored.samples import HAIKU, SUMMARY
from tests.waiting import eventually

ORDER = ["--summarizer", HAIKU]


@contextmanager
def process(*arguments):
    command = [Path(sys.executable).with_name("compactd"), *arguments]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as started:
        try:
            yield started
        finally:
            started.kill()


def recompact_past_a_killed_worker(recompact, redis, redis_url, arguments, trouble):
    """`trouble` gets the function that kills the first worker, to call at the worst moment."""
    with process("worker") as first, ThreadPoolExecutor() as threads:
        trouble(lambda: (first.kill(), first.wait()))
        eventually(lambda: redis.hlen("compactd:members"))
        running = threads.submit(recompact, *arguments)
        first.wait(30)
        redis.delete(*redis.keys("arq:in-progress:*"))  # as the lease would, in time
        with in_background(Worker(redis_url)):
            return running.result(30)[1]


def test_ctrl_c_pauses_and_the_same_command_resumes(recompact, stock, provider, worker):
    stock(1)
    interrupted = threading.Event()
    provider.script = lambda call: (interrupted.wait(30), SUMMARY)[1]
    with process("recompact", "--ceiling", "8000", *ORDER) as command:
        eventually(lambda: provider.calls)
        assert "both would pay" in recompact(*ORDER, "--prefix", "agent")[2]
        command.send_signal(signal.SIGINT)
        assert (command.wait(30), command.stderr.read()) == (
            130,
            "Paused. The same command resumes the run.\n",
        )
    interrupted.set()
    code, run, err = recompact(*ORDER)
    assert (code, run["rebuilt"], run["summaries"]) == (0, 1, len(provider.calls))
    assert "Resuming" in err


def test_a_killed_worker_costs_only_the_call_in_hand(recompact, redis, redis_url, stock, provider):
    stock(1)

    def during_the_second_call(kill):
        provider.script = lambda call: (len(provider.calls) == 2 and kill(), SUMMARY)[1]

    run = recompact_past_a_killed_worker(recompact, redis, redis_url, ORDER, during_the_second_call)
    assert (run["rebuilt"], len(provider.calls)) == (1, run["summaries"] + 1)
    assert run["unconfirmed_usd"] > 0


def test_a_message_batch_whose_id_was_lost_is_found_again(recompact, redis, redis_url, stock, provider):
    stock(2)

    def before_the_reply(kill):
        describe = provider.describe
        provider.describe = lambda batch: (kill(), describe(batch))[1]

    run = recompact_past_a_killed_worker(
        recompact, redis, redis_url, [*ORDER, "--batch-api"], before_the_reply
    )
    assert (run["rebuilt"], len(provider.batches), run["summaries"]) == (2, 1, len(provider.calls))
