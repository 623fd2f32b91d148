"""The command's side of a run: it opens lots no faster than workers close them."""

from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from heapq import heappush, heappushpop
from typing import Any

import anyio

from compactd.errors import CompactdError, Unavailable
from compactd.fingerprint import hashed
from compactd.jobs import BATCH_QUEUE
from compactd_service.store.catalog import count_selected, selected
from compactd_service.store.members import members, redis_time
from compactd_service.store.queues import arq_on, is_paused
from compactd_service.store.reconnect import REDIS_TROUBLE
from compactd_workers.batch.job import RECOMPACT
from compactd_workers.batch.lots import open_lot
from compactd_workers.batch.runs import (
    KEPT_SECONDS,
    RUNS,
    Order,
    Run,
    create_run,
    get_run,
    list_runs,
    move_run,
    run_keys,
)

WAIT_FOR_A_WORKER_SECONDS = 60
_OPEN_LOTS_A_WORKER = 64
_OPEN_MESSAGE_BATCHES, _SESSIONS_A_MESSAGE_BATCH = 400, 50
_BEGINNING, _LOCK_SECONDS = f"{RUNS}:beginning", 30
_LOOK_SECONDS = 0.1
_REQUEUE_SECONDS = 10
_NO_WORKER = "no worker is running; start one with `compactd worker`"


async def begin(redis: Any, order: Order, max_usd: float | None) -> Run:
    """Starts a run, or resumes the unfinished one of this very order."""
    if not await _workers(redis):
        raise Unavailable(_NO_WORKER)
    total = await count_selected(redis, order.selection)
    async with redis.lock(_BEGINNING, timeout=_LOCK_SECONDS):  # two commands may start at the same moment
        id = await _unfinished(redis, order)
        if not (id or total):
            raise CompactdError("no stored session matches")
        id = id or await create_run(redis, order, min(total, order.sample or total))
        limit = {} if max_usd is None else {"max_usd": max_usd}
        await redis.hset(run_keys(id)[0], mapping={"seen": await redis_time(redis), **limit})
        await move_run(redis, id, "running", only=("paused", "stopped"))
    return await _load(redis, id)


async def _unfinished(redis: Any, order: Order) -> str | None:
    """Raises if another run is in the way."""
    found = None
    for run in await list_runs(redis):
        if run.order == order and run.state not in ("done", "cancelled"):
            found = run.id
        elif _could_pay_twice(order, run.order) and await _is_at_work(redis, run):
            raise CompactdError(
                f"run {run.id} is still at work in this namespace with this summarizer, and both would pay "
                f"for the same summaries; wait for it, or end it with --cancel {run.id}"
            )
    return found


def _could_pay_twice(first: Order, second: Order) -> bool:
    pays = bool(first.summarizer) and not (first.dry_run or second.dry_run)
    same_namespace = first.selection.namespace == second.selection.namespace
    return pays and same_namespace and first.summarizer == second.summarizer


async def feed(redis: Any, id: str, on_progress: Callable[[Run], None]) -> Run:
    """Until the run is done, stopped or cancelled. If this ends in any other way, the run is paused."""
    try:
        return await _Feeder(redis, id).run(on_progress)
    finally:
        with anyio.move_on_after(2, shield=True), suppress(*REDIS_TROUBLE):
            await move_run(redis, id, "paused", only=("running",))


