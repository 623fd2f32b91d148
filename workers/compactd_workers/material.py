"""Reads from a session what one job needs: the text to summarize, and the digest to fall back on."""

from itertools import pairwise
from typing import Any

from msgspec import Struct, json

from compactd.fingerprint import hashed
from compactd.jobs import Span
from compactd_service import tokens
from compactd_service.engine.desk import Desk, Fetch
from compactd_service.engine.digest import digest
from compactd_service.engine.narrative import digest_budget
from compactd_service.engine.reading import events_in, transcript
from compactd_service.engine.records import Abandoned, AnyRecord, Entry, Staged, Step
from compactd_service.engine.segments import Summaries, content_hash
from compactd_service.engine.session import Session
from compactd_service.formats.parts import Role

_LONGEST_PART = 20_000  # characters of one result that a summarizer reads


class Material(Struct, frozen=True):
    span: Span
    first: bytes
    content: bytes
    tokens: int
    digest: str = ""
    pieces: list[str] = []
    """A segment's transcript; for a whole summary, its segments' summaries or transcripts."""
    focus: str = ""
    request: dict[str, Any] | None = None
    """The agent's own, if its cache is likely still warm."""
    recent_rounds: int = 0

    def staged(
        self, text: str, summarizer: str = "", prompt_version: int = 0
    ) -> tuple[AnyRecord, dict[bytes, bytes]]:
        """The record and the body to store. A text that is empty or no smaller is never staged."""
        span, size, body = self.span, tokens.count(text), text.encode(errors="replace")
        if not text.strip() or size >= self.tokens:
            return Abandoned(span.key), {}
        key, length = hashed(body), span.stop - span.start
        record = Staged(
            span.key, self.first, length, self.content, key, size, span.whole, summarizer, prompt_version
        )
        return record, {key: body}


def read_material(span: Span, for_model: bool, now: float, session: Session, fetch: Fetch) -> Material | None:
    """None if the session no longer holds the span."""
    if (index := session.by_hash.get(span.view)) is None:
        return None
    step, state = session.steps[index], session.state(index)
    desk, history = Desk(session, fetch, step.memo.call), state.history
    keys = history[span.start : span.stop]
    size = sum(desk.facts(key).size.text for key in keys)
    fields: dict[str, Any] = {}
    if not span.whole:
        fields["digest"] = digest(events_in(desk, history, span.start, span.stop), digest_budget(size))
    if for_model:
        fields["focus"] = desk.body(span.focus).decode() if span.focus else ""
        fields["pieces"] = _pieces(desk, history, span, bool(span.focus))
    if for_model and span.whole and _may_fork(desk, step, now):
        fields["request"] = _request(desk, step, state.view)
        replies = [desk.facts(key).role is Role.ASSISTANT for key in history[span.stop - 1 :]]
        fields["recent_rounds"] = sum(this and not last for last, this in pairwise(replies))
    return Material(span, keys[0], content_hash(history, span.start, span.stop), size, **fields)


def _may_fork(desk: Desk, step: Step, now: float) -> bool:
    """A view that overflowed cannot be sent again, and one that left rounds out is not the originals."""
    is_warm = 0 <= now - step.memo.at < desk.model.cache_seconds
    return is_warm and not step.memo.collapsed and step.report.size <= step.report.ceiling


def _request(desk: Desk, step: Step, view: list[Entry]) -> dict[str, Any]:
    desk.load(entry.key for entry in view)
    messages = [desk.read(entry.key)[0] for entry in view]
    return {
        **json.decode(desk.body(step.memo.frame)),
        "model": step.memo.call.model,
        desk.format.field: messages,
    }


def _pieces(desk: Desk, history: list[bytes], span: Span, has_focus: bool) -> list[str]:
    """Segment summaries were made from originals and are paid for. They know nothing of a focus, though."""
    reusable = desk.session.staged if span.whole and not has_focus else {}
    return [
        desk.body(tile.staged.text).decode()
        if tile.staged and tile.staged.summarizer
        else transcript(desk, history[tile.start : tile.stop], _LONGEST_PART)
        for tile in Summaries(history, reusable).tiling(span.start, span.stop)
    ]
