"""Each fault hurts the stack, leaves it so for a moment, and repairs it."""

import os
import queue
import shutil
import signal
import time
from contextlib import contextmanager

from arq.constants import in_progress_key_prefix

from compactd.connection import connect
from compactd.jobs import LIVE_QUEUE
from tests.sentinel import follow
from tests.waiting import eventually


def _moment(run):
    time.sleep(run.random.choice([0.3, 1.0, 2.2]))


@contextmanager
def _frozen(*processes):
    for process in processes:
        process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        for process in processes:
            process.send_signal(signal.SIGCONT)


def _freeze(run, *processes):
    with _frozen(*processes):
        _moment(run)


def _some(run, roles):
    return run.random.sample(roles, run.random.randint(1, len(roles)))


def kill_replicas(run):
    for replica in _some(run, run.stack.replicas):
        replica.kill()
        replica.start()


def freeze_replicas(run):
    _freeze(run, *(replica.process for replica in _some(run, run.stack.replicas)))


def _claimed_jobs(run):
    return eventually(lambda: run.stack.redis.keys(in_progress_key_prefix + "*"), "a summary to be under way")


def kill_workers_in_mid_summary(run):
    claimed = _claimed_jobs(run)
    for worker in run.stack.workers:
        worker.kill()
        worker.start()
    run.orphaned += [(key.decode().removeprefix(in_progress_key_prefix), time.monotonic()) for key in claimed]


def freeze_a_worker_in_mid_summary(run):
    _claimed_jobs(run)
    _freeze(run, run.random.choice(run.stack.workers).process)


def freeze_redis(run):
    _freeze(run, run.stack.server.process)


def _restart_redis(run, meanwhile):
    server = run.stack.server
    server.process.kill()
    server.stop()
    meanwhile(run.stack.folder / "first" / "appendonlydir")
    _moment(run)
    server.start()


def restart_redis_from_its_file(run):
    _restart_redis(run, lambda folder: None)


def lose_the_last_second(run):
    """As when the power goes: the file ends at an arbitrary byte, about a second back."""
    newest = max((run.stack.folder / "first" / "appendonlydir").glob("*.incr.aof"), key=os.path.getmtime)
    size = newest.stat().st_size
    time.sleep(1)
    _restart_redis(
        run, lambda _: os.truncate(newest, min(size + run.random.randrange(500), newest.stat().st_size))
    )


def lose_the_last_second_and_restart_again(run):
    """Redis keeps the start of a transaction that was cut short, and runs it at the restart after next."""
    lose_the_last_second(run)
    run.check()
    restart_redis_from_its_file(run)


def restart_redis_empty(run):
    _restart_redis(run, shutil.rmtree)


def fill_redis(run):
    run.stack.redis.config_set("maxmemory", 1)
    try:
        _moment(run)
    finally:
        run.stack.redis.config_set("maxmemory", 0)


def fail_over(run):
    stack = run.stack
    eventually(stack.standby_is_ready, "Sentinel to see the standby")
    stack.server.process.kill()
    stack.server.stop()
    stack.await_failover()
    stack.standby.start()
    follow(stack.standby, stack.server)


def fail_over_while_the_master_lives(run):
    """It wakes, serves those still connected as if nothing had happened, and then loses what they wrote."""
    stack, deposed = run.stack, run.stack.server.process
    eventually(stack.standby_is_ready, "Sentinel to see the standby")
    with _frozen(deposed):
        stack.await_failover()
    time.sleep(run.random.choice([1, 4]))
    follow(stack.standby, stack.server)
    with connect(stack.standby.url) as standby:
        standby.client_kill_filter(_type="normal")  # as Sentinel does when it demotes a master


def drop_connections(run):
    run.stack.proxy.drop_connections()
    run.stack.redis.client_kill_filter(_type="normal")


def stall_connections(run):
    run.stack.proxy.flowing.clear()
    _moment(run)
    run.stack.proxy.flowing.set()


def slow_down_connections(run):
    """Each answer comes just before a socket would time out, the greetings of new connections too."""
    run.stack.proxy.reply_delay = 0.7
    run.stack.proxy.drop_connections()
    time.sleep(2.5)
    run.stack.proxy.reply_delay = 0


def lose_replies(run):
    run.stack.proxy.loses_replies = True
    _moment(run)
    run.stack.proxy.loses_replies = False


def double_requests_and_replies(run):
    seen = queue.SimpleQueue()
    run.stack.proxy.on_request = seen.put
    with connect(run.stack.url) as redis:
        for _ in range(20):
            redis.execute_command(*seen.get(timeout=30))
    run.stack.proxy.on_request = None


def skew_clocks(run):
    role = run.random.choice(run.stack.replicas + run.stack.workers)
    role.kill()
    role.start(clock_skew=run.random.choice([-3_600, 3_600]))
    for agent in run.crowd.agents:
        agent.clock_skew = run.random.choice([None, -3_600, 3_600])
    run.stack.wait_until_up()
    _moment(run)
    waiting = set(run.stack.redis.zrange(LIVE_QUEUE, 0, -1))
    eventually(
        lambda: waiting.isdisjoint(run.stack.redis.zrange(LIVE_QUEUE, 0, -1)),
        "jobs to run, whatever the clock",
    )
    for agent in run.crowd.agents:
        agent.clock_skew = None


def cancel_async_calls(run):
    before, run.crowd.cancels = run.crowd.cancelled, True
    eventually(lambda: run.crowd.cancelled > before + 4, "calls to be cancelled")
    run.crowd.cancels = False


def share_a_session_with_a_fork(run):
    run.crowd.hand_to_a_fork(run.random.choice(run.crowd.threaded), run.random.randint(1, 20))


def race_a_fork_on_one_session(run):
    run.crowd.race_a_fork(run.random.choice(run.crowd.threaded), diverges=run.random.random() < 0.5)


ANYWHERE = [
    kill_replicas,
    freeze_replicas,
    kill_workers_in_mid_summary,
    freeze_a_worker_in_mid_summary,
    fill_redis,
    skew_clocks,
    cancel_async_calls,
    share_a_session_with_a_fork,
    race_a_fork_on_one_session,
]
UNDER_SENTINEL = [fail_over, fail_over_while_the_master_lives]
ON_ONE_REDIS = [
    freeze_redis,
    restart_redis_from_its_file,
    lose_the_last_second,
    lose_the_last_second_and_restart_again,
    restart_redis_empty,
    drop_connections,
    stall_connections,
    slow_down_connections,
    lose_replies,
    double_requests_and_replies,
]
