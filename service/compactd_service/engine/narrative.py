"""Chooses the summaries that tell of the collapsed messages. The newest segments each get their own.

Level 4 is here too: what is older than those is told by one whole summary, once one is staged.
"""

from typing import NamedTuple

from compactd_service import tokens
from compactd_service.engine import shares
from compactd_service.engine.digest import digest
from compactd_service.engine.draft import Draft
from compactd_service.engine.reading import events_in
from compactd_service.engine.segments import Segment, closed_segments, segment_tokens, tokens_in

_SHORTEST_DIGEST, _LONGEST_DIGEST = 40, 1_000  # tokens


class Told(NamedTuple):
    start: int
    stop: int
    text: str


class Narrative(NamedTuple):
    folded: int
    """Before this message, segments have no summary of their own."""
    whole: Told | None
    segments: list[Told]
    settled: bool
    """The next rewrite is likely to leave all this as it is."""


def digest_budget(segment_tokens: int) -> int:
    return min(max(int(segment_tokens * shares.DIGEST), _SHORTEST_DIGEST), _LONGEST_DIGEST)


def share_of(segment: Segment) -> float:
    return shares.SUMMARIES if segment.staged and segment.staged.summarizer else shares.DIGESTS


def narrate(draft: Draft) -> Narrative:
    opening, room = draft.rounds.opening, draft.room / draft.desk.model.ratio
    told: list[Told] = []
    folded, used = draft.collapsed, 0.0
    for segment in reversed(_segments(draft, max(opening, draft.folded))):
        text, count = _text(draft, segment)
        used += count / share_of(segment)
        if used > room and (told or count > room * shares.SUMMARIES):
            break
        told.append(Told(segment.start, segment.stop, text))
        folded = segment.start
    told.reverse()
    whole = draft.summaries.whole(opening, draft.collapsed) if folded > opening else None
    if whole is None or (whole.staged and whole.staged.tokens > room * shares.SUMMARIES):
        return Narrative(folded, None, told, used < room / 2)
    if told and whole.stop > folded:
        told = [segment for segment in told if segment.stop > whole.stop]
        folded = min([whole.stop, *(segment.start for segment in told[:1])])
    return Narrative(folded, Told(whole.start, whole.stop, _text(draft, whole)[0]), told, used < room / 2)


def _segments(draft: Draft, start: int) -> list[Segment]:
    size = segment_tokens(draft.branch, draft.budget.ceiling)
    segments = []
    for tile in draft.summaries.tiling(start, draft.collapsed):
        if tile.staged:
            segments.append(tile)
        else:
            closed = list(closed_segments(draft.branch, tile.start, tile.stop, size))
            segments += [*closed, Segment(closed[-1].stop if closed else tile.start, tile.stop)]
    return segments


def _text(draft: Draft, segment: Segment) -> tuple[str, int]:
    if segment.staged:
        return draft.desk.body(segment.staged.text).decode(), segment.staged.tokens
    events = events_in(draft.desk, draft.branch.history, segment.start, segment.stop)
    text = digest(events, digest_budget(tokens_in(draft.branch, segment.start, segment.stop)))
    return text, tokens.count(text)
