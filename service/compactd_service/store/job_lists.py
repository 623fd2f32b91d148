"""Lists jobs by state. Each read takes a bounded stretch of one index, however long the queue is."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal

from arq.constants import job_key_prefix
from msgspec import DecodeError, Struct, convert

from compactd.jobs import SUMMARIZE, Job
from compactd_service.store import job_records
from compactd_service.store.job_records import INDEXES, KEPT_SECONDS
from compactd_service.store.members import Member
from compactd_service.store.queues import QUEUES, QueueName, deserialize, is_paused

JobState = Literal["queued", "running", "retrying", "failed", "done"]


class Listed(Struct):
    id: str
    at: float
    """When it was queued, was started, is due again or ended."""
    function: str = ""
    job: Job | None = None
    """None for batch work, and for a job that has expired."""
    outcome: str = ""
    error: str = ""
    attempts: int = 0
    seconds: float = 0.0
    usd: float = 0.0
    worker: str = ""

    def matches(self, text: str) -> bool:
        names = (self.job.namespace, self.job.session) if self.job else ()
        return any(text.lower() in field.lower() for field in (self.id, self.error, self.worker, *names))


class QueueStatus(Struct):
    name: QueueName
    paused: bool
    counts: dict[JobState, int]
    oldest_seconds: float
    """How long the first job that nobody has taken has been due."""


class JobLists:
    """One queue at one moment. arq keeps running and retrying jobs in the queue, among the waiting ones."""

    def __init__(self, redis: Any, queue: QueueName, now: float, members: Sequence[Member]) -> None:
        self._redis, self._name, self._key, self._now = redis, queue, QUEUES[queue], now
        self._running = {
            job.id: Listed(job.id, member.seen - job.seconds, worker=member.id)
            for member in members
            if member.is_alive(now)
            for job in member.jobs
            if job.queue == queue
        }

    def _index(self, state: JobState) -> tuple[str, float | str, float | str]:
        if state in ("failed", "done"):
            return INDEXES[state], self._now - KEPT_SECONDS, "+inf"
        due = self._now * 1000
        return (self._key, f"({due}", "+inf") if state == "retrying" else (self._key, "-inf", due)

    async def status(self) -> QueueStatus:
        # A worker's list is up to a beat old. What has since left the queue, or been put off, is not running.
        ids = list(self._running)
        scores = await self._redis.zmscore(self._key, ids) if ids else []
        running = sum(score is not None and score <= self._now * 1000 for score in scores)
        counts: dict[JobState, int] = {
            "queued": max(await self._redis.zcount(*self._index("queued")) - running, 0),
            "running": running,
            "retrying": await self._redis.zcount(*self._index("retrying")),
        }
        for ending in INDEXES if self._name == "live" else ():
            counts[ending] = await self._redis.zcount(*self._index(ending))
        head = await self._redis.zrange(self._key, 0, len(ids), withscores=True)
        due = next((score / 1000 for id, score in head if id.decode() not in self._running), self._now)
        paused = await is_paused(self._redis, self._name)
        return QueueStatus(self._name, paused, counts, max(self._now - due, 0.0))

    async def stretch(self, state: JobState, offset: int, count: int) -> list[Listed | None]:
        """Places in an index. A place is None if its job is not in this state."""
        if state == "running":
            listed = sorted(self._running.values(), key=lambda job: job.at)[offset : offset + count]
        elif state in ("failed", "done"):
            last = offset + count - 1
            found = await self._redis.zrevrange(INDEXES[state], offset, last, withscores=True)
            listed = [Listed(id.decode(), score) for id, score in found if self._name == "live"]
        else:
            due = await self._redis.zcount(*self._index("queued"))
            start = offset + due if state == "retrying" else offset
            stop = start + count if state == "retrying" else min(start + count, due)
            found = await self._redis.zrange(self._key, start, stop - 1, withscores=True) if stop else []
            listed = [Listed(id.decode(), score / 1000) for id, score in found]
        places = await self._described(state, listed)
        if state == "running":  # one with no function has ended since its worker's last beat
            return [job if job and job.function else None for job in places]
        return [None if state == "queued" and job and job.id in self._running else job for job in places]

    async def find(self, state: JobState, id: str) -> Listed | None:
        if await self._redis.zscore(self._index(state)[0], id) is None:
            return None
        return (await self._described(state, [Listed(id, self._now)]))[0]

    async def _described(self, state: JobState, listed: list[Listed]) -> list[Listed | None]:
        ids, ended = [job.id for job in listed], state in INDEXES
        records = await job_records.load(self._redis, ids)
        for job, record in zip(listed, records, strict=True):
            if record and record.ending == (state if ended else None):
                job.function, job.job, job.outcome = SUMMARIZE, record.job, record.outcome
                job.error, job.attempts = record.error, record.attempts
                job.seconds, job.usd, job.worker = record.seconds, record.usd, job.worker or record.worker
        if ended or not listed:
            return [job if job.job else None for job in listed]
        payloads = await self._redis.mget([job_key_prefix + id for id in ids])
        for job, payload in zip(listed, payloads, strict=True):
            with suppress(DecodeError, LookupError, TypeError):  # it has expired, or is not ours
                call = deserialize(payload)
                job.function = str(call["f"])
                job.job = convert(call["a"][0], Job) if job.function == SUMMARIZE else None
        return [*listed]
