"""Runs replicas, workers and dashboards: in the foreground until a signal, or in the background."""

import gc
import signal
import sys
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Protocol

import anyio
from anyio.abc import TaskGroup, TaskStatus
from anyio.from_thread import start_blocking_portal
from redis import RedisError

from compactd.connection import connect, trouble
from compactd.errors import InvalidSetting, Unavailable
from compactd_ops.private_redis import PrivateRedis
from compactd_service.store.scripts import OLDEST_REDIS

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_SWITCH_SECONDS = 0.0005  # how long a rewrite in a thread may hold up the calls that only append
_GC_THRESHOLDS = (20_000, 20, 50)  # a full collection walks every hot session, and requests wait for it
_KEEPER_SECONDS = 0.25
_LOOP = {"use_uvloop": find_spec("uvloop") is not None}


class Role(Protocol):
    async def run(self, *, task_status: TaskStatus[None] = ...) -> None: ...

    def stop(self) -> None: ...


class Keeper:
    """Starts a private Redis again if it ends."""

    def __init__(self, server: PrivateRedis) -> None:
        self._server, self._stopping = server, False

    async def run(self, *, task_status: TaskStatus[None] = anyio.TASK_STATUS_IGNORED) -> None:
        task_status.started()
        while not self._stopping:
            if self._server.process and self._server.process.poll() is not None:
                await anyio.to_thread.run_sync(self._server.start)
            await anyio.sleep(_KEEPER_SECONDS)

    def stop(self) -> None:
        self._stopping = True


def check_redis(url: str) -> None:
    """Later outages are waited out. At the start, a Redis that does not answer is more likely a wrong URL."""
    with connect(url, socket_timeout=5, socket_connect_timeout=5) as redis:
        try:
            server: dict[str, str] = redis.info("server")
        except RedisError as error:
            raise Unavailable(trouble(url, error)) from None
    if int(str(server["redis_version"]).partition(".")[0]) < OLDEST_REDIS:
        raise InvalidSetting(f"compactd needs Redis {OLDEST_REDIS} or later, not {server['redis_version']}")


def run_until_signalled(roles: Sequence[Role], started: Callable[[], None] = lambda: None) -> None:
    """The first signal lets the roles finish the work in hand. A second one does not."""

    async def watch(group: TaskGroup, *, task_status: TaskStatus[None]) -> None:
        with anyio.open_signal_receiver(*STOP_SIGNALS) as signals:
            task_status.started()
            await anext(signals)
            for role in roles:
                role.stop()
            await anext(signals)
            group.cancel_scope.cancel()

    async def main() -> None:
        async with anyio.create_task_group() as everything:
            await everything.start(watch, everything)
            async with anyio.create_task_group() as running:
                for role in roles:
                    await running.start(role.run)
                started()
            everything.cancel_scope.cancel()

    gc.freeze()
    gc.set_threshold(*_GC_THRESHOLDS)
    sys.setswitchinterval(_SWITCH_SECONDS)
    run_loop(main)


def run_loop(main: Callable[[], Awaitable[None]]) -> None:
    """A single failure is raised as itself, not in the groups that it passed through."""
    try:
        anyio.run(main, backend_options=_LOOP)
    except BaseExceptionGroup as group:
        error: BaseException = group
        while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
            error = error.exceptions[0]
        raise error from None


@contextmanager
def in_background(*roles: Role) -> Iterator[None]:
    """On a thread of this process, for as long as the block runs."""
    with start_blocking_portal(backend_options=_LOOP) as portal:
        running = [portal.start_task(role.run)[0] for role in roles]
        try:
            yield
        finally:
            for role in roles:
                portal.call(role.stop)
            for finished in running:
                finished.result()
