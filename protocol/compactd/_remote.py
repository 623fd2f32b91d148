"""One round trip to the service: a request into the stream, a reply out of its own list."""

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import anyio
from msgspec import DecodeError
from redis import RedisError

from compactd import wire
from compactd.connection import connect, connect_async, displayed
from compactd.errors import Unavailable
from compactd.limits import QUEUED_REQUESTS

# Two attempts fit in the two seconds that an agent may be kept waiting. The second finds another replica.
_BLOCK_SECONDS = 0.75
_ATTEMPT_SECONDS = 0.9
_TIMEOUTS = {"socket_timeout": _ATTEMPT_SECONDS, "socket_connect_timeout": _ATTEMPT_SECONDS}
_ATTEMPTS = 2


class _Exchange:
    """The commands of one request's attempts, and the reading of their results."""

    def __init__(self, url: str, request: wire.Request, deadline: float) -> None:
        self._url, self._id, self._deadline = url, request.id, deadline
        self._body = wire.encode(request)
        self._problem = "no replica answered"
        self.unread: list[bytes] = []

    def attempts(self, redis: Any) -> Iterator[Any]:
        for _ in range(_ATTEMPTS):
            left = self._deadline - time.monotonic()
            if left < _ATTEMPT_SECONDS:
                return
            fields = ("v", wire.VERSION, "id", self._id, "ms", int(left * 1000), "m", self._body)
            pipeline = redis.pipeline(transaction=False)
            pipeline.execute_command("XADD", wire.STREAM, "MAXLEN", "~", QUEUED_REQUESTS, "*", *fields)
            pipeline.execute_command("BLPOP", wire.REPLY_PREFIX + self._id, _BLOCK_SECONDS)
            yield pipeline

    def read(self, results: list[Any]) -> wire.Reply | None:
        entry, popped = results
        if popped is None:
            self.unread.append(entry)
            return None
        return wire.decode_reply(popped[1])

    def failed(self, error: Exception) -> None:
        self._problem = f"{type(error).__name__}: {str(error).rpartition('caused error: ')[2]:.200}"
        self.unread.clear()  # Redis itself is in trouble, and tidying would only wait again

    def outage(self) -> Unavailable:
        return Unavailable(f"the service at {displayed(self._url)} is unavailable ({self._problem})")


_TROUBLE = (RedisError, OSError, DecodeError)


class Remote:
    def __init__(self, url: str) -> None:
        self._url = url
        self._redis = connect(url, **_TIMEOUTS)

    def call(self, request: wire.Request, deadline: float) -> wire.Reply:
        exchange = _Exchange(self._url, request, deadline)
        for pipeline in exchange.attempts(self._redis):
            try:
                if (reply := exchange.read(pipeline.execute())) is not None:
                    return reply
            except _TROUBLE as error:
                exchange.failed(error)
        if exchange.unread:  # with no replica alive, nobody else would take the text out of the stream
            with suppress(*_TROUBLE):
                self._redis.xdel(wire.STREAM, *exchange.unread)
        raise exchange.outage()

    def close(self) -> None:
        self._redis.connection_pool.disconnect()


class AsyncRemote:
    def __init__(self, url: str) -> None:
        self._url = url
        self._redis = connect_async(url)

    async def call(self, request: wire.Request, deadline: float) -> wire.Reply:
        exchange = _Exchange(self._url, request, deadline)
        for pipeline in exchange.attempts(self._redis):
            try:
                with anyio.fail_after(_ATTEMPT_SECONDS):
                    if (reply := exchange.read(await pipeline.execute())) is not None:
                        return reply
            except _TROUBLE as error:
                exchange.failed(error)
        if exchange.unread:
            with suppress(*_TROUBLE), anyio.move_on_after(deadline - time.monotonic()):
                await self._redis.xdel(wire.STREAM, *exchange.unread)
        raise exchange.outage()

    async def close(self) -> None:
        await self._redis.connection_pool.disconnect()
