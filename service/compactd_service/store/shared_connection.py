"""One connection for many tasks. Commands that come up together share a round trip."""

import asyncio
from hashlib import sha1
from typing import Any

import redis
from hiredis import pack_command
from redis.asyncio import Redis

_TIMEOUT_SECONDS = 3  # longer than any blocking read
_SLOWEST_BYTES_A_SECOND = 5_000_000

_Batch = list[tuple[bytes, asyncio.Future[Any]]]


class SharedConnection:
    def __init__(self, client: Redis) -> None:
        self._pool: Any = client.connection_pool
        self._connection: Any = None
        self._queued: _Batch = []
        self._sender: asyncio.Task[None] | None = None

    def call(self, *command: Any) -> "asyncio.Future[Any]":
        """The raw reply. The command must be harmless to repeat."""
        loop = asyncio.get_running_loop()
        reply = loop.create_future()
        self._queued.append((pack_command(command), reply))
        self._sender = self._sender or loop.create_task(self._send_queued())
        return reply

    async def _send_queued(self) -> None:
        try:
            while self._queued:
                batch, self._queued = self._queued, []
                try:
                    await self._exchange_or_reconnect(batch)
                except Exception as error:
                    trouble = (
                        error if isinstance(error, redis.RedisError) else redis.ConnectionError(repr(error))
                    )
                    for _, reply in batch:
                        if not reply.done():
                            reply.set_exception(trouble)
                    if self._connection:
                        await self._connection.disconnect(nowait=True)
        finally:
            self._sender = None

    async def _exchange_or_reconnect(self, batch: _Batch) -> None:
        """That Redis has closed an idle connection shows only when it is next used."""
        was_open = self._connection is not None and self._connection.is_connected
        try:
            await self._exchange(batch)
        except redis.ConnectionError:
            if not was_open:
                raise
            await self._connection.disconnect(nowait=True)
            await self._exchange([(command, reply) for command, reply in batch if not reply.done()])

    async def _exchange(self, batch: _Batch) -> None:
        commands = b"".join([command for command, _ in batch])
        async with asyncio.timeout(_TIMEOUT_SECONDS + len(commands) / _SLOWEST_BYTES_A_SECOND):
            if self._connection is None:
                self._connection = await self._pool.get_connection()  # the pool closes it in the end
                self._connection.socket_timeout = None  # it would cost a task for each write
            await self._connection.send_packed_command(commands)
            for _, reply in batch:
                try:
                    result = await self._connection.read_response()
                except redis.ResponseError as error:
                    if not reply.done():
                        reply.set_exception(error)
                else:
                    if not reply.done():
                        reply.set_result(result)


class Script:
    def __init__(self, connection: SharedConnection, source: str) -> None:
        self._connection, self._source = connection, source
        self._sha = sha1(source.encode(), usedforsecurity=False).hexdigest()

    async def __call__(self, keys: list[str], arguments: list[Any]) -> Any:
        try:
            return await self._connection.call("EVALSHA", self._sha, len(keys), *keys, *arguments)
        except redis.exceptions.NoScriptError:
            return await self._connection.call("EVAL", self._source, len(keys), *keys, *arguments)
