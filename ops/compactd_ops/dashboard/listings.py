"""The pages that list: jobs, members, batch runs and sessions. None reads more as Redis holds more."""

from typing import Any

from msgspec import Struct, msgpack

from compactd_service.store import keys
from compactd_service.store.job_lists import JobLists, JobState, Listed, QueueStatus
from compactd_service.store.members import Member, members, redis_time
from compactd_service.store.queues import QueueName
from compactd_service.store.sessions import Info
from compactd_workers.batch.runs import Row, Run, list_runs, worst_rows

PAGE = 50
_JOBS_SEARCHED = 1_000
_NAMESPACES_SEARCHED = 200
_FAILURES_SHOWN = 10


class Jobs(Struct):
    now: float
    queue: QueueStatus
    jobs: list[Listed]
    next_offset: int | None


class Members(Struct):
    now: float
    members: list[Member]
    jobs: dict[str, Listed]
    """The live jobs in hand, by id."""


class BatchRun(Struct):
    run: Run
    seconds_left: float | None
    failures: list[Row]


class Runs(Struct):
    now: float
    runs: list[BatchRun]


class SessionRow(Struct):
    namespace: str
    id: str
    used: float
    info: Info | None


class Sessions(Struct):
    now: float
    total: int
    sessions: list[SessionRow]
    next_page: dict[str, str | int] | None
    """What to add to the query."""


async def jobs(redis: Any, queue: QueueName, state: JobState, text: str, offset: int) -> Jobs:
    now = await redis_time(redis)
    lists = JobLists(redis, queue, now, await members(redis, now))
    status = await lists.status()
    skipped = status.counts["running"] if state == "queued" else 0
    count = _JOBS_SEARCHED if text else PAGE + skipped + 1
    places = await lists.stretch(state, offset, count)
    found = [(at, job) for at, job in enumerate(places, offset) if job and job.matches(text)]
    more = offset + count if len(places) == count else None
    return Jobs(now, status, [job for _, job in found[:PAGE]], found[PAGE][0] if found[PAGE:] else more)


async def everyone(redis: Any) -> Members:
    now = await redis_time(redis)
    found = sorted(await members(redis, now), key=lambda member: (member.is_alive(now), member.id))
    running = await JobLists(redis, "live", now, found).stretch("running", 0, _JOBS_SEARCHED)
    return Members(now, found, {job.id: job for job in running if job})


async def runs(redis: Any) -> Runs:
    listed = []
    for run in await list_runs(redis, PAGE):
        rows = await worst_rows(redis, run.id) if run.failed else []
        listed.append(BatchRun(run, _seconds_left(run), [row for row in rows if row.error][:_FAILURES_SHOWN]))
    return Runs(await redis_time(redis), listed)


def _seconds_left(run: Run) -> float | None:
    if run.state != "running" or not run.finished:
        return None
    return (run.seen - run.started) / run.finished * max(run.total - run.finished, 0)


async def sessions(redis: Any, namespace: str, prefix: str, after: str, offset: int) -> Sessions:
    """A search is in the order of names. With none, the last used come first."""
    next_page: dict[str, str | int] | None
    if namespace or prefix:
        names, last = await _search(redis, namespace, prefix, after)
        next_page = {"after": last} if last else None
    else:
        names = [name.decode() for name in await redis.zrevrange(keys.SESSIONS_BY_USE, offset, offset + PAGE)]
        names, next_page = names[:PAGE], {"offset": offset + PAGE} if names[PAGE:] else None
    pipeline = redis.pipeline(transaction=False).zcard(keys.SESSIONS_BY_USE)
    for name in names:
        pipeline.zscore(keys.SESSIONS_BY_USE, name).hget(keys.SESSION_PREFIX + name, "info")
    total, *fields = await pipeline.execute()
    rows = [
        SessionRow(*keys.parse_session_name(name), used, msgpack.decode(info, type=Info) if info else None)
        for name, used, info in zip(names, fields[::2], fields[1::2], strict=True)
        if used is not None
    ]
    return Sessions(await redis_time(redis), total, rows, next_page)


async def _search(redis: Any, namespace: str, prefix: str, after: str) -> tuple[list[str], str]:
    """The names, and where to go on from if there may be more. With no namespace, it hops through each."""
    names: list[str] = []
    for _ in range(_NAMESPACES_SEARCHED):
        if not (within := namespace):
            first = await redis.zrangebylex(keys.SESSIONS_BY_NAME, f"({after}", "+", 0, 1)
            if not first:
                return names, ""
            within = keys.parse_session_name(first[0].decode())[0]
        start = keys.session_name(within, prefix)
        least = f"({after}" if after >= start else f"[{start}"
        found = await redis.zrangebylex(keys.SESSIONS_BY_NAME, least, f"({start}\x7f", 0, PAGE + 1)
        names += [name.decode() for name in found]
        if names[PAGE:]:
            return names[:PAGE], names[PAGE - 1]
        if namespace:
            return names, ""
        after = keys.session_name(within, "") + "\x7f"
    return names, after
