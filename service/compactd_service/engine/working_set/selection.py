"""Shares a budget among the lists, the excerpts and the index of names."""

from collections.abc import Container, Sequence
from math import exp

from ...tokens import estimate
from ..events import Event, Said
from ..words import PASTE_CHARACTERS
from . import facts, sightings
from .calls import calls_in
from .excerpts import Excerpts
from .files import Files
from .index import name_index
from .names import Names
from .passages import documents
from .ranking import Ranking

_MOST_EVENTS = 2_000
"""One command can touch every file, so this bounds the time taken."""
_LISTS_SHARE = 0.04
_NAMES_SHARE = 0.07
_LABELS_SHARE = 0.05
_FEWEST_FOR_LISTS = 300  # tokens
_LOWEST_SCORE = -3.8
"""A passage that scores less is not worth what it costs to send with every call."""


class WorkingSet:
    """What is worth keeping of `events`, given that rounds from `recent_from` on stay in the view."""

    def __init__(self, events: Sequence[Event], recent_from: int) -> None:
        events = events[-_MOST_EVENTS:]
        self._calls = calls = calls_in(events)
        self._said = [event for event in events if isinstance(event, Said)]
        self._last_round = events[-1].round if events else 0
        self._old_calls = sum(call.exchange.round < recent_from for call in calls)
        self._names = Names()
        for call in calls:
            call.names = self._names.within(call.wording())
        self._files = Files(calls)
        self._documents = documents(calls, self._files, self._names)
        Ranking(calls, self._said, self._files, self._names).score(self._documents)
        passages = [(document, passage) for document in self._documents for passage in document.passages]
        passages.sort(key=lambda pair: -pair[1].score)
        self._ranked = [pair for pair in passages if pair[1].score >= _LOWEST_SCORE]
        self._usefulness = {calls[passage.source].handle: exp(passage.score) for _, passage in passages[::-1]}

    def wanted(self, budget: int) -> int:
        """The tokens worth spending, at most `budget`, if all older rounds left the view."""
        if not self._old_calls:
            return 0
        excerpts = sum(passage.tokens for _, passage in self._ranked if passage.source < self._old_calls)
        old = sum(call.tokens for call in self._calls[: self._old_calls])
        rest = min(budget, old) * (_LISTS_SHARE + _NAMES_SHARE) + _FEWEST_FOR_LISTS
        return max(min(budget, round(excerpts * (1 + _LABELS_SHARE) + rest)), 0)

    def usefulness(self, handle: str) -> float:
        """Higher for an input or a result that is more likely to be needed; zero if it is out of date."""
        return self._usefulness.get(handle, 0.0)

    def render(self, budget: int, in_view: Container[str]) -> str:
        """About `budget` tokens at most, which repeat nothing whose handle is `in_view`."""
        hidden = {number for number, call in enumerate(self._calls) if call.handle not in in_view}
        if not hidden:
            return ""
        root = f"Relative paths start at {self._files.root}" if self._files.root else ""
        room = budget - estimate(root) - 4
        for_lists = max(room * _LISTS_SHARE, min(room / 2, _FEWEST_FOR_LISTS))
        lists = facts.lists(self._calls, self._files, in_view, for_lists)
        room -= estimate(lists)
        excerpts = Excerpts(hidden)
        excerpts.choose(self._ranked, room - budget * _NAMES_SHARE)
        visible = self._names.within(" ".join([lists, *(document.title for document in excerpts.chosen)]))
        visible.update(*(passage.names for passages in excerpts.chosen.values() for passage in passages))
        index = self._index(in_view, visible, room - excerpts.tokens)
        parts = [part for part in (lists, excerpts.write(self._documents), index) if part]
        return "\n\n".join([root, *parts]).lstrip("\n") if parts else ""

    def _index(self, in_view: Container[str], visible: set[bytes], room: float) -> str:
        # What a person typed stays in the view, though not under its own handle.
        typed = {said.handle for said in self._said if said.by_person and len(said.text) <= PASTE_CHARACTERS}
        hidden = []
        for sighting in (
            *sightings.in_calls(self._calls, self._documents, self._files, self._names),
            *sightings.in_talk(self._said, self._last_round, self._names),
        ):
            if sighting.handle in in_view or sighting.handle in typed:
                visible |= sighting.names
            elif sighting.names:
                hidden.append(sighting)
        return name_index(hidden[::-1], visible, room)
