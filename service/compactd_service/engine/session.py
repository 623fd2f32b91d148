"""A session in memory: its log, folded. Steps form a tree, and each path through it is a branch."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from compactd.fingerprint import hashed
from compactd.policy import Policy
from compactd_service.engine.records import (
    Abandoned,
    AnyRecord,
    Entry,
    Facts,
    Pinned,
    Queued,
    Received,
    Spent,
    Staged,
    Step,
    Unpinned,
)

NO_STEP = -1
_STATES_KEPT = 3


class State(Struct, frozen=True):
    """The history and the view after one step.

    So that an append takes no longer in a long session, the next step may take these lists and add to their
    ends. Ask the session again for a state, rather than hold it while a command runs.
    """

    history: list[bytes] = []
    chain: list[bytes] = []
    view: list[Entry] = []
    view_chain: list[bytes] = []


def chained(before: Sequence[bytes], keys: Iterable[bytes]) -> list[bytes]:
    """Continues a rolling hash, in which each link stands for everything up to it."""
    link = before[-1] if before else b""
    return [link := hashed(link + key) for key in keys]


class Session:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.facts: dict[bytes, Facts] = {}
        self.received: dict[bytes, Facts] = {}
        """Of the stored messages that no step holds yet."""
        self.policy = Policy()
        self.pins: dict[bytes, int] = {}
        """Numbered from 1, in the order that they were made."""
        self.pins_made = 0
        self.unpinned_at: dict[bytes, float] = {}
        self.call_ids: set[str] = set()
        self.queued: dict[bytes, Queued] = {}
        self.abandoned: set[bytes] = set()
        self.staged: dict[bytes, Staged] = {}
        self.usd = 0.0
        # Each of these finds a step.
        self.by_hash: dict[bytes, int] = {}
        self.by_request: dict[str, int] = {}
        self.by_history: dict[bytes, int] = {}
        """The last step whose history ends at this link, or else the first that passed it."""
        self.by_history_and_prefix: dict[bytes, int] = {}
        self.by_view: dict[bytes, int] = {}
        self._states: dict[int, State] = {}

    def apply(self, records: Iterable[AnyRecord], state: State | None = None) -> None:
        """`state`, if given, is that of the last step in `records`, and saves working it out."""
        for record in records:
            match record:
                case Step():
                    self._add_step(record)
                case Received():
                    self.received.update(record.facts)
                case Queued():
                    self.queued[record.span.key] = record
                case Staged():
                    self.staged.pop(record.key, None)  # the newest goes last
                    self.staged[record.key] = record
                    self.queued.pop(record.key, None)
                case Abandoned():
                    self.abandoned.add(record.key)
                    self.queued.pop(record.key, None)
                case Spent():
                    self.usd += record.usd
                case Pinned():
                    self.pins, self.pins_made = self.pins_with(record.keys), self.pins_made + len(record.keys)
                case Unpinned():
                    self.unpinned_at.update(dict.fromkeys(record.keys, record.at))
                    self.pins = {key: number for key, number in self.pins.items() if key not in record.keys}
        if state is not None:
            self._keep(len(self.steps) - 1, state)

    def pins_with(self, keys: Iterable[bytes]) -> dict[bytes, int]:
        return self.pins | {key: number for number, key in enumerate(keys, self.pins_made + 1)}

    def _add_step(self, step: Step) -> None:
        index = len(self.steps)
        self.steps.append(step)
        self.facts.update(step.facts)
        self.policy = step.policy or self.policy
        for key, facts in step.facts.items():
            self.received.pop(key, None)
            self.call_ids.update(facts.calls)
        for link in step.chain:
            self.by_history.setdefault(link, index)
        self.by_history[step.end] = self.by_history_and_prefix[step.end + step.memo.prefix] = index
        self.by_hash[step.hash] = self.by_request[step.request] = index
        if step.view_end != step.end:
            self.by_view[step.view_end] = index

    def state(self, index: int) -> State:
        if index == NO_STEP:
            return State()
        path, at = [], index
        while at != NO_STEP and at not in self._states:
            path.append(self.steps[at])
            at = path[-1].parent
        state = State() if at == NO_STEP else self._kept(at)
        if not path:
            return state
        if any(
            step.keep < self._length(step.parent) or step.view_keep < self._view_length(step.parent)
            for step in path
        ):
            state = _cut(state, len(state.history), len(state.view))
        for step in reversed(path):
            state.history[step.keep :] = step.added
            state.chain[step.keep :] = step.chain
            state.view[step.view_keep :] = step.entries
            del state.view_chain[step.view_keep :]
        unlinked = state.view[len(state.view_chain) :]
        state.view_chain.extend(chained(state.view_chain, (entry.key for entry in unlinked)))
        return self._keep(index, state)

    def _length(self, index: int) -> int:
        return 0 if index == NO_STEP else self.steps[index].length

    def _view_length(self, index: int) -> int:
        return 0 if index == NO_STEP else self.steps[index].view_length

    def _kept(self, index: int) -> State:
        state, step = self._states[index], self.steps[index]
        if len(state.history) > step.length or max(len(state.view), len(state.view_chain)) > step.view_length:
            state = self._states[index] = _cut(state, step.length, step.view_length)
        return state

    def _keep(self, index: int, state: State) -> State:
        self._states[index] = state
        if len(self._states) > _STATES_KEPT:
            del self._states[next(iter(self._states))]
        return state


def _cut(state: State, length: int, view_length: int) -> State:
    history, chain = state.history[:length], state.chain[:length]
    return State(history, chain, state.view[:view_length], state.view_chain[:view_length])