class _Feeder:
    def __init__(self, redis: Any, id: str) -> None:
        self._redis, self._arq, self._id = redis, arq_on(redis), id
        self._names: AsyncIterator[str] | None = None
        self._cursor = ""

    async def run(self, on_progress: Callable[[Run], None]) -> Run:
        redis, requeued, attended = self._redis, float("-inf"), anyio.current_time()
        while True:
            now, run, workers = anyio.current_time(), await self._look_in(), await _workers(redis)
            if run.state == "running" and await is_paused(redis, "batch"):
                run.reason = "the batch queue is paused; resume it on the dashboard"
            elif not workers:
                run.reason = run.reason or "waiting for a worker"
            on_progress(run)
            attended = now if workers else attended
            if now - attended > WAIT_FOR_A_WORKER_SECONDS:
                raise Unavailable(f"{_NO_WORKER}, and this command again to resume")
            if run.state != "running":
                if not await _is_at_work(redis, run):
                    return await _load(redis, self._id)
            else:
                if now - requeued > _REQUEUE_SECONDS:  # those that were left open, or whose job was lost
                    requeued = now
                    for lot in await redis.hkeys(run_keys(self._id)[1]):
                        await self._enqueue(lot.decode())
                if not await self._open_lots(run, workers) and not run.open_lots:
                    await redis.hset(run_keys(self._id)[0], "total", run.finished)
                    await move_run(redis, self._id, "done", only=("running",))
                    continue
            await anyio.sleep(_LOOK_SECONDS)

    async def _look_in(self) -> Run:
        key, now = run_keys(self._id)[0], await redis_time(self._redis)
        pipeline = self._redis.pipeline().hset(key, "seen", now)
        for kept in (*run_keys(self._id), RUNS):
            pipeline.expire(kept, KEPT_SECONDS)
        await pipeline.execute()
        return await _load(self._redis, self._id)

    async def _open_lots(self, run: Run, workers: int) -> int:
        """Returns how many it tried to open."""
        size, most = 1, _OPEN_LOTS_A_WORKER * max(workers, 1)
        if run.order.batch_api and not run.order.dry_run:
            size, most = _SESSIONS_A_MESSAGE_BATCH, _OPEN_MESSAGE_BATCHES
        if self._names is None or self._cursor != run.cursor:  # a second command may feed the same run
            self._names, self._cursor = _names(self._redis, run.order, run.cursor), run.cursor
        tried = 0
        while run.open_lots + tried < most and (names := await _take(self._names, size)):
            tried += 1
            if not await open_lot(self._redis, self._id, self._cursor, names):
                break
            self._cursor = names[-1]
            await self._enqueue(self._cursor)
        return tried

    async def _enqueue(self, lot: str) -> None:
        job = _job_id(self._id, lot)
        await self._arq.enqueue_job(
            RECOMPACT, self._id, lot, _job_id=job, _queue_name=BATCH_QUEUE, _expires=KEPT_SECONDS
        )


async def _names(redis: Any, order: Order, after: str) -> AsyncIterator[str]:
    if order.sample is None:
        async for found in selected(redis, order.selection, after):
            yield found.name
        return
    sample: list[tuple[bytes, str]] = []  # by hash: spread evenly, and the same each time
    async for found in selected(redis, order.selection):
        drawn = hashed(found.name.encode()), found.name
        heappush(sample, drawn) if len(sample) < order.sample else heappushpop(sample, drawn)
    for name in sorted(name for _, name in sample if name > after):
        yield name


async def _take(names: AsyncIterator[str], most: int) -> list[str]:
    taken: list[str] = []
    while len(taken) < most and (name := await anext(names, "")):
        taken.append(name)
    return taken


def _job_id(run: str, lot: str) -> str:
    return f"{run}-{hashed(lot.encode()).hex()}"


async def _is_at_work(redis: Any, run: Run) -> bool:
    jobs = [_job_id(run.id, lot.decode()) for lot in await redis.hkeys(run_keys(run.id)[1])]
    return run.state == "running" or bool(jobs and any(await redis.zmscore(BATCH_QUEUE, jobs)))


async def _workers(redis: Any) -> int:
    now = await redis_time(redis)
    return sum(member.role == "worker" and member.is_alive(now) for member in await members(redis, now))


async def _load(redis: Any, id: str) -> Run:
    if run := await get_run(redis, id):
        return run
    raise Unavailable(f"Redis has lost run {id}; run this command again")
