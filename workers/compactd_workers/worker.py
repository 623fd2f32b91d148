"""A worker process: takes jobs from the queues and writes staged summaries back."""

import time
from contextlib import suppress
from typing import Any

import anyio
import structlog
from anyio.abc import TaskStatus
from arq import Retry, func
from msgspec import convert

from compactd.connection import connect_async
from compactd.errors import Unavailable
from compactd.jobs import SUMMARIZE, Job
from compactd_service.engine.records import Abandoned
from compactd_service.logs import where_raised
from compactd_service.store import job_records, members
from compactd_service.store.job_records import JobRecord
from compactd_service.store.reconnect import REDIS_OPTIONS, REDIS_TROUBLE, persistently
from compactd_service.store.sessions import Store
from compactd_service.store.telemetry import Telemetry
from compactd_service.tokens import load_vocabulary
from compactd_workers.batch import batch_functions
from compactd_workers.purse import PaidCalls, RedisPurse
from compactd_workers.queue_runner import QueueRunner
from compactd_workers.summarizers import Summarizer
from compactd_workers.summarizing import DAILY_USD, Result, Summarizing

JOBS_AT_ONCE = 16
_FINISH_SECONDS = 25  # within the 30 that orchestrators usually allow after SIGTERM
_VOCABULARY_WAIT_SECONDS = 5

log = structlog.get_logger("compactd.worker")


class _CountedPurse(RedisPurse):
    def __init__(self, redis: Any, telemetry: Telemetry) -> None:
        super().__init__(redis)
        self._telemetry = telemetry

    async def spend(self, namespace: str, usd: float) -> None:
        self._telemetry.count("usd_summaries", usd)
        await super().spend(namespace, usd)


class Worker:
    def __init__(
        self,
        url: str,
        summarizer: Summarizer | None = None,
        *,
        daily_usd: float = DAILY_USD,
        at_once: int = JOBS_AT_ONCE,
        breaker_pause: float = 60,
    ) -> None:
        self._redis = connect_async(url, **REDIS_OPTIONS)
        self._store = Store(self._redis)
        self._telemetry = Telemetry(self._redis)
        purse = _CountedPurse(self._redis, self._telemetry)
        self._summarizing = Summarizing(summarizer, purse, daily_usd, breaker_pause)
        self._queues = [
            QueueRunner(self._redis, "live", [func(self._summarize, name=SUMMARIZE)], at_once),
            # Slots of its own, so that batch work never delays a live session's job.
            QueueRunner(self._redis, "batch", batch_functions(self._store, self._summarizing), at_once),
        ]
        self._member = members.new_member("worker")
        self._member.summarizer = summarizer.name if summarizer else ""
        self._member.slots = at_once
        self._stopping = anyio.Event()

    def stop(self) -> None:
        """`run` returns once the jobs in hand are done."""
        self._stopping.set()

    async def run(self, *, task_status: TaskStatus[None] = anyio.TASK_STATUS_IGNORED) -> None:
        await anyio.to_thread.run_sync(load_vocabulary, _VOCABULARY_WAIT_SECONDS)
        try:
            await persistently(self._beat, log, self._stopping.is_set)
            async with anyio.create_task_group() as background:
                background.start_soon(persistently, self._keep_beating, log)
                for queue in self._queues:
                    background.start_soon(queue.run, log)
                log.info(
                    "worker_started", id=self._member.id, summarizer=self._member.summarizer or "digests"
                )
                task_status.started()
                await self._stopping.wait()
                async with anyio.create_task_group() as finishing:
                    for queue in self._queues:
                        finishing.start_soon(queue.finish, _FINISH_SECONDS)
                background.cancel_scope.cancel()
        finally:
            with anyio.move_on_after(1, shield=True), suppress(*REDIS_TROUBLE):
                await members.leave(self._redis, self._member)
                await self._telemetry.flush(self._member.seen)
            with anyio.CancelScope(shield=True):
                if self._summarizing.summarizer:
                    await self._summarizing.summarizer.aclose()
                await self._redis.connection_pool.disconnect()

    async def _keep_beating(self) -> None:
        while True:
            await anyio.sleep(members.BEAT_SECONDS)
            await self._beat()

    async def _beat(self) -> None:
        for queue in self._queues:
            await queue.renew_leases()
        breaker = self._summarizing.breaker
        self._member.breaker = (
            "probing" if breaker.state == "open" and not breaker.retry_after else breaker.state
        )
        self._member.jobs = [job for queue in self._queues for job in queue.in_hand]
        self._member.busy, self._member.stopping = len(self._member.jobs), self._stopping.is_set()
        self._member.vocabulary = load_vocabulary()
        await self._telemetry.flush(await members.beat(self._redis, self._member))

    async def _summarize(self, ctx: dict[Any, Any], *args: Any, **_: Any) -> None:
        job, started = convert(args[0], Job), time.monotonic()
        try:
            result = await self._attempt(job, ctx["job_try"])
        except REDIS_TROUBLE:
            raise Retry(defer=members.BEAT_SECONDS) from None
        seconds = time.monotonic() - started
        with suppress(*REDIS_TROUBLE):  # the work is done, and is not worth repeating for its record
            await self._record(job, ctx["job_try"], result, seconds)
        log.info(
            "job_finished",
            job=job.id,
            outcome=result.outcome,
            error=result.error,
            usd=result.usd,
            seconds=round(seconds, 3),
        )
        if result.outcome == "retry":
            raise Retry(defer=result.retry_in)

    async def _record(self, job: Job, attempt: int, result: Result, seconds: float) -> None:
        now = await members.redis_time(self._redis)
        record = JobRecord(
            job, result.outcome, now, result.error, attempt, seconds, result.usd, self._member.id
        )
        self._telemetry.count(f"jobs:{record.ending or 'retried'}")
        self._telemetry.count("job_seconds", seconds)
        if (
            attempt > 1
            and (before := (await job_records.load(self._redis, [job.id]))[0])
            and not before.ending
        ):
            record.seconds += before.seconds
            record.usd += before.usd
        await job_records.save(self._redis, record)

    async def _attempt(self, job: Job, attempt: int) -> Result:
        stored = self._store.open(job.namespace, job.session)
        try:
            await stored.refresh()
            return await self._summarizing.run(job, stored, attempt, PaidCalls(self._redis, stored))
        except REDIS_TROUBLE:
            raise
        except Unavailable:  # the session was deleted in the meantime
            return Result("unneeded")
        except Exception as error:
            log.error("job_failed", job=job.id, error=type(error).__name__, where=where_raised(error))
            await stored.stage([Abandoned(job.span.key)], {})
            return Result("abandoned", error=f"the job failed with {type(error).__name__}")
