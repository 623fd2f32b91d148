"""The job queues, which are arq's: sorted sets of job ids, scored by when each is due, in milliseconds."""

from typing import Any, Literal

from arq import ArqRedis
from msgspec import msgpack
from redis.asyncio import Redis

from compactd.jobs import BATCH_QUEUE, LIVE_QUEUE, SUMMARIZE, Job

QueueName = Literal["live", "batch"]
QUEUES: dict[QueueName, str] = {"live": LIVE_QUEUE, "batch": BATCH_QUEUE}
PAUSED = "compactd:queues:paused"
MOST_QUEUED = 1_000_000

# In place of arq's pickle. A failed job's result is an exception, of which only the type is written.
serialize = msgpack.Encoder(enc_hook=lambda value: type(value).__name__).encode
deserialize: Any = msgpack.Decoder().decode

# Pausing is wanted most when Redis is full.
_PAUSE = "#!lua flags=allow-oom\nreturn redis.call('SADD', KEYS[1], ARGV[1])"


def arq_on(redis: Redis) -> ArqRedis:
    return ArqRedis(redis.connection_pool, serialize, deserialize, LIVE_QUEUE)


async def enqueue(arq: ArqRedis, job: Job) -> bool:
    """False if the job is there already or the queue is full. A session asks again once it is overdue."""
    if await arq.zcard(LIVE_QUEUE) >= MOST_QUEUED:
        return False
    return await arq.enqueue_job(SUMMARIZE, job, _job_id=job.id) is not None


async def pause(redis: Any, queue: QueueName) -> int:
    """Workers finish the jobs in hand, and start no more. Returns 0 if it was paused already."""
    return int(await redis.register_script(_PAUSE)([PAUSED], [queue]))


async def resume(redis: Any, queue: QueueName) -> int:
    return int(await redis.srem(PAUSED, queue))


async def is_paused(redis: Any, queue: QueueName) -> bool:
    return bool(await redis.sismember(PAUSED, queue))
