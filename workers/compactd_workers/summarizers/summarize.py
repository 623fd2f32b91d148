"""Summarizes text of any length with a summarizer of any window."""

import hashlib
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any, Protocol

import msgspec

from compactd_service.engine.redact import redact
from compactd_service.tokens import count
from compactd_workers.summarizers.base import Completion, ForkingSummarizer, Summarizer, SummaryFailed
from compactd_workers.summarizers.checks import accepted_summary
from compactd_workers.summarizers.prompts import SYSTEM, fork_instruction, record_prompt

OnSpend = Callable[[Completion], Awaitable[None]]

_MAX_PASSES = 8
_SMALLEST_ROOM = 400
_WORTH_A_CALL = 150  # tokens; a summary of less would hardly be smaller
_MARGIN = 0.9  # for the error in counting another model's tokens


class Saved(Protocol):
    """Keeps finished calls, so that a retry does not pay for them again. Keys derive from content."""

    async def get(self, key: str) -> str | None: ...

    async def put(self, key: str, summary: str) -> None: ...


async def summarize_segment(
    summarizer: Summarizer,
    transcript: str,
    *,
    budget: int,
    focus: str = "",
    on_spend: OnSpend,
    saved: Saved | None = None,
) -> str:
    """One segment in about `budget` tokens. `on_spend` gets every completion, accepted or not."""
    return await _Reduction(summarizer, budget, focus, on_spend, saved).run([transcript], merging=False)


async def summarize_all(
    summarizer: Summarizer,
    pieces: Sequence[str],
    *,
    budget: int,
    focus: str = "",
    on_spend: OnSpend,
    saved: Saved | None = None,
) -> str:
    """One summary of `pieces`, which are segments' summaries or transcripts, oldest first."""
    return await _Reduction(summarizer, budget, focus, on_spend, saved).run(pieces, merging=True)


def can_fork(summarizer: Summarizer, request: dict[str, Any]) -> bool:
    """Whether the request is for the summarizer's own model, and can be continued without side effects."""
    return isinstance(summarizer, ForkingSummarizer) and summarizer.can_fork(request)


async def summarize_by_fork(
    summarizer: Summarizer,
    request: dict[str, Any],
    *,
    keep_rounds: int,
    budget: int,
    focus: str = "",
    on_spend: OnSpend,
) -> str:
    """All but the last `keep_rounds` rounds of the agent's request, read from its warm cache.

    The request is not redacted: this model has read it already, and any change would miss the cache.
    """
    if not isinstance(summarizer, ForkingSummarizer) or not summarizer.can_fork(request):
        raise SummaryFailed("the summarizer cannot continue this request", permanent=True)
    instruction = fork_instruction(keep_rounds=keep_rounds, budget=budget, focus=redact(focus))
    completion = await summarizer.fork(request, instruction, _max_tokens(budget))
    await on_spend(completion)
    history = msgspec.json.encode(request.get("messages") or request.get("input")).decode()
    return accepted_summary(completion, count(history))


def _max_tokens(budget: int) -> int:
    """Models overshoot, and a summary that is cut off is paid for and lost."""
    return 2 * budget + 300


class _Reduction:
    """Summarizes chunks, then their summaries, until one call has seen everything."""

    def __init__(
        self, summarizer: Summarizer, budget: int, focus: str, on_spend: OnSpend, saved: Saved | None
    ) -> None:
        self._summarizer = summarizer
        self._budget = budget
        self._focus = redact(focus)
        self._on_spend = on_spend
        self._saved = saved
        framing = count(SYSTEM + record_prompt("", budget=budget, focus=self._focus, merging=True))
        self._room = int(summarizer.window * _MARGIN) - framing  # for a chunk and its summary

    @property
    def _reply(self) -> int:
        return min(_max_tokens(self._budget), self._room // 3)

    async def run(self, pieces: Sequence[str], *, merging: bool) -> str:
        pieces = [redact(piece) for piece in pieces if piece.strip()]
        if not pieces:
            raise SummaryFailed("there is nothing to summarize", permanent=True)
        for _ in range(_MAX_PASSES):
            pieces = await self._pass(pieces, merging)
            if len(pieces) == 1:
                return pieces[0]
            merging = True
        raise SummaryFailed(f"the summaries did not merge into one in {_MAX_PASSES} passes", permanent=True)

    async def _pass(self, pieces: Iterable[str], merging: bool) -> list[str]:
        summaries: list[str] = []
        chunks = self._chunks(pieces)
        while chunks:
            size = count(chunks[0])
            if size < _WORTH_A_CALL and len(chunks) + len(summaries) > 1:
                summaries.append(chunks.popleft())  # the next pass reads it as it is
                continue
            try:
                summaries.append(await self._summarize(chunks[0], size, merging))
                chunks.popleft()
            except SummaryFailed as failure:
                if not failure.too_long:
                    raise
                self._room = (size + self._reply) // 2
                chunks = self._chunks(chunks)
        return summaries

    def _chunks(self, pieces: Iterable[str]) -> deque[str]:
        if self._room < _SMALLEST_ROOM:
            raise SummaryFailed("the summarizer's window is too small to summarize in", permanent=True)
        most = self._room - self._reply
        groups: list[list[str]] = []
        spare = 0
        for piece in pieces:
            for part, size in _split(piece, most):
                if size >= spare:
                    groups.append([])
                    spare = most
                groups[-1].append(part)
                spare -= size + 1
        return deque("\n\n".join(group) for group in groups)

    async def _summarize(self, chunk: str, size: int, merging: bool) -> str:
        budget = min(self._budget, self._reply // 2, size // 2)
        prompt = record_prompt(chunk, budget=budget, focus=self._focus, merging=merging)
        key = hashlib.sha256(f"{self._summarizer.name}\0{SYSTEM}\0{prompt}".encode()).hexdigest()
        if self._saved is not None and (summary := await self._saved.get(key)):
            return summary
        completion = await self._summarizer.complete(SYSTEM, prompt, self._reply)
        await self._on_spend(completion)
        summary = accepted_summary(completion, size)
        if self._saved is not None:
            await self._saved.put(key, summary)
        return summary


def _split(text: str, most: int) -> list[tuple[str, int]]:
    """Even parts of at most `most` tokens, with their sizes, cut between paragraphs or lines if it can."""
    size = count(text)
    if size <= most:
        return [(text, size)]
    parts = -(-size // most)
    middle = len(text) * (parts // 2) // parts
    breaks = (text.rfind(gap, middle * 7 // 8, middle) for gap in ("\n\n", "\n", " "))
    cut = next((position + 1 for position in breaks if position > 0), middle)
    return _split(text[:cut], most) + _split(text[cut:], most)
