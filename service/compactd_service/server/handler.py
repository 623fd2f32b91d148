"""Answers one request: runs the engine on the session, then commits and replies in one step."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple

from cachetools import LRUCache
from msgspec.structs import replace

from compactd import wire
from compactd.errors import CompactdError
from compactd.jobs import Job
from compactd.limits import check_name
from compactd_service.engine.commands import Outcome, run
from compactd_service.engine.quick import run_if_quick
from compactd_service.store import scripts
from compactd_service.store.reconnect import REDIS_TROUBLE
from compactd_service.store.sessions import Delivery, Store, StoredSession

_MEMORY_PER_LOG_BYTE = 9  # measured: records as Python objects, with their indexes
_LONGEST_WAIT_SECONDS = 0.5


class Received(NamedTuple):
    request: wire.Request
    stream_entry: bytes
    at: float
    deadline_ms: int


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
        if not self._store.threads.available_tokens:
            request = replace(request, hurried=True)
        try:
            return run_if_quick(stored.session, request, now, self.has_model) or await stored.read(
                lambda session, fetch: run(session, request, fetch, now, self.has_model)
            )
        except CompactdError as error:
            return Outcome(wire.Failure.of(error))
