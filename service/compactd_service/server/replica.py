"""The replica's loops: reading the stream, listening for staged summaries, and housekeeping."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

import anyio
import structlog
from anyio.abc import TaskStatus
from msgspec import DecodeError
from redis import RedisError, ResponseError

from compactd import wire
from compactd.connection import connect_async
from compactd.errors import CompactdError, InvalidRequest, UnsupportedVersion
from compactd_service.logs import where_raised
from compactd_service.server.handler import Handler, Received
from compactd_service.store import keys, members
from compactd_service.store.queues import arq_on, enqueue
from compactd_service.store.reconnect import REDIS_OPTIONS, REDIS_TROUBLE, persistently
from compactd_service.store.sessions import Store
from compactd_service.store.shared_connection import SharedConnection
from compactd_service.store.telemetry import Telemetry
from compactd_service.tokens import load_vocabulary

CACHE_BYTES = 512 * 2**20
_BATCH = 32
_MOST_IN_HAND = 512
_BLOCK_MS = 500
_REPLY_SECONDS = 10
_REASSURE_SECONDS = 0.3
_STALE_SECONDS = 30  # entries that a killed replica had read, or that nobody did
_VOCABULARY_WAIT_SECONDS = 5

log = structlog.get_logger("compactd.replica")


class Replica:
    def __init__(self, url: str, *, cache_bytes: int = CACHE_BYTES, retention: float | None = None) -> None:
        """`retention` is in seconds from a session's last use."""
        self._redis = connect_async(url, **REDIS_OPTIONS)
        self._store, self._retention = Store(self._redis), retention
        self._handler = Handler(self._store, cache_bytes, partial(enqueue, arq_on(self._redis)))
        self._requests = SharedConnection(self._redis)
        self._telemetry = Telemetry(self._redis)
        self._member = members.new_member("replica")
        self._large: dict[bytes, str] = {}
        """The ids of the large requests in hand, by stream entry."""
        self._clock_offset = 0.0
        self._stopping = False

    def stop(self) -> None:
        """`run` returns once the requests in hand are answered."""
        self._stopping = True

    async def run(self, *, task_status: TaskStatus[None] = anyio.TASK_STATUS_IGNORED) -> None:
        await anyio.to_thread.run_sync(load_vocabulary, _VOCABULARY_WAIT_SECONDS)
        try:
            async with anyio.create_task_group() as background:
                await self._until_stopped(self._join)
                background.start_soon(persistently, self._keep_house, log)
                background.start_soon(persistently, self._listen, log)
                background.start_soon(persistently, self._reassure, log)
                log.info("replica_started", id=self._member.id)
                task_status.started()
                async with asyncio.TaskGroup() as in_hand:
                    await self._until_stopped(partial(self._read, in_hand))
                background.cancel_scope.cancel()
        finally:
            with anyio.move_on_after(1, shield=True), suppress(*REDIS_TROUBLE):
                await self._telemetry.flush(self._now())
                await members.leave(self._redis, self._member)
                await self._redis.xgroup_delconsumer(wire.STREAM, keys.GROUP, self._member.id)
            with anyio.CancelScope(shield=True):
                await self._redis.connection_pool.disconnect()

    async def _until_stopped(self, work: Callable[[], Awaitable[None]]) -> None:
        await persistently(work, log, lambda: self._stopping)

    def _now(self) -> float:
        return time.monotonic() + self._clock_offset

    async def _join(self) -> None:
        self._clock_offset = await members.redis_time(self._redis) - time.monotonic()
        try:
            await self._redis.xgroup_create(wire.STREAM, keys.GROUP, "0", mkstream=True)
        except ResponseError as error:
            if "BUSYGROUP" not in str(error):
                raise

    async def _read(self, in_hand: asyncio.TaskGroup) -> None:
        # Clients retry, so nothing has to be acknowledged or reclaimed.
        options = "GROUP", keys.GROUP, self._member.id, "COUNT", _BATCH, "BLOCK", _BLOCK_MS, "NOACK"
        while not self._stopping:
            try:
                batch = await self._requests.call("XREADGROUP", *options, "STREAMS", wire.STREAM, ">")
            except ResponseError as error:
                if not str(error).startswith(("NOGROUP", "UNBLOCKED")):
                    raise
                await self._join()  # Redis came back without its data
                continue
            for entries in dict(batch or ()).values():
                self._member.busy += len(entries)
                for entry, fields in entries:
                    in_hand.create_task(self._serve(entry, dict(zip(fields[::2], fields[1::2], strict=True))))
            await asyncio.sleep(0)  # answer before asking for more
            while self._member.busy > _MOST_IN_HAND:
                await anyio.sleep(0.002)

    async def _serve(self, entry: bytes, fields: dict[bytes, bytes]) -> None:
        try:
            await self._answer(entry, fields)
        except REDIS_TROUBLE as error:
            log.warning("reply_lost", error=type(error).__name__)
        finally:
            self._member.busy -= 1

    async def _answer(self, entry: bytes, fields: dict[bytes, bytes]) -> None:
        sent_ms = int(entry.partition(b"-")[0])
        request, unsent = None, True
        try:
            request, deadline_ms = _opened(fields, sent_ms)
            if self._now() * 1000 > deadline_ms + 1000:  # the commit has the exact time; this only saves work
                reply: wire.Reply = wire.Failure("Unavailable", "the request waited too long")
            else:
                if isinstance(request.command, wire.Recover | wire.Compact):
                    self._handler.has_model = await members.has_model(self._redis, self._now())
                at = sent_ms / 1000
                reply, unsent = await self._handled(
                    Received(request, entry, at, deadline_ms, at - self._clock_offset)
                )
        except CompactdError as error:
            reply = wire.Failure.of(error)
        except RedisError as error:
            reply = wire.Failure("Unavailable", f"Redis failed the service with {type(error).__name__}")
        except Exception as error:
            log.error("request_failed", error=type(error).__name__, where=where_raised(error))
            reply = wire.Failure("Unavailable", f"the service failed with {type(error).__name__}")
        if unsent:
            await self._send(reply, fields.get(b"id", b"")[:64], entry)
        is_repeat = unsent and isinstance(reply, wire.Patch)  # a new view goes out with its commit
        if request and not is_repeat:
            self._telemetry.served(request, reply, max(self._now() - sent_ms / 1000, 0.0))

    async def _handled(self, received: Received) -> tuple[wire.Reply, bool]:
        if not received.request.large:
            return await self._handler.answer(received)
        self._large[received.stream_entry] = received.request.id
        try:
            return await self._handler.answer(received)
        finally:
            self._large.pop(received.stream_entry, None)

    async def _reassure(self) -> None:
        while True:
            await anyio.sleep(_REASSURE_SECONDS)
            for entry, request_id in list(self._large.items()):
                await self._send(wire.Working(), request_id.encode(), entry)

    async def _send(self, reply: wire.Reply, request_id: bytes, entry: bytes) -> None:
        pipeline: Any = self._redis.pipeline(transaction=False).xdel(wire.STREAM, entry)
        if request_id:
            reply_key = wire.REPLY_PREFIX.encode() + request_id
            pipeline.rpush(reply_key, wire.encode(reply)).expire(reply_key, _REPLY_SECONDS)
        await pipeline.execute()

    async def _listen(self) -> None:
        async with self._redis.pubsub(ignore_subscribe_messages=True) as channel:
            await channel.subscribe(keys.STAGED_CHANNEL)
            while True:
                if message := await channel.get_message(timeout=members.BEAT_SECONDS):
                    self._handler.notify_staged(
                        *keys.parse_session_name(message["data"].decode(errors="replace"))
                    )

    async def _keep_house(self) -> None:
        while True:
            now = await members.redis_time(self._redis)
            self._clock_offset = now - time.monotonic()
            # These free memory, so they come before what a full Redis would refuse.
            await self._redis.xtrim(wire.STREAM, minid=int((now - _STALE_SECONDS) * 1000), approximate=False)
            if self._retention and (deleted := await self._store.delete_idle(now - self._retention)):
                log.info("sessions_expired", count=deleted)
            self._handler.has_model = await members.has_model(self._redis, now)
            self._member.vocabulary = load_vocabulary()
            await members.beat(self._redis, self._member)
            await self._telemetry.flush(now)
            await anyio.sleep(members.BEAT_SECONDS)


def _opened(fields: dict[bytes, bytes], sent_ms: int) -> tuple[wire.Request, int]:
    for name in (b"v", b"ms"):
        if not (fields.get(name, b"").isdigit() and len(fields[name]) < 10):
            raise InvalidRequest(f"the wire message's field {name.decode()!r} must be a number")
    if int(fields[b"v"]) != wire.VERSION:
        raise UnsupportedVersion(f"the service speaks wire version {wire.VERSION}, not {int(fields[b'v'])}")
    try:
        request = wire.decode_request(fields.get(b"m", b""))
    except (DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InvalidRequest(f"the wire message cannot be read: {error}") from None
    if request.id.encode() != fields.get(b"id"):
        raise InvalidRequest("the wire message's field 'id' must be its request's id")
    return request, sent_ms + int(fields[b"ms"])
