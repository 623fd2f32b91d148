"""The calls that are not ordinary, on a history of 150K tokens, beside counting it once with tiktoken."""

from contextlib import ExitStack

import tiktoken

from benchmarks import histories, stack
from benchmarks.figures import Timings
from benchmarks.histories import ROOMY
from compactd import Client, Policy
from compactd.wire import IN_PROCESS

_SESSIONS = 15
_SIZE = 150_000


def main() -> None:
    timings, rounds = Timings(), histories.rounds()
    encode = tiktoken.get_encoding("o200k_base").encode_ordinary
    samples = [histories.history(_SIZE) for _ in range(_SESSIONS)]
    with stack.private_redis() as url, stack.role(url, "worker"), ExitStack() as clients:
        client, local = clients.enter_context(Client(url)), clients.enter_context(Client(IN_PROCESS))
        with stack.role(url, "serve"):
            for number, messages in enumerate(samples):
                texts = histories.texts_of(messages)
                with timings.of("Counting it once with tiktoken", "Through Redis"):
                    for text in texts:
                        encode(text)
                for column, host in (("Through Redis", client), ("In process", local)):
                    _time_first_calls(timings, column, host, number, messages)
                    _time_rewrite(timings, column, host, number, messages)
        with stack.role(url, "serve"):
            client.session("warm-up").prepare(histories.request(samples[0][:3]))
            for number, messages in enumerate(samples):
                request = histories.request(messages + next(rounds))
                with timings.of("A call on a cold replica", "Through Redis"):
                    assert not client.session(f"first-{number}", ROOMY).prepare(request).report.degraded
    timings.print("On 150K tokens")


def _time_first_calls(
    timings: Timings, column: str, client: Client, number: int, messages: list[dict]
) -> None:
    for row, name, policy in (
        ("A first call", "first", ROOMY),
        ("A first call that must rewrite", "big", None),
    ):
        session = client.session(f"{name}-{number}", policy)
        with timings.of(row, column):
            report = session.prepare(histories.request(messages)).report
        assert report.rewritten == (policy is None) and not report.degraded
        session.wait()


def _time_rewrite(timings: Timings, column: str, client: Client, number: int, messages: list[dict]) -> None:
    """The ceiling is set so that the history's last rounds cross it, with nothing compacted before."""
    size = client.session(f"first-{number}", ROOMY).prepare(histories.request(messages)).report.size
    session = client.session(f"rewrite-{number}", Policy(ceiling=size))
    more, messages = [*messages[-60:]], messages[:-60]
    rounds = histories.rounds()
    while True:
        attempt = Timings()
        with attempt.of("", ""):
            prepared = session.prepare(histories.request(messages))
        if prepared.report.rewritten:
            timings.samples["A call that rewrites"][column] += attempt.samples[""][""]
            return
        prepared.observe(histories.response(prepared.report.size))
        session.wait()
        messages, more = messages + (more[:2] or next(rounds)), more[2:]
