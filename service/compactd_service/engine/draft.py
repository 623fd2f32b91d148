"""A view in the middle of a rewrite. Its sums are in weight, which `scale` turns into tokens."""

from collections.abc import Iterator
from functools import cached_property
from operator import attrgetter

from compactd.report import Level, Removal
from compactd_service import tokens
from compactd_service.engine import shares
from compactd_service.engine.branch import Account, Branch
from compactd_service.engine.budget import Budget
from compactd_service.engine.events import Event, Said
from compactd_service.engine.reading import events_in
from compactd_service.engine.records import NOTE, Entry
from compactd_service.engine.rounds import Rounds
from compactd_service.engine.segments import Summaries
from compactd_service.engine.slot import Slot
from compactd_service.engine.working_set import WorkingSet
from compactd_service.formats.parts import Kind, Part, Role


class Draft:
    """`head` is what stands for the messages before `collapsed`; `body` holds the rounds from there on."""

    def __init__(self, branch: Branch, budget: Budget, focus: str = "") -> None:
        self.branch, self.desk, self.budget, self._focus = branch, branch.desk, budget, focus
        self.account = Account()
        self.rounds = Rounds(branch)
        self.scale = branch.scale()
        self.frame = self.desk.weigh(branch.frame)
        self.collapsed, self.folded = max(branch.memo.collapsed, self.rounds.opening), branch.memo.folded
        self.mark = branch.memo.mark
        slots = [Slot.of(self.desk, entry, branch.history) for entry in branch.view]
        split = self._start_of(slots, self.collapsed)
        self.head, self.body = slots[:split], slots[split:]
        self.counts: dict[str, int] = {}
        self.digests: dict[tuple[int, int, int], str] = {}
        """These two spare each new head the work done for the last."""
        self.aim_at(budget.target / self.scale)
        self.typed_room = self.room * shares.TYPED  # it is promised, so a lower aim leaves it alone

    def aim_at(self, goal: float) -> None:
        self.goal, self.room = goal, max(goal - self.frame, 1.0)
        self.opening_room, self.narrative_room = self.room * shares.OPENING, self.room
        self.recent = self._recent()
        """The index in the history of the first recent round."""

    def _recent(self) -> int:
        recent, weight, rounds = max(self.rounds.starts[-1], self.collapsed), 0.0, 0
        starts = set(self.rounds.starts[1:])
        for slot in reversed(self.body):
            weight += slot.weight
            if slot.facts.role is Role.ASSISTANT and slot.entry.source in starts:
                share = shares.RECENT_AT_MOST if rounds < shares.RECENT_ROUNDS else shares.RECENT
                if rounds and weight > share * self.room:
                    break
                recent, rounds = slot.entry.source, rounds + 1
        return recent

    @property
    def slots(self) -> list[Slot]:
        return self.head + self.body

    def weight(self) -> float:
        slots = self.slots
        shown: float = sum(map(attrgetter("weight"), slots))
        hidden: float = sum(map(attrgetter("hidden"), slots))
        return self.frame + shown + hidden / self.scale

    def count(self, text: str) -> int:
        if text not in self.counts:
            self.counts[text] = tokens.count(text)
        return self.counts[text]

    def excess_media(self, share: float) -> tuple[float, float]:
        """Bytes and images above this share of their budgets."""
        slots = self.slots
        held = self.branch.frame.bytes + sum(slot.bytes for slot in slots)
        return held - self.budget.bytes * share, sum(
            slot.images for slot in slots
        ) - self.budget.images * share

    def position(self, index: int) -> int:
        """Where in `body` the round that starts at this message begins."""
        return self._start_of(self.body, index)

    def _start_of(self, slots: list[Slot], index: int) -> int:
        """A round's reply may have been left out. An added answer has the source of the next reply."""
        facts = self.rounds.facts
        for position, slot in enumerate(slots):
            source = slot.entry.source
            if source >= index and not slot.facts.results and slot.facts.role is facts[source].role:
                return position
        return len(slots)

    def may_edit(self, slot: Slot) -> bool:
        source = slot.entry.source
        return source != NOTE and slot.facts.role is not Role.SYSTEM and source not in self.rounds.pinned

    def old_slots(self) -> list[Slot]:
        return [slot for slot in self.body[: self.position(self.recent)] if self.may_edit(slot)]

    def calls_and_results(self) -> Iterator[tuple[Part, Slot, int]]:
        """Each result in `body`, after the call that it answers."""
        calls: dict[str, Part] = {}
        for slot in self.body:
            if slot.facts.calls or slot.facts.results:
                for position, part in slot.parts.items():
                    if part.kind is Kind.CALL:
                        calls[part.call_id] = part
                    elif part.kind is Kind.RESULT and part.call_id in calls:
                        yield calls[part.call_id], slot, position

    def set(self, slot: Slot, position: int, part: Part | None, level: Level, what: str, why: str) -> float:
        handle = slot.handle(position)
        freed = slot.set(position, part)
        self.account.freed(level, freed)
        self.account.removed.append(Removal(level, what, why, handle, round(freed)))
        return freed

    def drop_thinking(self, slot: Slot, level: Level, why: str) -> None:
        hidden = slot.hidden
        if freed := slot.drop_thinking():
            freed += hidden / self.scale
            self.account.freed(level, freed)
            handle = slot.handle(0).partition(".")[0]
            self.account.removed.append(Removal(level, "thinking", why, handle, round(freed)))

    @cached_property
    def look_back(self) -> int:
        """The oldest message that a rewrite reads, which bounds its time on any history."""
        left = shares.LOOK_BACK * self.budget.ceiling / self.desk.model.ratio
        for round in reversed(range(len(self.rounds.starts))):
            left -= sum(self.rounds.facts[index].size.text for index in self.rounds.messages(round))
            if left < 0 and self.rounds.starts[round] < self.recent:
                return self.rounds.starts[round]
        return 0

    @cached_property
    def summaries(self) -> Summaries:
        return Summaries(self.branch.history, self.desk.session.staged)

    @cached_property
    def working_set(self) -> WorkingSet:
        history, first = self.branch.history, self.rounds.of(self.look_back) if self.look_back else 0
        events: list[Event] = events_in(self.desk, history, self.look_back, len(history), first)
        if self._focus:
            events.append(Said(len(self.rounds.starts) - 1, True, self._focus, ""))
        return WorkingSet(events, self.rounds.of(self.recent))

    def entries(self) -> list[Entry]:
        return [slot.finished() for slot in self.slots]
