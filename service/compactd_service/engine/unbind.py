"""Removes the thinking and the citations that a change earlier in the view has made invalid."""

from collections.abc import Iterable

from msgspec.structs import replace

from compactd_service.engine.branch import common_prefix
from compactd_service.engine.draft import Draft
from compactd_service.engine.slot import Slot
from compactd_service.formats.parts import Role


def unbind(draft: Draft, all_thinking: bool = False) -> None:
    old, slots = draft.branch.view, draft.slots
    sources = sum(slot.citable for slot in slots)
    if sources != sum(draft.desk.facts(entry.key).citable for entry in old):
        drop_citations(slots)
    elif sources != sum(facts.citable for facts in draft.rounds.facts):
        sent = set(old)  # an original that comes back may cite what left before it
        drop_citations(slot for slot in slots if slot.entry not in sent)
    if all_thinking or draft.desk.model.prefix_bound:
        same = 0 if all_thinking else common_prefix(old, [None if s.edited else s.entry for s in slots])
        for slot in slots[same:]:
            draft.drop_thinking(slot, "thinking", "its prefix changed")


def drop_citations(slots: Iterable[Slot]) -> None:
    for slot in slots:
        for position, part in list(slot.parts.items()) if slot.facts.role is Role.ASSISTANT else ():
            if part.cites:
                slot.set(position, replace(part, cites=False))
