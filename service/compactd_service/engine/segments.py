"""Divides a history into segments, and finds the staged summaries that still match it."""

from collections.abc import Iterator
from typing import NamedTuple

from compactd.fingerprint import hashed
from compactd.jobs import Span
from compactd_service.engine import shares
from compactd_service.engine.branch import Branch
from compactd_service.engine.records import Staged
from compactd_service.formats.parts import Role

_SMALLEST, _LARGEST = 400, 24_000  # o200k_base tokens
_SHORTEST_SUMMARY = 60


class Segment(NamedTuple):
    start: int
    stop: int
    staged: Staged | None = None


def segment_tokens(branch: Branch, ceiling: int) -> float:
    return min(max(ceiling * shares.SEGMENT / branch.desk.model.ratio, _SMALLEST), _LARGEST)


def closed_segments(branch: Branch, start: int, stop: int, size: float) -> Iterator[Segment]:
    """Segments end with a round, and by preference where a person speaks, since the task changes there."""
    tokens, spoken, replying = 0, False, True
    for index in range(start, stop):
        facts = branch.desk.facts(branch.history[index])
        if facts.role is Role.ASSISTANT and not replying:
            if tokens >= (size / 2 if spoken else size):
                yield Segment(start, index)
                start, tokens = index, 0
            spoken = False
        replying = facts.role is Role.ASSISTANT
        tokens += facts.size.text + facts.size.media
        spoken = spoken or facts.typed > 0


def tokens_in(branch: Branch, start: int, stop: int) -> int:
    return sum(branch.desk.facts(key).size.text for key in branch.history[start:stop])


def content_hash(history: list[bytes], start: int, stop: int) -> bytes:
    return hashed(b"".join(history[start:stop]))


def segment_span(branch: Branch, view: bytes, segment: Segment) -> Span:
    budget = max(int(tokens_in(branch, segment.start, segment.stop) * shares.SUMMARY), _SHORTEST_SUMMARY)
    return Span(
        content_hash(branch.history, segment.start, segment.stop), view, segment.start, segment.stop, budget
    )


def whole_span(branch: Branch, view: bytes, start: int, stop: int, room: float, focus: str = "") -> Span:
    key = hashed(b"whole" + content_hash(branch.history, start, stop) + focus.encode())
    budget = max(int(room * shares.WHOLE_SUMMARY / branch.desk.model.ratio), _SHORTEST_SUMMARY)
    return Span(key, view, start, stop, budget, True, branch.desk.write_text(focus) if focus else None)


class Summaries:
    """The staged summaries of one history."""

    def __init__(self, history: list[bytes], staged: dict[bytes, Staged]) -> None:
        self._history = history
        self._by_first: dict[bytes, list[Staged]] = {}
        for summary in reversed(staged.values()):
            self._by_first.setdefault(summary.first, []).append(summary)

    def _starting_at(self, start: int, stop: int, whole: bool) -> list[Staged]:
        """Newest first."""
        return [
            summary
            for summary in self._by_first.get(self._history[start], ())
            if summary.whole == whole
            and start + summary.length <= stop
            and summary.content == content_hash(self._history, start, start + summary.length)
        ]

    def whole(self, start: int, stop: int) -> Segment | None:
        found = self._starting_at(start, stop, True) if start < stop else []
        best = max(found, key=lambda summary: summary.length, default=None)
        return Segment(start, start + best.length, best) if best else None

    def tiling(self, start: int, stop: int) -> list[Segment]:
        """Covers the range with staged segments, and with unstaged ones for the gaps between them."""
        tiles, gap, at = [], start, start
        while at < stop:
            found = self._starting_at(at, stop, False)
            if not found:
                at += 1
                continue
            best = max(found, key=lambda summary: bool(summary.summarizer))
            if gap < at:
                tiles.append(Segment(gap, at))
            tiles.append(Segment(at, at + best.length, best))
            gap = at = at + best.length
        return [*tiles, Segment(gap, stop)] if gap < stop else tiles
