"""The last resort, when the recent rounds themselves are too big: everything but the promises gives way."""

from compactd.errors import ContextOverflow
from compactd_service.engine.collapse import collapse
from compactd_service.engine.draft import Draft
from compactd_service.engine.head import Head
from compactd_service.engine.microcompact import clear, shed_media
from compactd_service.engine.records import NOTE
from compactd_service.engine.slot import Slot
from compactd_service.engine.truncate import results_in, share_out
from compactd_service.formats.parts import Kind, Role

_HEADROOM = 0.9  # of the ceiling, since a rewritten view's size is a guess
_WHY = "too big for the ceiling"


def squeeze(draft: Draft) -> None:
    ceiling = draft.budget.ceiling / draft.scale
    most = ceiling * _HEADROOM
    if draft.weight() <= most and max(draft.excess_media(1)) <= 0:
        return
    draft.desk.load(slot.entry.key for slot in draft.body)
    draft.recent, draft.account.carried = max(draft.rounds.starts[-1], draft.collapsed), 0
    if draft.recent > draft.collapsed:
        collapse(draft, draft.recent, "collapse", "the last round needs the room")
    Head(draft, opening_share=0).write()
    editable = [slot for slot in draft.body if draft.may_edit(slot)]
    shed_media(draft, editable, 0.9)
    if draft.weight() > most:
        results = list(results_in(editable))
        held = sum(slot.tokens(position) for slot, position in results)
        room = held - (draft.weight() - (draft.goal + most) / 2) / draft.desk.model.ratio
        share_out(results, max(room, held / 10), draft.account, "truncate", _WHY)
    if draft.weight() > most:
        draft.folded = draft.collapsed
        Head(draft, opening_share=0).write()
    for kind, limit in ((Kind.CALL, most), (Kind.RESULT, ceiling)):
        _clear(draft, editable, kind, draft.weight() - limit)
    if draft.weight() > ceiling:
        for slot in editable:
            draft.drop_thinking(slot, "thinking", _WHY)
    if draft.weight() > ceiling or max(draft.excess_media(1)) > 0:
        raise ContextOverflow(_what_is_too_big(draft, by_bytes=draft.weight() <= ceiling))


def _clear(draft: Draft, slots: list[Slot], kind: Kind, excess: float) -> None:
    for slot in slots:
        for position, part in list(slot.parts.items()):
            if excess > 0 and part.kind is kind and not part.essential and slot.weight_of(position) > 50:
                excess -= clear(draft, slot, position, _WHY, {})


def _what_is_too_big(draft: Draft, by_bytes: bool) -> str:
    parts = {"the system prompt and tools": draft.branch.frame.bytes if by_bytes else draft.frame}
    for slot in draft.slots:
        name = _name(draft, slot)
        parts[name] = parts.get(name, 0) + (slot.bytes if by_bytes else slot.weight)
    name, budget = max(parts, key=parts.__getitem__), draft.budget
    if by_bytes:
        return (
            f"the request cannot be brought within {budget.bytes:,} bytes and {budget.images} images; "
            f"its largest part is {name}, at {parts[name]:,.0f} bytes"
        )
    return (
        f"the request needs {draft.weight() * draft.scale:,.0f} tokens and its ceiling is {budget.ceiling:,}; "
        f"its largest part is {name}, at {parts[name] * draft.scale:,.0f} tokens"
    )


def _name(draft: Draft, slot: Slot) -> str:
    source = slot.entry.source
    if source in draft.rounds.pinned:
        return "the pins and protected tools"
    if slot.facts.role is Role.SYSTEM:
        return "the system messages"
    if source == draft.rounds.newest_typed != NOTE:
        return f"the person's newest message ({draft.desk.format.field}[{source}])"
    if source < draft.rounds.opening:
        return "what people typed"
    return "the last round" if source >= draft.recent else "the open calls and loaded tools"
