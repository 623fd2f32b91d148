"""Chooses the summaries that tell of the collapsed messages. The newest segments each get their own.

Level 4 is here too: what is older than those is told by one whole summary, or until then by one digest.
"""

from typing import NamedTuple

from compactd_service.engine import shares
from compactd_service.engine.digest import digest
from compactd_service.engine.draft import Draft
from compactd_service.engine.reading import events_in
from compactd_service.engine.segments import Segment, closed_segments, segment_tokens, tokens_in

_SHORTEST_DIGEST, _LONGEST_DIGEST = 40, 1_000  # tokens
_WORTH_A_TAG = 160  # tokens; shorter digests are joined, since a summary's tag and handle take about 30
_LEAST_FOR_THE_REST = 0.25  # of what all digests may take


class Told(NamedTuple):
    start: int
    stop: int
    text: str


class Narrative(NamedTuple):
    told: list[Told]
    folded: int
    """Before this message, segments have no summary of their own."""
    whole_until: int
    """Where the whole summary ends, if there is one."""
    settled: int
    """The next rewrite is likely to leave the summaries before this message as they are."""


def digest_budget(segment_tokens: int) -> int:
    return min(max(int(segment_tokens * shares.DIGEST), _SHORTEST_DIGEST), _LONGEST_DIGEST)


def share_of(segment: Segment) -> float:
    return shares.SUMMARIES if _by_model(segment) else shares.DIGESTS


def narrate(draft: Draft) -> Narrative:
    opening, room = draft.rounds.opening, draft.narrative_room / draft.desk.model.ratio
    told: list[Told] = []
    folded, used = draft.collapsed, 0.0
    segments = _segments(draft, max(opening, draft.folded))
    for segment in reversed(segments):
        text = _text(draft, segment)
        count = draft.count(text)
        if used + count / share_of(segment) > room and (told or count > room * shares.SUMMARIES):
            break
        told.append(Told(segment.start, segment.stop, text))
        folded, used = segment.start, used + count / share_of(segment)
    told.reverse()
    settled = 0
    if told and used < room / 2:  # a last digest is made anew, with what is collapsed next
        settled = draft.collapsed if _by_model(segments[-1]) else told[-1].start
    older, whole_until = [], 0
    whole = draft.summaries.whole(opening, draft.collapsed)
    first_digest = next((segment.start for segment in segments if not _by_model(segment)), draft.collapsed)
    says_more = whole and (folded > opening or first_digest < whole.stop)
    if whole and says_more and whole.staged and whole.staged.tokens <= room * shares.SUMMARIES:
        told = [segment for segment in told if segment.stop > whole.stop]
        folded = min(max(folded, whole.stop), told[0].start if told else draft.collapsed)
        older, whole_until = [Told(opening, whole.stop, _text(draft, whole))], whole.stop
    if (start := max(opening, whole_until)) < folded:
        budget = max(room - used, room * _LEAST_FOR_THE_REST) * shares.DIGESTS
        older.append(Told(start, folded, _the_rest(draft, start, folded, int(budget))))
    return Narrative(older + told, folded, whole_until, settled)


def _by_model(segment: Segment) -> bool:
    return bool(segment.staged and segment.staged.summarizer)


def _segments(draft: Draft, start: int) -> list[Segment]:
    branch = draft.branch
    size = segment_tokens(branch, draft.budget.ceiling)
    tiles = []
    for tile in draft.summaries.tiling(start, draft.collapsed):
        closed = [] if tile.staged else list(closed_segments(branch, tile.start, tile.stop, size))
        tiles += [*closed, Segment(closed[-1].stop, tile.stop)] if closed else [tile]
    segments: list[Segment] = []
    for tile in tiles:
        last = segments[-1] if segments else None
        joinable = last and not (_by_model(last) or _by_model(tile))
        if last and joinable and digest_budget(tokens_in(branch, last.start, last.stop)) < _WORTH_A_TAG:
            segments[-1] = Segment(last.start, tile.stop)
        else:
            segments.append(tile)
    return segments


def _text(draft: Draft, segment: Segment) -> str:
    if segment.staged:
        return draft.desk.body(segment.staged.text).decode()
    budget = digest_budget(tokens_in(draft.branch, segment.start, segment.stop))
    return _digest(draft, segment.start, segment.stop, budget)


def _the_rest(draft: Draft, start: int, stop: int, budget: int) -> str:
    if not draft.narrative_room:
        return "Older work, left out for room."
    budget = max(min(budget, digest_budget(tokens_in(draft.branch, start, stop))), _SHORTEST_DIGEST)
    first = max(start, min(draft.look_back, draft.rounds.start_of(stop - 1)))
    text = _digest(draft, first, stop, budget)
    return text if first == start else f"Of messages {first + 1}-{stop} alone:\n{text}"


def _digest(draft: Draft, start: int, stop: int, budget: int) -> str:
    key = start, stop, budget
    if key not in draft.digests:
        draft.digests[key] = digest(events_in(draft.desk, draft.branch.history, start, stop), budget)
    return draft.digests[key]
