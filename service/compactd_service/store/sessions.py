"""Sessions in Redis: one hash each, with a log that only grows and the bodies that it refers to."""

import os
from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple, TypeVar

from anyio import CapacityLimiter, from_thread, to_thread
from msgspec import Struct, msgpack
from redis.asyncio import Redis

from compactd import wire
from compactd.errors import Unavailable, UnsupportedVersion
from compactd.fingerprint import hashed
from compactd_service.engine.desk import Fetch
from compactd_service.engine.records import FORMAT_VERSION, AnyRecord, Step
from compactd_service.engine.session import Session, State
from compactd_service.store import keys, scripts
from compactd_service.store.scripts import TOKEN_BYTES
from compactd_service.store.shared_connection import Script, SharedConnection

T = TypeVar("T")

_FETCH_BATCH = 1_000
_RETENTION_BATCH = 500
_DELETIONS_SECONDS = 30 * 86_400
_THREADS = 4
_decode_records = msgpack.Decoder(list[AnyRecord]).decode


class Info(Struct, frozen=True, array_like=True):
    """A session's latest figures, for lists that must not load its log."""

    model: str
    messages: int
    size: int
    history_size: int
    ceiling: int

    @classmethod
    def of(cls, step: Step | None) -> "Info":
        if step is None:
            return cls("", 0, 0, 0, 0)
        report = step.report
        return cls(step.memo.call.model, step.length, report.size, report.history_size, report.ceiling)


def check_format(format: int) -> None:
    if format > FORMAT_VERSION:
        raise UnsupportedVersion(
            f"the session is stored in format {format}, and this release reads up to {FORMAT_VERSION}; "
            "upgrade compactd"
        )


class Delivery(NamedTuple):
    """A reply that goes out with the commit, and only if its client is still waiting."""

    request_id: str
    stream_entry: bytes
    deadline_ms: int
    reply: bytes


class Store:
    def __init__(self, redis: Redis) -> None:
        self.redis: Any = redis
        self.threads = CapacityLimiter(_THREADS)
        request_path = SharedConnection(redis)
        self.commit = Script(request_path, scripts.COMMIT)
        self.stage = redis.register_script(scripts.STAGE)
        self.catch_up = Script(request_path, scripts.CATCH_UP)
        self._delete = redis.register_script(scripts.DELETE)

    def open(self, namespace: str, session: str) -> "StoredSession":
        """Empty until it is refreshed."""
        return StoredSession(self, keys.session_name(namespace, session))

    async def delete(self, name: str, idle_since: float | None = None) -> bool:
        """Leaves the time and a hash of the name, so that clients drop their copies too."""
        names = [keys.SESSION_PREFIX + name, keys.SESSIONS_BY_USE, keys.SESSIONS_BY_NAME, keys.DELETIONS]
        arguments: list[Any] = [name, hashed(name.encode()), _DELETIONS_SECONDS]
        return bool(await self._delete(names, arguments if idle_since is None else [*arguments, idle_since]))

    async def deleted_since(self, name: str, since: float) -> bool:
        return bool((await self.redis.zscore(keys.DELETIONS, hashed(name.encode())) or 0) >= since)

    async def delete_idle(self, since: float) -> int:
        """Retention: removes whole sessions that were last used before `since`."""
        deleted = 0
        while names := await self.redis.zrangebyscore(
            keys.SESSIONS_BY_USE, "-inf", f"({since}", 0, _RETENTION_BATCH
        ):
            for name in names:
                deleted += await self.delete(name.decode(), since)
        return deleted


class StoredSession:
    """`session` is the log as far as this process has read it. One task uses it at a time."""

    def __init__(self, store: Store, name: str) -> None:
        self._store, self.name, self.key = store, name, keys.SESSION_PREFIX + name
        self._reset()

    def _reset(self) -> None:
        self.session = Session()
        self.entries = self.log_bytes = 0
        self._token = self._born = b""

    async def refresh(self) -> None:
        version, known, *entries = await self._store.catch_up([self.key], [self.entries, self._token])
        check_format(version)
        if known != self.entries:  # it was deleted, or Redis lost its end
            self._reset()
        for entry in entries:
            self._apply(entry, _decode_records(memoryview(entry)[TOKEN_BYTES:]))

    def _apply(self, entry: bytes, records: Sequence[AnyRecord], state: State | None = None) -> None:
        self.session.apply(records, state)
        self._token = entry[:TOKEN_BYTES]
        self._born = self._born or self._token
        self.entries += 1
        self.log_bytes += len(entry)

    async def fetch(self, wanted: Sequence[bytes]) -> list[bytes]:
        bodies: list[Any] = []
        for start in range(0, len(wanted), _FETCH_BATCH):
            bodies += await self._store.redis.execute_command(
                "HMGET", self.key, *wanted[start : start + _FETCH_BATCH]
            )
        if None in bodies:
            self._reset()
            raise Unavailable("the session was deleted or lost while it was being read")
        return bodies

    async def read(self, work: Callable[[Session, Fetch], T]) -> T:
        """Runs engine code in a thread, where it can wait for the bodies that it asks for."""

        def fetch(wanted: Sequence[bytes]) -> list[bytes]:
            return from_thread.run(self.fetch, wanted)

        return await to_thread.run_sync(work, self.session, fetch, limiter=self._store.threads)

    async def commit(
        self,
        records: Sequence[AnyRecord],
        bodies: Mapping[bytes, bytes],
        state: State | None = None,
        delivery: Delivery | None = None,
    ) -> int:
        """Appends if nobody else has since the last refresh. Returns COMMITTED, CONFLICT or TOO_LATE."""
        entry = _log_entry(records)
        names = [self.key, keys.SESSIONS_BY_USE, keys.SESSIONS_BY_NAME]
        arguments: list[Any] = [self._token, entry, self.name, FORMAT_VERSION, 0, "", ""]
        if delivery:
            names += wire.REPLY_PREFIX + delivery.request_id, wire.STREAM
            arguments[4:] = delivery.deadline_ms, delivery.stream_entry, delivery.reply
        arguments += chain.from_iterable(bodies.items())
        step = next((record for record in reversed(records) if isinstance(record, Step)), None)
        if step or not self.entries:
            arguments += "info", wire.encode(Info.of(step))
        result: int = await self._store.commit(names, arguments)
        if result == scripts.COMMITTED:
            self._apply(entry, records, state)
        return result

    async def stage(self, records: Sequence[AnyRecord], bodies: Mapping[bytes, bytes]) -> bool:
        """Appends whatever came between, unless the session that was read has since been deleted."""
        arguments: list[Any] = [self._born, _log_entry(records), keys.STAGED_CHANNEL, self.name]
        return bool(await self._store.stage([self.key], [*arguments, *chain.from_iterable(bodies.items())]))


def _log_entry(records: Sequence[AnyRecord]) -> bytes:
    return os.urandom(TOKEN_BYTES) + wire.encode(records)
