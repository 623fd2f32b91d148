"""One job, from its session to a staged summary. Workers and the in-process host both run this."""

import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Literal, Protocol, TypeVar

from msgspec import Struct

from compactd.jobs import Job
from compactd_service import tokens
from compactd_service.engine.desk import Fetch
from compactd_service.engine.records import AnyRecord, Spent
from compactd_service.engine.session import Session
from compactd_workers.material import Material, read_material
from compactd_workers.summarizers import (
    PROMPT_VERSION,
    Breaker,
    Completion,
    OnSpend,
    Saved,
    Summarizer,
    SummaryFailed,
    can_fork,
    summarize_all,
    summarize_by_fork,
    summarize_segment,
)

T = TypeVar("T")

DAILY_USD = 25.0
MOST_TRIES = 4
_FIRST_BACKOFF_SECONDS = 1.0
_LONGEST_BACKOFF_SECONDS = 60.0


class Ledger(Protocol):
    """The job's session, wherever it is kept."""

    session: Session

    async def read(self, work: Callable[[Session, Fetch], T]) -> T: ...

    async def stage(self, records: Sequence[AnyRecord], bodies: Mapping[bytes, bytes]) -> bool: ...


class Purse(Protocol):
    """What each namespace has spent in the day, by UTC."""

    async def spent_today(self, namespace: str) -> float: ...

    async def spend(self, namespace: str, usd: float) -> None: ...


class Result(Struct):
    outcome: Literal["summary", "digest", "abandoned", "unneeded", "retry"]
    usd: float = 0.0
    error: str = ""
    """Why the summarizer was not used, or did not deliver."""
    retry_in: float = 0.0


class Summarizing:
    def __init__(
        self,
        summarizer: Summarizer | None,
        purse: Purse,
        daily_usd: float = DAILY_USD,
        breaker_pause: float = 60,
    ) -> None:
        self.summarizer, self._purse, self._daily_usd = summarizer, purse, daily_usd
        self.breaker = Breaker(time.monotonic, pause=breaker_pause)

    async def run(self, job: Job, ledger: Ledger, attempt: int, saved: Saved | None = None) -> Result:
        done = ledger.session.staged.get(job.span.key)
        made_by = (self.summarizer.name, PROMPT_VERSION) if self.summarizer else None
        if done and made_by in (None, (done.summarizer, done.prompt_version)):
            if job.span.key in ledger.session.queued:
                await ledger.stage([done], {})
            return Result("unneeded")
        material = await ledger.read(
            partial(read_material, job.span, self.summarizer is not None, time.time())
        )
        if material is None:
            return Result("unneeded")
        result = Result("summary")
        try:
            text = await self._by_model(job, material, ledger, result, saved)
        except SummaryFailed as failure:
            text, result.error = None, str(failure)
            if not failure.permanent and attempt < MOST_TRIES and self.breaker.state == "closed":
                backoff = failure.retry_after or _FIRST_BACKOFF_SECONDS * 2 ** (attempt - 1)
                return Result("retry", result.usd, result.error, min(backoff, _LONGEST_BACKOFF_SECONDS))
        if text and made_by:
            record, bodies = material.staged(text, *made_by)
        elif done:  # an earlier summary is better than a digest
            record, bodies, result.outcome = done, {}, "unneeded"
        else:
            record, bodies = material.staged(material.digest)
            result.outcome = "digest" if bodies else "abandoned"
        await ledger.stage([record], bodies)
        return result

    async def _by_model(
        self, job: Job, material: Material, ledger: Ledger, result: Result, saved: Saved | None
    ) -> str | None:
        if self.summarizer is None:
            return None
        if await self._purse.spent_today(job.namespace) >= self._daily_usd:
            result.error = f"the namespace has spent its ${self._daily_usd:g} for the day"
            return None
        if not self.breaker.allow():
            result.error = "the breaker is open"
            return None

        async def on_spend(completion: Completion) -> None:
            if completion.usd:
                result.usd += completion.usd
                await self._purse.spend(job.namespace, completion.usd)
                await ledger.stage([Spent(completion.usd)], {})

        try:
            text = await _summarize(self.summarizer, material, on_spend, saved)
            if tokens.count(text) >= material.tokens:
                raise SummaryFailed("the summary is no smaller than what it summarizes", permanent=True)
        except SummaryFailed:
            self.breaker.failed()
            raise
        self.breaker.succeeded()
        return text


async def _summarize(
    summarizer: Summarizer, material: Material, on_spend: OnSpend, saved: Saved | None
) -> str:
    budget, focus = material.span.budget, material.focus
    if not material.span.whole:
        transcript = "\n\n".join(material.pieces)
        return await summarize_segment(summarizer, transcript, budget=budget, on_spend=on_spend, saved=saved)
    if material.request and can_fork(summarizer, material.request):
        try:
            return await summarize_by_fork(
                summarizer,
                material.request,
                keep_rounds=material.recent_rounds,
                budget=budget,
                focus=focus,
                on_spend=on_spend,
            )
        except SummaryFailed:
            pass  # the direct call needs nothing of the agent's request
    return await summarize_all(
        summarizer, material.pieces, budget=budget, focus=focus, on_spend=on_spend, saved=saved
    )
