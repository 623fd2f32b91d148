"""The job on the batch queue: one lot, as far as it can go for now."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
import structlog
from arq import Retry, func
from arq.worker import Function

from compactd.errors import InvalidSetting
from compactd_service.logs import where_raised
from compactd_service.store import keys
from compactd_service.store.members import BEAT_SECONDS
from compactd_service.store.reconnect import REDIS_TROUBLE
from compactd_service.store.room import NoRoom, check_room
from compactd_service.store.sessions import Store
from compactd_workers.batch.lots import Bill, Lot, OpenLot, Overtaken
from compactd_workers.batch.message_batches import Deferred, MessageBatch
from compactd_workers.batch.money import Halted, Metered, forfeit, hold
from compactd_workers.batch.recompacting import Recompacting
from compactd_workers.batch.runs import Order, Row, Run, get_run, stop_run
from compactd_workers.summarizers import Summarizer, SummaryFailed, summarizer_named
from compactd_workers.summarizing import Summarizing

RECOMPACT = "recompact"
_MOST_TRIES = 1_000_000  # each look at a Message Batch is a try
_FIRST_POLL_SECONDS, _LONGEST_POLL_SECONDS = 0.25, 60.0

log = structlog.get_logger("compactd.batch")


def batch_functions(store: Store, summarizing: Summarizing) -> list[Function]:
    return [func(_Jobs(store, summarizing.summarizer).recompact, name=RECOMPACT, max_tries=_MOST_TRIES)]


class _Jobs:
    def __init__(self, store: Store, own: Summarizer | None) -> None:
        self._redis, self._own = store.redis, own
        # One thread, and not one of those that live sessions' jobs use.
        self._store = Store(store.redis)
        self._store.threads = anyio.CapacityLimiter(1)
        self._gathering = anyio.Lock()  # one lot's prompts in memory at a time
        self._lent: dict[tuple[str, int | None], Summarizer] = {}
        self._borrowers = 0

    async def recompact(self, ctx: dict[Any, Any], *args: Any, **_: Any) -> None:
        try:
            with suppress(Halted, Overtaken):
                if await self._attempt(*args):
                    pause = _FIRST_POLL_SECONDS * 1.5 ** min(ctx["job_try"] - 1, 20)
                    raise Retry(defer=min(pause, _LONGEST_POLL_SECONDS))
        except REDIS_TROUBLE:
            raise Retry(defer=BEAT_SECONDS) from None

    async def _attempt(self, run_id: str, lot_id: str) -> bool:
        """True to be tried again. A lot that is left open is queued again when its run resumes."""
        run, lot = await get_run(self._redis, run_id), await OpenLot.load(self._redis, run_id, lot_id)
        if run is None or lot is None:
            return False
        try:
            if lot.lot.submission is None:  # a batch that was sent is paid for, so it is always collected
                await forfeit(lot)
                if run.state != "running":
                    return False
                if not run.order.dry_run:
                    await check_room(self._redis)
            async with self._summarizer(run.order) as summarizer:
                if summarizer and run.order.batch_api:
                    return await self._through_a_batch(run, lot, summarizer)
                await self._directly(run.order, lot, summarizer)
        except SummaryFailed as failure:
            if not failure.permanent:
                log.warning("message_batch_failed", run=run_id, error=str(failure))
                return True
            await stop_run(self._redis, run_id, f"Message Batches cannot be used: {failure}")
        except (InvalidSetting, NoRoom) as error:
            await stop_run(self._redis, run_id, f"a worker reports that {error}")
        except (Halted, Overtaken, *REDIS_TROUBLE):
            raise
        except Exception as error:  # it would otherwise be queued again, and fail again, for ever
            log.error("job_failed", run=run_id, error=type(error).__name__, where=where_raised(error))
            await stop_run(self._redis, run_id, f"a job failed with {type(error).__name__}")
        return False

    @asynccontextmanager
    async def _summarizer(self, order: Order) -> AsyncIterator[Summarizer | None]:
        """The one that the run names, with this worker's keys. Lots that overlap share its connections."""
        key = order.summarizer, order.summarizer_window
        if not order.summarizer or order.dry_run:
            yield None
        elif self._own and key == (self._own.name, None):
            yield self._own
        else:
            if key not in self._lent:
                self._lent[key] = summarizer_named(order.summarizer, window=order.summarizer_window)
            self._borrowers += 1
            try:
                yield self._lent[key]
            finally:
                self._borrowers -= 1
                while self._lent and not self._borrowers:
                    await self._lent.popitem()[1].aclose()

    async def _directly(self, order: Order, lot: OpenLot, summarizer: Summarizer | None) -> None:
        for name in lot.lot.names:
            work = Recompacting(self._store, name, order, summarizer and Metered(summarizer, lot))
            row = await _row_of(work, name)
            await lot.advance(Lot(lot.lot.names[1:]), [row], work.estimate)

    async def _through_a_batch(self, run: Run, lot: OpenLot, summarizer: Any) -> bool:
        if lot.lot.needs_usd:  # gathering its calls again is worth the time only once one can be paid for
            if not await hold(lot, [lot.lot.needs_usd]):
                return True
            await lot.advance(Lot(lot.lot.names), bill=Bill())
        batch = MessageBatch(summarizer, lot)
        if not await batch.collect(cancel=run.state == "cancelled"):
            return True
        async with self._gathering:
            rows, waiting = [], []
            for name in lot.lot.names:
                try:
                    rows.append(await _row_of(Recompacting(self._store, name, run.order, batch), name))
                except Deferred:
                    waiting.append(name)
            await lot.advance(Lot(waiting), rows, batch.bill)
            if waiting:
                await batch.submit()
        return bool(waiting)


async def _row_of(work: Recompacting, name: str) -> Row:
    try:
        row = await work.run()
    except (Deferred, Halted, Overtaken, *REDIS_TROUBLE):
        raise
    except Exception as error:
        log.error("job_failed", session=name, error=type(error).__name__, where=where_raised(error))
        return Row(*keys.parse_session_name(name), "failed", error=f"it failed with {type(error).__name__}")
    if row.error:
        log.warning("recompact_failed", session=name)
    return row
