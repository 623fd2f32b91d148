"""Runs one arq worker on one queue, and makes up for what arq leaves out."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import anyio
from arq.constants import in_progress_key_prefix
from arq.worker import Function
from arq.worker import Worker as ArqWorker
from redis.asyncio import Redis

from compactd_service.store.members import InHand
from compactd_service.store.queues import QUEUES, QueueName, arq_on, deserialize, is_paused, serialize
from compactd_service.store.reconnect import persistently

# arq would keep a killed worker's job claimed for the longest job's timeout. A lease is renewed instead.
LEASE_SECONDS = 20
_JOB_TIMEOUT_SECONDS = 3_600
_POLL_SECONDS = 0.05
# Running jobs stay at the head of the queue, so this is also the most that all workers run at once.
_LOOK_AHEAD = 1_000
_CLAIMS_AT_ONCE = 50


class _PausableWorker(ArqWorker):
    def __init__(self, queue: QueueName, functions: Sequence[Function], **options: Any) -> None:
        super().__init__(functions, queue_name=QUEUES[queue], **options)
        self._queue = queue
        self.started: dict[str, float] = {}

    async def start_jobs(self, job_ids: list[bytes]) -> None:
        others = [id for id in job_ids if id.decode() not in self.tasks]
        if not others or await is_paused(self.pool, self._queue):
            return
        # arq would spend four round trips on each job that another worker is running.
        for start in range(0, len(others), _CLAIMS_AT_ONCE):
            ids = others[start : start + _CLAIMS_AT_ONCE]
            claims = await self.pool.mget([in_progress_key_prefix.encode() + id for id in ids])
            await super().start_jobs([id for id, claim in zip(ids, claims, strict=True) if not claim])
            if self.job_counter >= self.max_jobs or not self.allow_pick_jobs:
                return

    async def run_job(self, job_id: str, score: int) -> None:
        self.started[job_id] = time.monotonic()
        try:
            await super().run_job(job_id, score)
        finally:
            del self.started[job_id]


class QueueRunner:
    def __init__(self, redis: Redis, queue: QueueName, functions: Sequence[Function], at_once: int) -> None:
        self._queue, self._redis = queue, redis
        self._arq = _PausableWorker(
            queue,
            functions,
            queue_read_limit=_LOOK_AHEAD,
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

    @property
    def in_hand(self) -> list[InHand]:
        return [InHand(self._queue, id, time.monotonic() - at) for id, at in self._arq.started.items()]

    async def run(self, log: Any) -> None:
        self._arq.loop = asyncio.get_running_loop()  # arq takes whichever loop was current when it was made
        await persistently(self._poll, log)

    async def _poll(self) -> None:
        # A claim that Redis cut short leaves arq's count of busy slots too high, for good.
        while self._arq.job_counter > len(self.running):
            self._arq._release_sem_dec_counter_on_complete()
        await self._arq.main()

    async def renew_leases(self) -> None:
        """Also stops the jobs that were cancelled, which are those no longer in the queue."""
        pipeline: Any = self._redis.pipeline(transaction=False)
        tasks = dict(self._arq.job_tasks)
        for id in tasks:
            pipeline.expire(in_progress_key_prefix + id, LEASE_SECONDS).zscore(QUEUES[self._queue], id)
        for task, score in zip(tasks.values(), (await pipeline.execute())[1::2], strict=True):
            if score is None:
                task.cancel()

    async def finish(self, seconds: float) -> None:
        """Waits for the jobs in hand. Those that take longer go back to the queue."""
        self._arq.allow_pick_jobs = False
        with anyio.move_on_after(seconds):
            while self.running:
                await anyio.sleep(_POLL_SECONDS)
        for task in self._arq.tasks.values():
            task.cancel()
        with suppress(asyncio.CancelledError):
            await asyncio.gather(*self._arq.tasks.values(), return_exceptions=True)
