"""One session: its calls, what fills its view, its staged summaries and its rewrites.

Message bodies are read only if the operator has turned conversation text on.
"""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial

from cachetools import TTLCache
from msgspec import Struct
from msgspec.structs import replace
from starlette.exceptions import HTTPException

from compactd.report import REASONS, Level, Removal, Report
from compactd_ops.dashboard.charts import Chart, Series
from compactd_ops.dashboard.listings import PAGE
from compactd_service.engine import reading
from compactd_service.engine.desk import Desk, Fetch
from compactd_service.engine.records import NOTE, Facts, Step
from compactd_service.engine.session import Session
from compactd_service.engine.shorten import shorten
from compactd_service.formats.parts import Role
from compactd_service.store.sessions import Store, StoredSession

LEVEL_COLOURS: dict[Level, str] = {
    "truncate": "grey",
    "thinking": "grey",
    "snip": "teal",
    "microcompact": "green",
    "collapse": "amber",
    "autocompact": "violet",
    "reactive": "red",
}
_NOTES, _STUBS = "Summaries and working set", "Shortened messages and stubs"
_FILLING_COLOURS = {
    "System prompt and tools": "grey",
    _NOTES: "amber",
    "Typed by people": "violet",
    "Replies and tool calls": "blue",
    "Tool results": "teal",
    _STUBS: "green",
    "Injected text": "red",
}
_MOST_POINTS = 1_500
_MOST_ROWS = 200
_LONGEST_TEXT = 20_000


class Share(Struct):
    what: str
    colour: str
    tokens: int


class Summary(Struct):
    messages: int
    tokens: int
    whole: bool
    summarizer: str
    text: str | None


class Rewrite(Struct):
    call: int
    at: float
    why: str
    level: Level | None
    """The deepest that ran."""
    report: Report


class SessionDetail(Struct):
    namespace: str
    id: str
    model: str
    calls: int
    messages: int
    report: Report
    usd: float
    jobs: int
    chart: Chart
    filling: list[Share]
    summary_count: int
    summaries: list[Summary]
    rewrite_count: int
    rewrites: list[Rewrite]
    next_offset: int | None


class Left(Struct):
    removal: Removal
    text: str | None


class Written(Struct):
    what: str
    message: int | None
    """The place in the history, from 1, of the original that it stands for."""
    tokens: int
    text: str | None


class RewriteDetail(Struct):
    namespace: str
    id: str
    rewrite: Rewrite
    left: list[Left]
    written: list[Written]
    next_offset: int | None


class SessionReader:
    """Keeps the sessions being watched, so that a refresh reads only their newest calls."""

    def __init__(self, store: Store, show_text: bool) -> None:
        self._store, self._show_text = store, show_text
        self._watched: TTLCache[tuple[str, str], tuple[StoredSession, asyncio.Lock]] = TTLCache(8, 300)

    @asynccontextmanager
    async def _opened(self, namespace: str, id: str) -> AsyncIterator[StoredSession]:
        stored, lock = self._watched.setdefault(
            (namespace, id), (self._store.open(namespace, id), asyncio.Lock())
        )
        async with lock:
            await stored.refresh()
            if not stored.entries:
                raise HTTPException(404, "There is no such session. It may have been deleted.")
            if not stored.session.steps:
                raise HTTPException(404, "This session has made no call yet. It appears here once it does.")
            yield stored

    async def session(self, namespace: str, id: str, offset: int) -> SessionDetail:
        async with self._opened(namespace, id) as stored:
            return await stored.read(partial(self._session, namespace, id, offset))

    async def rewrite(self, namespace: str, id: str, call: int, offset: int) -> RewriteDetail:
        async with self._opened(namespace, id) as stored:
            if not 0 < call <= len(stored.session.steps):
                raise HTTPException(404, "The session has no such call.")
            return await stored.read(partial(self._rewrite, namespace, id, call, offset))

    def _session(self, namespace: str, id: str, offset: int, session: Session, fetch: Fetch) -> SessionDetail:
        last = session.steps[-1]
        desk = Desk(session, fetch, last.memo.call)
        rewrites = [_rewrite(n, step) for n, step in enumerate(session.steps, 1) if _is_marked(step)]
        staged = [*reversed(session.staged.values())][:_MOST_ROWS]
        texts = [*map(bytes.decode, fetch([one.text for one in staged]))] if self._show_text else []
        return SessionDetail(
            namespace,
            id,
            last.memo.call.model,
            len(session.steps),
            last.length,
            replace(last.report, removed=(), repairs=()),
            session.usd,
            len(session.queued),
            _chart(session.steps, rewrites),
            _filling(desk, last),
            len(session.staged),
            [
                Summary(one.length, one.tokens, one.whole, one.summarizer, texts[n] if texts else None)
                for n, one in enumerate(staged)
            ],
            len(rewrites),
            rewrites[::-1][offset : offset + PAGE],
            offset + PAGE if len(rewrites) > offset + PAGE else None,
        )

    def _rewrite(
        self, namespace: str, id: str, call: int, offset: int, session: Session, fetch: Fetch
    ) -> RewriteDetail:
        step = session.steps[call - 1]
        desk = Desk(session, fetch, step.memo.call)
        before = {entry.key for entry in session.state(step.parent).view}
        history, shown = session.state(call - 1).history, slice(offset, offset + _MOST_ROWS)
        new = [entry for entry in step.entries if entry.key not in before and entry.is_written(history)]
        left = [
            Left(gone, _bounded(reading.recall(desk, gone.handle)) if self._show_text else None)
            for gone in step.report.removed[shown]
        ]
        written = [
            Written(
                _NOTES if entry.source == NOTE else "A shortened message",
                None if entry.source == NOTE else entry.source + 1,
                round(desk.weigh(desk.facts(entry.key).size)),
                _text(desk, entry.key) if self._show_text else None,
            )
            for entry in new[shown]
        ]
        more = max(len(new), len(step.report.removed)) > shown.stop
        return RewriteDetail(namespace, id, _rewrite(call, step), left, written, shown.stop if more else None)


