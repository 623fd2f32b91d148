"""Mends results that only say "unchanged since the last read", once that read has left the view.

The harness still has the whole history, so it would give the same answer however often the agent asked.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from compactd_service.engine import shares
from compactd_service.engine.branch import Branch
from compactd_service.engine.handles import part_handle
from compactd_service.engine.shorten import shorten
from compactd_service.engine.slot import Slot
from compactd_service.engine.words import is_reference
from compactd_service.formats.parts import Kind, Part

_LOOK_BACK = 2_000  # messages
_CHARACTERS_PER_TOKEN = 3


class Referent(NamedTuple):
    """The earlier result that a reference means."""

    source: int
    handle: str
    text: str


def restate(branch: Branch, slots: list[Slot], is_shown: Callable[[int], bool], room: float) -> None:
    """Puts each referent in its reference's place, newest first, unless its message `is_shown`."""
    left = int(room * shares.RESTATED / branch.desk.model.ratio * _CHARACTERS_PER_TOKEN)
    for slot in reversed(slots):
        for position, referent in _referents(branch, slot, edited=False):
            if not is_shown(referent.source):
                keep = min(left, branch.policy.max_result_chars)
                slot.set_text(position, shorten(referent.text, keep, f"recall {referent.handle}"))
                left = max(left - len(slot.parts[position].text), 0)
                branch.account.repairs.append(
                    f"restated in message {slot.entry.source} the result of message {referent.source}, "
                    "which it refers to"
                )


def restated_in(branch: Branch, slot: Slot) -> Iterator[str]:
    """The handles of the referents that the slot shows whole."""
    for position, referent in _referents(branch, slot, edited=True):
        if slot.parts[position].text == referent.text:
            yield referent.handle


def _referents(branch: Branch, slot: Slot, edited: bool) -> Iterator[tuple[int, Referent]]:
    """By position, for the results whose originals are references: those that were `edited`, or the rest."""
    if slot.original is None or not branch.desk.facts(slot.original).refers:
        return
    ids = {
        p.call_id for p in branch.desk.parts(slot.original) if p.kind is Kind.RESULT and is_reference(p.text)
    }
    for position, part in list(slot.parts.items()):
        is_wanted = part.kind is Kind.RESULT and part.call_id in ids and is_reference(part.text) != edited
        if is_wanted and (referent := _referent(branch, slot.entry.source, part.call_id)):
            yield position, referent


def _referent(branch: Branch, source: int, call_id: str) -> Referent | None:
    """The last real answer to the very same call."""
    desk, history = branch.desk, branch.history
    earlier = range(source, max(source - _LOOK_BACK, -1), -1)
    caller = next((history[index] for index in earlier if call_id in desk.facts(history[index]).calls), None)
    if caller is None:
        return None
    asked = next(part for part in desk.parts(caller) if part.kind is Kind.CALL and part.call_id == call_id)
    desk.load(history[index] for index in earlier if asked.name in desk.facts(history[index]).tools)
    answered_in: dict[str, int] = {}
    for index in earlier:
        facts = desk.facts(history[index])
        answered_in.update(dict.fromkeys(facts.results, index))
        for call in desk.parts(history[index]) if asked.name in facts.tools else ():
            is_same = call.kind is Kind.CALL and (call.name, call.input) == (asked.name, asked.input)
            if (
                is_same
                and call.call_id in answered_in
                and (found := _answer(branch, answered_in[call.call_id], call))
            ):
                return found
    return None


def _answer(branch: Branch, index: int, call: Part) -> Referent | None:
    key = branch.history[index]
    parts = branch.desk.parts(key)
    for position, part in enumerate(parts):
        is_real = part.text and not (part.failed or is_reference(part.text))
        if part.kind is Kind.RESULT and part.call_id == call.call_id and is_real:
            return Referent(index, part_handle(key, position, len(parts)), part.text)
    return None
