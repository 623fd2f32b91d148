"""python -m benchmarks.echo URL: the least that a service on Redis Streams could do, as a baseline."""

import os
import sys
from typing import Any

import uvloop
from msgspec import msgpack

from compactd.connection import connect_async

STREAM = "echo:requests"


def round_trip(redis: Any, payload: object) -> Any:
    """A pipeline whose last result holds the payload again. It takes either kind of Redis client."""
    reply = f"echo:reply:{os.urandom(12).hex()}"
    pipeline = redis.pipeline(transaction=False)
    return pipeline.xadd(STREAM, {"to": reply, "m": msgpack.encode(payload)}).blpop([reply], 5)


async def serve(url: str) -> None:
    redis: Any = connect_async(url)
    await redis.xgroup_create(STREAM, "echo", "0", mkstream=True)
    while True:
        for _, entries in await redis.xreadgroup("echo", "one", {STREAM: ">"}, 32, 1_000, noack=True):
            pipeline = redis.pipeline(transaction=False)
            for entry, fields in entries:
                pipeline.rpush(fields[b"to"], msgpack.encode(msgpack.decode(fields[b"m"]))).xdel(
                    STREAM, entry
                )
            await pipeline.execute()


if __name__ == "__main__":
    uvloop.run(serve(sys.argv[1]))
