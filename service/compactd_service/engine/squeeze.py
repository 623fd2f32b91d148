"""The last resort, when the recent rounds themselves are too big: everything but the promises gives way."""

from compactd.errors import ContextOverflow
from compactd_service.engine.collapse import collapse
from compactd_service.engine.draft import Draft
from compactd_service.engine.head import Head
from compactd_service.engine.microcompact import clear, shed_media
from compactd_service.engine.records import NOTE
from compactd_service.engine.slot import Slot
from compactd_service.engine.truncate import Place, results_in, share_out
from compactd_service.engine.words import typed_in
from compactd_service.formats.parts import Kind, Role

_HEADROOM = 0.9  # of the ceiling, since a rewritten view's size is a guess
_LEAST_OUTPUT = 0.1  # of its size
_MISPRICED = 2
_WHY = "too big for the ceiling"


def squeeze(draft: Draft) -> None:
    ceiling = draft.budget.ceiling / draft.scale
    most, last_round = ceiling * _HEADROOM, max(draft.rounds.starts[-1], draft.collapsed)
    if max(draft.excess_media(1)) > 0:
        shed_media(draft, [s for s in draft.body[: draft.position(last_round)] if draft.may_edit(s)], 0.5)
    if draft.weight() <= most and max(draft.excess_media(1)) <= 0:
        return
    draft.desk.load(slot.entry.key for slot in draft.body)
    draft.recent, draft.account.carried = last_round, 0
    _shrink_the_head(draft, most)
    editable = [slot for slot in draft.slots if draft.may_edit(slot)]
    shed_media(draft, editable, 0.9)
    if draft.weight() > most:
        places = [*results_in(editable), *_injected_in(editable)]
        held = sum(slot.tokens(position) for slot, position in places)
        room = held - (draft.weight() - (draft.goal + most) / 2) / draft.desk.model.ratio
        share_out(places, max(room, 0), draft.account, "truncate", _WHY)
    for kind, limit in ((Kind.CALL, most), (Kind.RESULT, ceiling)):
        _clear(draft, editable, kind, draft.weight() - limit)
    if draft.weight() > ceiling:
        for slot in editable:
            draft.drop_thinking(slot, "thinking", _WHY)
    # A scale far above that of new text came from something mispriced, which has probably just left.
    fits = (
        draft.weight() * min(draft.scale, _MISPRICED * draft.branch.memo.meter.growth) <= draft.budget.ceiling
    )
    if not fits or max(draft.excess_media(1)) > 0:
        raise ContextOverflow(_what_is_too_big(draft, by_bytes=fits))


def _shrink_the_head(draft: Draft, most: float) -> None:
    """The opening and the summaries give way only if shortening tool output will not be enough."""
    if draft.recent > draft.collapsed:
        collapse(draft, draft.recent, "collapse", "the last round needs the room")
    else:
        Head(draft).write()

    def too_big() -> bool:
        editable = [slot for slot in draft.slots if draft.may_edit(slot)]
        output = sum(slot.weight_of(at) for slot, at in (*results_in(editable), *_injected_in(editable)))
        return draft.weight() - output * (1 - _LEAST_OUTPUT) > most

    if too_big():
        draft.opening_room = 0
        Head(draft).write()
    if too_big():
        draft.narrative_room = 0
        Head(draft).write()


def _injected_in(slots: list[Slot]) -> list[Place]:
    return [
        (slot, position)
        for slot in slots
        if slot.facts.role is Role.USER
        for position, part in slot.parts.items()
        if part.kind is Kind.TEXT and len(typed_in(part.text)) < len(part.text) / 2
    ]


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
    needed = draft.weight() * draft.scale
    return (
        f"the request needs {needed:,.0f} tokens and its ceiling is {budget.ceiling:,}; "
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