def _bounded(text: str) -> str:
    return shorten(text, _LONGEST_TEXT, "too long to show here")


def _text(desk: Desk, key: bytes) -> str:
    return "\n\n".join(_bounded(reading.text_of(part)) for part in desk.parts(key))


def _is_marked(step: Step) -> bool:
    return step.rewrote or step.report.rewritten or bool(step.report.levels)


def _rewrite(call: int, step: Step) -> Rewrite:
    report = step.report
    if report.reason:
        why = REASONS[report.reason]
    else:
        why = "the client did it, during an outage" if report.degraded else "it was cut before its first send"
    deepest = next((level for level in reversed(LEVEL_COLOURS) if level in report.levels), None)
    return Rewrite(call, step.memo.at, why, deepest, replace(report, removed=(), repairs=()))


def _chart(steps: Sequence[Step], rewrites: Sequence[Rewrite]) -> Chart:
    marked = {rewrite.call: rewrite.level or "other" for rewrite in rewrites[-_MOST_POINTS:]}
    evenly = range(len(steps), 0, -(len(steps) // _MOST_POINTS + 1))
    calls = sorted({*evenly, *marked, *(call - 1 for call in marked)} - {0})
    reports = {call: steps[call - 1].report for call in calls}
    series = [
        Series("History", "grey", [report.history_size for report in reports.values()]),
        Series("View", "blue", [report.size for report in reports.values()], "area"),
        Series("Ceiling", "red", [report.ceiling for report in reports.values()], "dashed"),
    ]
    for level, colour in (*LEVEL_COLOURS.items(), ("other", "blue")):
        if level in marked.values():
            marks = [float(reports[call].size) if marked.get(call) == level else None for call in calls]
            series.append(Series(level.title(), colour, marks, "marks"))
    return Chart("View against history, in tokens", "count", calls, series, "Call")


def _filling(desk: Desk, step: Step) -> list[Share]:
    state, weights = desk.session.state(len(desk.session.steps) - 1), Counter[str]()
    if frame := desk.session.facts.get(step.memo.frame):
        weights["System prompt and tools"] = round(desk.weigh(frame.size))
    for entry in state.view:
        facts = desk.facts(entry.key)
        what = _NOTES if entry.source == NOTE else _STUBS if entry.is_written(state.history) else _kind(facts)
        weights[what] += round(desk.weigh(facts.size)) + entry.hidden
    scale = step.report.size / (weights.total() or 1)
    return [
        Share(what, colour, round(weights[what] * scale))
        for what, colour in _FILLING_COLOURS.items()
        if weights[what]
    ]


def _kind(facts: Facts) -> str:
    if facts.role is Role.SYSTEM:
        return "System prompt and tools"
    if facts.role is Role.ASSISTANT:
        return "Replies and tool calls"
    return "Tool results" if facts.results else "Typed by people" if facts.typed else "Injected text"
