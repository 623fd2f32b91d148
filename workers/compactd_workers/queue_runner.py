"""Runs one arq worker on one queue, and makes up for what arq leaves out."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import anyio
from arq.constants import in_progress_key_prefix
from arq.worker import Function
from arq.worker import Worker as ArqWorker
from redis.asyncio import Redis

from compactd_service.store.queues import arq_on, deserialize, serialize
from compactd_service.store.reconnect import persistently

# arq would keep a killed worker's job claimed for the longest job's timeout. A lease is renewed instead.
LEASE_SECONDS = 20
_JOB_TIMEOUT_SECONDS = 3_600
_POLL_SECONDS = 0.05


class QueueRunner:
    def __init__(self, redis: Redis, queue: str, functions: Sequence[Function], at_once: int) -> None:
        self.queue, self._redis = queue, redis
        self._arq = ArqWorker(
            functions,
            queue_name=queue,
            redis_pool=arq_on(redis),
            max_jobs=at_once,
            job_timeout=_JOB_TIMEOUT_SECONDS,
            poll_delay=_POLL_SECONDS,
            keep_result=0,  # a kept result would block its job's id from being queued again
            max_tries=100,  # jobs count their own tries
            handle_signals=False,
            log_results=False,
            job_serializer=serialize,
            job_deserializer=deserialize,
        )
        self._arq.in_progress_timeout_s = LEASE_SECONDS

    @property
    def running(self) -> list[str]:
        return [id for id, task in self._arq.tasks.items() if not task.done()]

    def take_jobs(self, take: bool) -> None:
        self._arq.allow_pick_jobs = take

    async def run(self, log: Any) -> None:
        self._arq.loop = asyncio.get_running_loop()  # arq takes whichever loop was current when it was made
        await persistently(self._poll, log)

    async def _poll(self) -> None:
        # A claim that Redis cut short leaves arq's count of busy slots too high, for good.
        while self._arq.job_counter > len(self.running):
            self._arq._release_sem_dec_counter_on_complete()
        await self._arq.main()

    async def renew_leases(self) -> None:
        pipeline = self._redis.pipeline(transaction=False)
        for id in self.running:
            pipeline.expire(in_progress_key_prefix + id, LEASE_SECONDS)
        await pipeline.execute()

    async def finish(self, seconds: float) -> None:
        """Waits for the jobs in hand. Those that take longer go back to the queue."""
        self.take_jobs(False)
        with anyio.move_on_after(seconds):
            while self.running:
                await anyio.sleep(_POLL_SECONDS)
        for task in self._arq.tasks.values():
            task.cancel()
        with suppress(asyncio.CancelledError):
            await asyncio.gather(*self._arq.tasks.values(), return_exceptions=True)
