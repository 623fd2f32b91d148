"""Retries and cancels live jobs. Batch work is cancelled by the run, which keeps its own account."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from arq.constants import job_key_prefix, retry_key_prefix
from redis.exceptions import OutOfMemoryError

from compactd.jobs import LIVE_QUEUE
from compactd_service.engine.records import Abandoned
from compactd_service.store import job_records
from compactd_service.store.job_lists import JobLists, JobState, Listed
from compactd_service.store.job_records import JobRecord
from compactd_service.store.members import members, redis_time
from compactd_service.store.queues import arq_on, enqueue
from compactd_service.store.sessions import Store

_STRETCH = 200


async def act_on_one(store: Store, state: JobState, id: str) -> int:
    """Retries a failed job, and cancels any other. Returns 0 if it has moved on meanwhile."""
    job = await (await _lists(store)).find(state, id)
    return await _act(store, state, [job]) if job else 0


async def act_on_all(store: Store, state: JobState, text: str) -> int:
    """The same for each match among the jobs that are in this state now. Later ones are left alone."""
    lists = await _lists(store)
    began, offset, acted = await redis_time(store.redis), 0, 0
    while places := await lists.stretch(state, offset, _STRETCH):
        chosen = [
            job for job in places if job and job.matches(text) and (state != "failed" or job.at <= began)
        ]
        gone = await _act(store, state, chosen)
        acted += gone
        offset += len(places) - (0 if state == "running" else gone)  # the rest of an index moves up
    return acted


async def _lists(store: Store) -> JobLists:
    now = await redis_time(store.redis)
    return JobLists(store.redis, "live", now, await members(store.redis, now))


async def _act(store: Store, state: JobState, jobs: Sequence[Listed]) -> int:
    return await (_retry if state == "failed" else _cancel)(store, jobs)


async def _retry(store: Store, jobs: Sequence[Listed]) -> int:
    arq, retried = arq_on(store.redis), 0
    for listed in jobs:
        if listed.job and await enqueue(arq, listed.job):
            await job_records.forget_failure(store.redis, listed.id, listed.at)
            retried += 1
    return retried


async def _cancel(store: Store, jobs: Sequence[Listed]) -> int:
    """A worker that is running one of them stops at its next beat."""
    now, cancelled = await redis_time(store.redis), 0
    by_session: dict[tuple[str, str], list[JobRecord]] = defaultdict(list)
    for listed in jobs:
        if not await store.redis.zrem(LIVE_QUEUE, listed.id):
            continue
        await store.redis.delete(job_key_prefix + listed.id, retry_key_prefix + listed.id)
        cancelled += 1
        if job := listed.job:
            by_session[job.namespace, job.session].append(
                JobRecord(job, "cancelled", now, "cancelled", listed.attempts, listed.seconds, listed.usd)
            )
    for name, records in by_session.items():
        with suppress(OutOfMemoryError):  # the session then asks again, once Redis has room
            stored = store.open(*name)
            await stored.refresh()
            # Or else `prepare` would queue it again, and `wait` would wait for it.
            await stored.stage([Abandoned(record.job.span.key) for record in records], {})
            for record in records:
                await job_records.save(store.redis, record)
    return cancelled
