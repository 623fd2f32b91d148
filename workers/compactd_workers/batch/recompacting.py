"""One session's turn in a batch run. It only stages: the session gains no step, and is not marked as used."""

from functools import partial
from math import ceil, inf

import anyio
from msgspec.structs import replace

from compactd.errors import CompactdError, Unavailable
from compactd.jobs import Job, Span
from compactd_service import tokens
from compactd_service.engine import shares
from compactd_service.engine.desk import Fetch
from compactd_service.engine.session import Session
from compactd_service.models import price
from compactd_service.store import keys
from compactd_service.store.rebuilt import Rebuilt, load_rebuilt, stage_rebuilt
from compactd_service.store.sessions import Store
from compactd_workers.batch.lots import Bill
from compactd_workers.batch.message_batches import Deferred
from compactd_workers.batch.money import BATCH_SHARE, model_of
from compactd_workers.batch.rebuilding import Rebuilding
from compactd_workers.batch.runs import Order, Row
from compactd_workers.material import read_material
from compactd_workers.purse import PaidCalls
from compactd_workers.summarizers import PROMPT_VERSION, Summarizer
from compactd_workers.summarizers.prompts import SYSTEM
from compactd_workers.summarizing import Summarizing

_FAILURES_TO_GIVE_UP = 3


class _ApartFromLiveSessions:
    """A run has its own limit. Drawing on the namespace's day would leave its agents with digests."""

    async def spent_today(self, namespace: str) -> float:
        return 0.0

    async def spend(self, namespace: str, usd: float) -> None:
        pass


class Recompacting:
    def __init__(self, store: Store, name: str, order: Order, summarizer: Summarizer | None) -> None:
        self._redis, self._order, self._summarizer = store.redis, order, summarizer
        self._row = Row(*keys.parse_session_name(name), "deleted")
        self._stored = store.open(self._row.namespace, self._row.id)
        self._errors: list[str] = []
        self.estimate = Bill()

    async def run(self) -> Row:
        """Raises `Deferred` once it has asked for all that a Message Batch has to answer."""
        try:
            await self._stored.refresh()
            if self._stored.session.steps:
                return await self._recompact()
            return replace(self._row, outcome="unchanged") if self._stored.entries else self._row
        except Unavailable:
            return self._row
        except CompactdError as error:
            return replace(self._row, outcome="failed", error=str(error))

    async def _recompact(self) -> Row:
        stored = self._stored
        work = Rebuilding(stored.session, self._order.policy, self._order.summarizer)
        earlier = await load_rebuilt(self._redis, stored)
        if earlier and earlier.inputs == work.inputs(stored.session):
            return replace(self._figures(work, earlier, []), outcome="unchanged")
        spans = await stored.read(work.segments)
        if self._order.dry_run:
            return await self._rehearse(work, spans)
        if self._summarizer and spans:
            await stored.read(work.view)  # a session that cannot fit fails here, before it costs anything
        await self._summarize(spans)
        rebuilt = await stored.read(work.view)
        if self._summarizer and not self._errors and (whole := await stored.read(work.whole)):
            spans.append(whole)
            await self._summarize([whole])
            rebuilt = await stored.read(work.view)
        # With no inputs it matches no later run, which therefore tries the failed summaries again.
        if not await stage_rebuilt(stored, replace(rebuilt, inputs=b"") if self._errors else rebuilt):
            return self._row
        return self._figures(work, rebuilt, spans)

    def _figures(self, work: Rebuilding, rebuilt: Rebuilt, spans: list[Span]) -> Row:
        return replace(
            self._row,
            outcome="failed" if self._errors else "rebuilt",
            history=work.step.report.history_size,
            before=work.step.report.size,
            after=rebuilt.report.size,
            ceiling=rebuilt.report.ceiling,
            summaries=sum(map(self._is_made, spans)) if self._summarizer else 0,
            error=f"digests stand in for some summaries: {self._errors[0]}" if self._errors else "",
        )

    def _is_made(self, span: Span) -> bool:
        done = self._stored.session.staged.get(span.key)
        return bool(
            done and (done.summarizer, done.prompt_version) == (self._order.summarizer, PROMPT_VERSION)
        )

    async def _summarize(self, spans: list[Span]) -> None:
        stored, born, deferred = self._stored, self._stored.session, False
        for span in spans:
            try:
                await self._stage(Job(self._row.namespace, self._row.id, span))
            except Deferred:
                deferred = True
        if deferred:
            raise Deferred
        await stored.refresh()
        if stored.session is not born:
            raise Unavailable("the session was deleted")

    async def _stage(self, job: Job) -> None:
        summarizer = self._summarizer if len(self._errors) < _FAILURES_TO_GIVE_UP else None
        attempt, paid = 1, PaidCalls(self._redis, self._stored)
        # A new breaker each time: the run as a whole stops if its summarizer keeps failing.
        while (
            result := await Summarizing(summarizer, _ApartFromLiveSessions(), inf).run(
                job, self._stored, attempt, paid
            )
        ).outcome == "retry":
            attempt += 1
            await anyio.sleep(result.retry_in)
        if result.error:
            self._errors.append(result.error)

    async def _rehearse(self, work: Rebuilding, spans: list[Span]) -> Row:
        row = self._figures(work, await self._stored.read(work.view), [])
        if not self._order.summarizer:
            return row
        whole = await self._stored.read(work.whole)
        wanted = [span for span in (*spans, whole) if span and not self._is_made(span)]
        await self._stored.read(partial(self._estimate, wanted))
        return replace(row, summaries=len(wanted))

    def _estimate(self, spans: list[Span], session: Session, fetch: Fetch) -> None:
        model, share = model_of(self._order.summarizer), BATCH_SHARE if self._order.batch_api else 1
        for span in spans:
            if material := read_material(span, not span.whole, 0, session, fetch):
                # A whole summary will be made from the segments' summaries.
                text = (
                    material.tokens * shares.SUMMARY
                    if span.whole
                    else sum(map(tokens.count, material.pieces))
                )
                prompt = ceil((tokens.count(SYSTEM) + text) * model.ratio)
                output = ceil(span.budget * model.ratio)
                self.estimate.prompt_tokens += prompt
                self.estimate.output_tokens += output
                usd = price(model, uncached=prompt, read=0, written=0, output=output)
                self.estimate.usd += share * (usd or 0)
