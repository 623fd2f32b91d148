"""Brings originals back into a view, for pins and for the other rounds that have to stay whole."""

from compactd_service.engine.branch import Account
from compactd_service.engine.draft import Draft
from compactd_service.engine.pairing import Pairing
from compactd_service.engine.records import Entry
from compactd_service.engine.slot import Slot
from compactd_service.engine.truncate import truncate


def readmitted(draft: Draft, indexes: list[int], around: list[Slot]) -> list[Slot]:
    """Whole rounds, as they were first sent, but for thinking that is bound to another prefix."""
    if not indexes:
        return []
    desk, history = draft.desk, draft.branch.history
    desk.load(history[index] for index in indexes)
    entries = _admitted(draft, [Entry(index, history[index]) for index in indexes], around)
    slots = [
        Slot.of(desk, e, history) for e in truncate(draft.branch, entries, draft.budget.target, Account())
    ]
    for slot in slots if desk.model.prefix_bound else ():
        slot.drop_thinking()
    return slots


def mended(draft: Draft, slot: Slot) -> list[Slot]:
    """One message as the provider accepts it, unless it is empty."""
    return [
        Slot.of(draft.desk, entry, draft.branch.history) for entry in _admitted(draft, [slot.finished()], [])
    ]


def _admitted(draft: Draft, entries: list[Entry], around: list[Slot]) -> list[Entry]:
    pairing = Pairing(draft.desk, (), [], around=[slot.entry for slot in around] or draft.branch.view[:1])
    return pairing.admit(entries, entries[-1].source)


def restore_pins(draft: Draft) -> None:
    """In the body. A new head restores its own."""
    rounds = draft.rounds
    edited = (
        s.entry.source for s in draft.body if s.entry.source in rounds.pinned and s.entry.key != s.original
    )
    for round in {rounds.of(index) for index in edited}:
        indexes = rounds.messages(round)
        before, after = (
            draft.body[: draft.position(indexes.start)],
            draft.body[draft.position(indexes.stop) :],
        )
        draft.body = before + readmitted(draft, list(indexes), draft.head + before + after) + after
