"""Shares a budget among the lists, the excerpts and the index of names."""

from collections.abc import Container, Iterator, Sequence
from math import exp

from ...tokens import estimate
from ..events import Event, Exchange, Said
from . import facts
from .calls import plan_in, read
from .effects import Effect, Shown
from .excerpts import Excerpts
from .files import Files
from .index import Sighting, name_index
from .names import Names
from .passages import documents
from .ranking import Ranking

LISTS_SHARE = 0.04
NAMES_SHARE = 0.07
LOWEST_SCORE = -2.6
"""A passage that scores less is not worth what it costs to send with every call."""
_LABELS_SHARE = 0.05
_FEWEST_TOKENS = 400
_LONGEST_INDEXED = 30_000
_MOST_INDEXED = 4_000_000
INPUT_WEIGHT = 4.0
AGE = 10
SIZE = 0.5


class WorkingSet:
    """What is worth keeping of `events`, given that rounds from `recent_from` on stay in the view."""

    def __init__(self, events: Sequence[Event], recent_from: int) -> None:
        found = (read(event) if isinstance(event, Exchange) else plan_in(event) for event in events)
        self._calls = calls = [call for call in found if call]
        self._said = [event for event in events if isinstance(event, Said)]
        self._old_calls = sum(call.exchange.round < recent_from for call in calls)
        self._files = Files(calls)
        self._names = Names()
        self._called = [self._names.within(call.wording()) for call in calls]
        self._documents = documents(calls, self._files, self._names)
        Ranking(calls, self._said, self._files, self._names, self._called).score(self._documents)
        passages = [(document, passage) for document in self._documents for passage in document.passages]
        passages.sort(key=lambda pair: -pair[1].score)
        self._ranked = [pair for pair in passages if pair[1].score >= LOWEST_SCORE]
        self._usefulness = {calls[passage.source].handle: exp(passage.score) for _, passage in passages[::-1]}

    def wanted(self, budget: int) -> int:
        """The tokens worth spending, at most `budget`, if all older rounds left the view."""
        if not self._old_calls:
            return 0
        excerpts = sum(passage.tokens for _, passage in self._ranked if passage.source < self._old_calls)
        old = sum(
            call.exchange.input_tokens + call.exchange.output_tokens
            for call in self._calls[: self._old_calls]
        )
        rest = max(min(budget, old) * (LISTS_SHARE + NAMES_SHARE), _FEWEST_TOKENS)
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
        lists = facts.lists(self._calls, self._files, in_view, max(room * LISTS_SHARE, min(room / 2, 300)))
        room -= estimate(lists)
        excerpts = Excerpts(hidden)
        excerpts.choose(self._ranked, room - budget * NAMES_SHARE)
        visible = self._names.within(lists).union(
            self._names.within(" ".join(document.title for document in excerpts.chosen)),
            *(passage.names for passages in excerpts.chosen.values() for passage in passages),
            *(self._names.within(said.text[:2_000]) for said in self._said if said.handle in in_view),
        )
        sightings = list(self._sightings(in_view, visible))
        index = name_index(sightings[::-1], visible, room - excerpts.tokens)
        parts = [part for part in (lists, excerpts.write(self._documents), index) if part]
        return "\n\n".join([root, *parts]).lstrip("\n") if parts else ""

    def _sightings(self, in_view: Container[str], visible: set[bytes]) -> Iterator[Sighting]:
        """Where names were seen, latest first. Those that are still in the view are added to `visible`."""
        carried: dict[int, set[bytes]] = {}
        for document in self._documents:
            for passage in document.passages:
                carried.setdefault(passage.source, set()).update(passage.names)
        room = _MOST_INDEXED
        for age, call in enumerate(reversed(self._calls)):
            number, exchange = len(self._calls) - 1 - age, call.exchange
            inputs, outputs = self._called[number], set()
            if call.is_mostly_input:
                inputs = inputs.union(carried.get(number, ()))
            if number in carried and not call.is_mostly_input:
                outputs = carried[number]
            elif room > 0 and not self._is_known(call.effects):
                outputs = self._names.within(call.body[:_LONGEST_INDEXED])
                room -= min(len(call.body), _LONGEST_INDEXED)
            place = (
                self._files.resolved(call.files[0])
                if call.effects and len(call.files) == 1
                else call.title(50)
            )
            for handle, names, weight in (
                (exchange.output_handle, outputs, 1.0),
                (exchange.input_handle, inputs, INPUT_WEIGHT),
            ):
                if handle in in_view:
                    visible |= names
                elif names:
                    yield Sighting(place, handle, names, weight / ((age + AGE) * (len(names) + 10) ** SIZE))

    def _is_known(self, effects: list[Effect]) -> bool:
        """Whether a later look at the same file has taken the place of what was shown."""
        return any(
            isinstance(effect, Shown) and self._files.by_path[self._files.resolved(effect.path)].text.runs
            for effect in effects
        )
