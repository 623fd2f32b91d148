"""Level 2: clears old results, bulky inputs and media to stubs with handles, the least useful first."""

from typing import NamedTuple

from msgspec.structs import replace

from compactd_service.engine.draft import Draft
from compactd_service.engine.shorten import shorten, shorten_input
from compactd_service.engine.slot import Slot
from compactd_service.engine.words import typed_in
from compactd_service.formats.parts import Kind, Part, Role

IDLE_SECONDS = 60 * 60
_WORTH_A_STUB = 50  # tokens
_BULKY_INPUT = 120  # tokens
_INPUT_STRING, _ERROR = 160, 240  # characters kept


class _Candidate(NamedTuple):
    idle: bool
    slot: Slot
    position: int


def microcompact(draft: Draft, goal: float) -> None:
    excess = draft.weight() - goal
    tools = _tools(draft)
    candidates = _candidates(draft, draft.old_slots())
    usefulness = draft.working_set.usefulness
    candidates.sort(key=lambda c: (not c.idle, usefulness(c.slot.handle(c.position))))
    for idle, slot, position in candidates:
        if excess <= 0:
            break
        excess -= clear(draft, slot, position, "idle for an hour" if idle else "least useful", tools)


def shed_media(draft: Draft, slots: list[Slot], share: float) -> None:
    """Clears the oldest media until bytes and images are within this share of their budgets."""
    bytes_over, images_over = draft.excess_media(share)
    for _, slot, position in _candidates(draft, slots) if max(bytes_over, images_over) > 0 else ():
        if slot.parts[position].media and max(bytes_over, images_over) > 0:
            held = slot.bytes, slot.images
            clear(draft, slot, position, "too many bytes or images", {})
            bytes_over, images_over = bytes_over - held[0] + slot.bytes, images_over - held[1] + slot.images


def _tools(draft: Draft) -> dict[str, str]:
    return {call.call_id: call.name for call, _, _ in draft.calls_and_results()}


def _candidates(draft: Draft, slots: list[Slot]) -> list[_Candidate]:
    return [
        _Candidate(
            draft.desk.now - draft.desk.facts(slot.original or slot.entry.key).at > IDLE_SECONDS, slot, at
        )
        for slot in slots
        for at, part in slot.parts.items()
        if _may_clear(draft, slot, part, slot.tokens(at))
    ]


def _may_clear(draft: Draft, slot: Slot, part: Part, tokens: int) -> bool:
    if part.kind is Kind.RESULT:
        return not (part.essential or part.running) and (tokens > _WORTH_A_STUB or bool(part.media))
    if part.kind is Kind.CALL:
        return tokens > _BULKY_INPUT
    if slot.entry.source == draft.rounds.newest_typed:
        return False
    injected = part.kind is Kind.TEXT and slot.facts.role is Role.USER and not typed_in(part.text)
    return part.kind is Kind.MEDIA or (injected and tokens > _WORTH_A_STUB)


def clear(draft: Draft, slot: Slot, position: int, why: str, tools: dict[str, str]) -> float:
    part, where = slot.parts[position], f"recall {slot.handle(position)}"
    if part.kind is Kind.CALL:
        arguments = shorten_input(part.input, _INPUT_STRING, f"[cleared; {where}]")
        if arguments is part.input:
            return 0.0
        what, stub = f"the input of {part.name}", replace(part, input=arguments)
    elif part.kind is Kind.RESULT:
        text = shorten(part.text, _ERROR, where) if part.failed and not part.media else f"[cleared; {where}]"
        if text == part.text:
            return 0.0
        what = f"a result of {tools.get(part.call_id, 'a tool')}"
        stub = replace(part, text=text, media=())
    else:
        what = "an attachment" if part.kind is Kind.MEDIA else "injected text"
        stub = Part(Kind.TEXT, f"<compactd:cleared>{what}; {where}</compactd:cleared>")
    return draft.set(slot, position, stub, "microcompact", what, why)
