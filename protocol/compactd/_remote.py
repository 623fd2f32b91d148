"""One round trip to the service: a request into the stream, a reply out of its own list.

It speaks on a pooled connection directly, since a pipeline's bookkeeping costs as much as the round trip.
"""

import asyncio
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import hiredis
from msgspec import DecodeError
from redis import RedisError
from redis import TimeoutError as RedisTimeout

from compactd import wire
from compactd._asking import PATIENCE_SECONDS, Meanwhile
from compactd.connection import connect, connect_async, displayed
from compactd.errors import Unavailable
from compactd.limits import QUEUED_REQUESTS

# Two attempts fit in the two seconds that an agent may be kept waiting. The second finds another replica.
_ATTEMPTS = 2
_BLOCK_SECONDS = 0.7  # Redis may notice a tenth of a second late
_ATTEMPT_SECONDS = 0.85
_SPARE_SECONDS = 0.15  # before the deadline, for getting back to the caller on a busy host
_LARGE_REQUEST_SECONDS = 60
_STALL_SECONDS, _AFTER_A_STALL_SECONDS = 0.1, 0.5
_TROUBLE = (RedisError, OSError, DecodeError)

pack_command: Any = hiredis.pack_command  # its stub allows a tuple of one only


class _Exchange:
    """The commands of one request's attempts, and the reading of their results."""

    def __init__(self, url: str, request: wire.Request, deadline: float) -> None:
        self._url, self._request, self._deadline = url, request, deadline
        self._problem = "no replica answered"
        self._is_worked_on = False
        self.unread: list[bytes] = []

    def seconds_left(self) -> float:
        return self._deadline - _SPARE_SECONDS - time.monotonic()

    def attempts(self) -> Iterator[list[bytes]]:
        id, body, started = self._request.id, wire.encode(self._request), time.monotonic()
        wait = pack_command(("BLPOP", wire.REPLY_PREFIX + id, _BLOCK_SECONDS))
        for _ in range(_ATTEMPTS):
            left = self._deadline - time.monotonic()
            if left < _ATTEMPT_SECONDS:
                return
            ms = int(1000 * (_LARGE_REQUEST_SECONDS if self._request.large else left))
            fields = ("v", wire.VERSION, "id", id, "ms", ms, "m", body)
            yield [pack_command(("XADD", wire.STREAM, "MAXLEN", "~", QUEUED_REQUESTS, "*", *fields)), wait]
            while self._is_worked_on and time.monotonic() < started + _LARGE_REQUEST_SECONDS:
                self._is_worked_on, self._deadline = False, time.monotonic() + PATIENCE_SECONDS
                yield [wait]

    def read(self, results: list[Any]) -> wire.Reply | None:
        *entries, popped = results
        if popped is None:
            self.unread += entries
            return None
        reply = wire.decode_reply(popped[1])
        self._is_worked_on = isinstance(reply, wire.Working)
        return None if self._is_worked_on else reply

    def failed(self, error: Exception) -> None:
        self._problem = f"{type(error).__name__}: {error!s:.200}".removesuffix(": ")
        self.unread.clear()  # Redis itself is in trouble, and tidying would only wait again

    def outage(self) -> Unavailable:
        return Unavailable(f"the service at {displayed(self._url)} is unavailable ({self._problem})")


def _punctual(connection_class: Any, current: threading.local) -> type:
    """redis-py times each read by itself, so a slow trickle of answers could outlast any deadline."""

    class Connection(connection_class):  # type: ignore[misc]
        def _connect(self) -> Any:
            self.socket_connect_timeout = min(max(current.exchange.seconds_left(), 0.01), _ATTEMPT_SECONDS)
            return super()._connect()

        def read_response(self, *arguments: Any, **options: Any) -> Any:
            left = current.exchange.seconds_left()
            if left < _ATTEMPT_SECONDS and not self.can_read(timeout=max(left, 0)):
                self.disconnect()
                raise RedisTimeout("no answer in time")
            return super().read_response(*arguments, **options)

    return Connection


