"""Answers one request: runs the engine on the session, then commits and replies in one step."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

from cachetools import LRUCache
from msgspec.structs import replace

from compactd import wire
from compactd.errors import CompactdError, Unavailable
from compactd.jobs import Job
from compactd.limits import check_name
from compactd_service.engine.commands import Outcome, run
from compactd_service.engine.quick import run_if_quick
from compactd_service.store import scripts
from compactd_service.store.reconnect import REDIS_TROUBLE
from compactd_service.store.sessions import Delivery, Store, StoredSession

_MEMORY_PER_LOG_BYTE = 9  # measured: records as Python objects, with their indexes
_LONGEST_WAIT_SECONDS = 0.5
_SLOW_AT_ONCE = 2  # they share one interpreter with the calls that only append
# A slow request that has waited this long is refused, before its client tries again. Without that, a queue
# once long would stay long, of work that finishes just after its client has given up.
_QUEUE_SECONDS = 0.6


class Received(NamedTuple):
    request: wire.Request
    stream_entry: bytes
    at: float
    deadline_ms: int
    arrived: float
    """`at` by this process's monotonic clock."""


class _Hot:
    def __init__(self, stored: StoredSession) -> None:
        self.stored = stored
        self.lock = asyncio.Lock()
        self.staged: asyncio.Event | None = None


class Handler:
    def __init__(self, store: Store, cache_bytes: int, enqueue: Callable[[Job], Awaitable[object]]) -> None:
        self._store, self._enqueue = store, enqueue
        self._hot: LRUCache[tuple[str, str], _Hot] = LRUCache(
            cache_bytes, lambda hot: min(4_000 + hot.stored.log_bytes * _MEMORY_PER_LOG_BYTE, cache_bytes)
        )
        self._slots = asyncio.Semaphore(_SLOW_AT_ONCE)
        self._one_large = asyncio.Lock()  # so that a slot is left for the others
        self.has_model = False

    def notify_staged(self, namespace: str, session: str) -> None:
        if (hot := self._hot.get((namespace, session))) and hot.staged:
            hot.staged.set()
            hot.staged = None

    async def answer(self, received: Received) -> tuple[wire.Reply, bool]:
        """Returns the reply, and whether it still has to be sent."""
        request = received.request
        key = request.namespace, request.session
        if (hot := self._hot.get(key)) is None:
            check_name("namespace", request.namespace)
            check_name("session id", request.session)
            hot = self._hot[key] = _Hot(self._store.open(*key))
        if isinstance(request.command, wire.Delete):
            del self._hot[key]
            await self._store.delete(hot.stored.name)
            return wire.Done(), True
        if isinstance(request.command, wire.Wait):
            staged = hot.staged = hot.staged or asyncio.Event()
            reply, _ = await self._run(hot, received)
            if not isinstance(reply, wire.Pending):
                return reply, True
            with suppress(TimeoutError):
                await asyncio.wait_for(staged.wait(), min(request.command.seconds, _LONGEST_WAIT_SECONDS))
        reply, unsent = await self._run(hot, received)
        self._hot[key] = hot  # its size has changed
        if isinstance(reply, wire.Lacking) and request.served_at:
            reply = wire.Lacking(
                reply.known, await self._store.deleted_since(hot.stored.name, request.served_at)
            )
        return reply, unsent

    async def _run(self, hot: _Hot, received: Received) -> tuple[wire.Reply, bool]:
        request, stored = received.request, hot.stored
        async with hot.lock:
            # The commit checks that this copy is current, so an ordinary call need not ask first.
            trusting = isinstance(request.command, wire.Prepare) and request.base in stored.session.by_hash
            while True:
                if not trusting:
                    await stored.refresh()
                outcome = await self._outcome(stored, received)
                if outcome.records:
                    delivery = Delivery(
                        request.id, received.stream_entry, received.deadline_ms, wire.encode(outcome.reply)
                    )
                    result = await stored.commit(outcome.records, outcome.bodies, outcome.state, delivery)
                    if result == scripts.TOO_LATE:
                        return wire.Failure("Unavailable", "the service took too long"), True
                    if result == scripts.COMMITTED:
                        break
                elif not trusting:
                    return outcome.reply, True
                trusting = False
        for span in outcome.spans:
            with suppress(*REDIS_TROUBLE):  # the reply has gone, and the job is queued again when overdue
                await self._enqueue(Job(request.namespace, request.session, span))
        return outcome.reply, False

    async def _outcome(self, stored: StoredSession, received: Received) -> Outcome:
        request, now = received.request, received.at
        if self._slots.locked():
            request = replace(request, hurried=True)
        try:
            if outcome := run_if_quick(stored.session, request, now, self.has_model):
                return outcome
            async with self._slot(received):
                return await stored.read(
                    lambda session, fetch: run(session, request, fetch, now, self.has_model)
                )
        except CompactdError as error:
            return Outcome(wire.Failure.of(error))

    @asynccontextmanager
    async def _slot(self, received: Received) -> AsyncIterator[None]:
        if received.request.large:
            async with self._one_large, self._slots:
                yield
            return
        try:
            async with asyncio.timeout(received.arrived + _QUEUE_SECONDS - time.monotonic()):
                await self._slots.acquire()
        except TimeoutError:
            raise Unavailable("the replica is overloaded") from None
        try:
            yield
        finally:
            self._slots.release()
