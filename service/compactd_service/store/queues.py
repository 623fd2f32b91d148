"""The job queues, which are arq's."""

from typing import Any

from arq import ArqRedis
from msgspec import msgpack
from redis.asyncio import Redis

from compactd.jobs import LIVE_QUEUE, SUMMARIZE, Job

MOST_QUEUED = 1_000_000

# In place of arq's pickle. A failed job's result is an exception, of which only the type is written.
serialize = msgpack.Encoder(enc_hook=lambda value: type(value).__name__).encode
deserialize: Any = msgpack.Decoder().decode


def arq_on(redis: Redis) -> ArqRedis:
    return ArqRedis(redis.connection_pool, serialize, deserialize, LIVE_QUEUE)


async def enqueue(arq: ArqRedis, job: Job) -> bool:
    """False if the queue is full. The session asks again once the job is overdue, and digests meanwhile."""
    if await arq.zcard(LIVE_QUEUE) >= MOST_QUEUED:
        return False
    await arq.enqueue_job(SUMMARIZE, job, _job_id=job.id)
    return True