class Remote:
    def __init__(self, url: str) -> None:
        self._url = url
        self._redis = connect(url, socket_timeout=_ATTEMPT_SECONDS, socket_connect_timeout=_ATTEMPT_SECONDS)
        self._pool: Any = self._redis.connection_pool
        self._current = threading.local()
        self._pool.connection_class = _punctual(self._pool.connection_class, self._current)

    def call(self, request: wire.Request, deadline: float, meanwhile: Meanwhile) -> wire.Reply:
        exchange = self._current.exchange = _Exchange(self._url, request, deadline)
        for commands in exchange.attempts():
            try:
                if (reply := exchange.read(self._attempt(commands, meanwhile))) is not None:
                    return reply
            except _TROUBLE as error:
                exchange.failed(error)
        if exchange.unread:  # with no replica alive, nobody else would take the text out of the stream
            with suppress(*_TROUBLE):
                self._redis.xdel(wire.STREAM, *exchange.unread)
        raise exchange.outage()

    def _attempt(self, commands: list[bytes], meanwhile: Meanwhile) -> list[Any]:
        connection = self._pool.get_connection()
        try:
            connection.send_packed_command([b"".join(commands)])
            if meanwhile:
                meanwhile()
            return [connection.read_response() for _ in commands]
        except BaseException:
            connection.disconnect()  # or its next user would read this call's reply
            raise
        finally:
            self._pool.release(connection)

    def close(self) -> None:
        self._pool.disconnect()


class _Watch:
    """Ends an attempt on time, unless the caller's own loop was stalled and the reply may be lying there."""

    def __init__(self, timeout: asyncio.Timeout, exchange: _Exchange) -> None:
        self._timeout, self._exchange, self._loop = timeout, exchange, asyncio.get_running_loop()
        self._due = self._loop.time() + _ATTEMPT_SECONDS
        self._timer = self._loop.call_later(_ATTEMPT_SECONDS, self._expire)

    def _expire(self) -> None:
        now, left = self._loop.time(), self._exchange.seconds_left()
        grace = _AFTER_A_STALL_SECONDS if now - self._due > _STALL_SECONDS else 0
        is_overrun = left < -_SPARE_SECONDS  # by the stall alone, so there is no deadline left to keep
        self._timeout.reschedule(now + (grace if is_overrun else min(grace, left)))

    def cancel(self) -> None:
        self._timer.cancel()


class AsyncRemote:
    def __init__(self, url: str) -> None:
        self._url = url
        self._open(None)

    def _open(self, loop: asyncio.AbstractEventLoop | None) -> None:
        self._loop = loop
        self._redis = connect_async(self._url, socket_timeout=None)  # one timeout for the attempt costs less
        self._pool: Any = self._redis.connection_pool
        self._idle: list[Any] = []
        """Kept back from the pool, which checks each connection that it hands out under one lock."""

    async def call(self, request: wire.Request, deadline: float, meanwhile: Meanwhile) -> wire.Reply:
        if (loop := asyncio.get_running_loop()) is not self._loop:  # as after a fork, or a second asyncio.run
            self._open(loop)
        exchange = _Exchange(self._url, request, deadline)
        for commands in exchange.attempts():
            try:
                async with asyncio.timeout(None) as timeout:
                    watch = _Watch(timeout, exchange)
                    try:
                        results = await self._attempt(commands, meanwhile)
                    finally:
                        watch.cancel()
                if (reply := exchange.read(results)) is not None:
                    return reply
            except _TROUBLE as error:
                exchange.failed(error)
        if exchange.unread:
            with suppress(*_TROUBLE):
                tidying = self._redis.xdel(wire.STREAM, *exchange.unread)
                await asyncio.wait_for(tidying, exchange.seconds_left())
        raise exchange.outage()

    async def _attempt(self, commands: list[bytes], meanwhile: Meanwhile) -> list[Any]:
        connection = self._idle.pop() if self._idle else await self._pool.get_connection()
        try:
            await connection.send_packed_command([b"".join(commands)])
            if meanwhile:
                await asyncio.sleep(0)  # uvloop writes at the end of its turn
                meanwhile()
            return [await connection.read_response() for _ in commands]
        except BaseException as error:
            # Or its next user would read this call's reply. If Redis closed it, it closed the others too.
            for broken in [connection, *(self._idle if isinstance(error, _TROUBLE) else ())]:
                await broken.disconnect(nowait=True)
            raise
        finally:
            self._idle.append(connection)

    async def close(self) -> None:
        if asyncio.get_running_loop() is self._loop:
            await self._pool.disconnect()
