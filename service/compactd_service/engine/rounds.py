"""Where a history's rounds begin, and which of them no level may take."""

from bisect import bisect_right
from functools import cached_property

from compactd_service.engine.branch import Branch
from compactd_service.engine.records import Facts
from compactd_service.formats.parts import Role


class Rounds:
    """Round 0 is the opening: whatever comes before the first reply. It may be empty."""

    def __init__(self, branch: Branch) -> None:
        self._branch = branch
        self.facts = [branch.desk.facts(key) for key in branch.history]
        self.starts = [0]
        replying = False
        for index, facts in enumerate(self.facts):
            if facts.role is Role.ASSISTANT and not replying:
                self.starts.append(index)
            replying = facts.role is Role.ASSISTANT
        self.opening = self.starts[1] if len(self.starts) > 1 else len(self.facts)
        self.newest_typed = next((i for i in reversed(range(len(self.facts))) if self.facts[i].typed), -1)

    def of(self, index: int) -> int:
        return bisect_right(self.starts, index) - 1

    def start_of(self, index: int) -> int:
        return self.starts[self.of(index)]

    def gap_before(self, index: int) -> int:
        """The nearest place for a note. None may part a call that the provider runs from its result."""
        return self._waiting_since.get(index, index)

    @cached_property
    def _waiting_since(self) -> dict[int, int]:
        since: dict[int, int] = {}
        waiting: set[str] = set()
        first = 0
        for index, facts in enumerate(self.facts):
            if waiting:
                since[index] = first
            elif facts.opens:
                first = self.start_of(index)
            else:
                continue
            if facts.role is Role.ASSISTANT:
                waiting = waiting.difference(facts.links).union(_left_open(facts))
            elif facts.typed:
                waiting.clear()
        return since

    def messages(self, round: int) -> range:
        return range(
            self.starts[round], self.starts[round + 1] if round + 1 < len(self.starts) else len(self.facts)
        )

    @cached_property
    def pinned(self) -> set[int]:
        """Indexes of the messages that stay verbatim: pins, and the calls and results of protected tools."""
        pins, protected = self._branch.desk.pins, set(self._branch.policy.protected_tools)
        pinned = {index for index, key in enumerate(self._branch.history) if key in pins} if pins else set()
        calls: set[str] = set()
        for index, facts in enumerate(self.facts if protected else ()):
            if protected.intersection(facts.tools):
                calls.update(facts.calls)
                pinned.add(index)
            elif calls.intersection(facts.results):
                pinned.add(index)
                calls -= set(facts.results) - set(facts.opens)
        return pinned

    def kept_before(self, cut: int) -> set[int]:
        """The rounds before message `cut` that have to stay in the view, whole."""
        kept, groups = self._ties
        first = self.of(cut)
        while tied := [g for g in groups if not g <= kept and (max(g) >= first or not kept.isdisjoint(g))]:
            kept = kept.union(*tied)
        return {round for round in kept if 0 < round < first}

    @cached_property
    def _ties(self) -> tuple[set[int], list[set[int]]]:
        """The rounds that stay wherever the cut is, and the groups that stay or leave together."""
        kept: set[int] = set()
        linked: dict[str, set[int]] = {}
        still_open: dict[str, int] = {}
        for index, facts in enumerate(self.facts):
            # A pin that is neither a reply nor a result can stay without the rest of its round.
            if facts.essential or (index in self.pinned and (facts.results or facts.role is Role.ASSISTANT)):
                kept.add(self.of(index))
            if not (facts.opens or facts.links or still_open):
                continue
            for id in (*facts.opens, *facts.links, *(id for id in facts.results if id in still_open)):
                linked.setdefault(id, set()).add(self.of(index))
                still_open.pop(id, None)
            still_open.update(dict.fromkeys(_left_open(facts), index))
        kept.update(self.of(index) for index in still_open.values())
        return kept, [group for group in linked.values() if len(group) > 1]


def _left_open(facts: Facts) -> list[str]:
    """A call that the provider runs is usually answered in the same message, which then links it twice."""
    return [id for id in facts.opens if facts.links.count(id) < 2]
