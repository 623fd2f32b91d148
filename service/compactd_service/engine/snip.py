"""Level 1: removes scaffolding, which says nothing that the view does not say elsewhere."""

from msgspec import json
from msgspec.structs import replace

from compactd_service.engine.draft import Draft
from compactd_service.engine.slot import Slot
from compactd_service.engine.truncate import cut
from compactd_service.engine.words import typed_in
from compactd_service.engine.working_set import files_named
from compactd_service.formats.parts import Kind, Part, Role

_WORTH_A_STUB = 60  # tokens
_LONG_RESULT, _ENDS = 8_000, 3_000  # characters


def snip(draft: Draft) -> None:
    slots = draft.old_slots()
    for slot in slots:
        draft.drop_thinking(slot, "snip", "spent thinking")
    old = set(slots)
    _repeated_reminders(draft, old)
    _superseded_lists(draft, old)
    _superseded_results(draft, old)


def snip_long_results(draft: Draft) -> None:
    """Only if that alone reaches the target. Otherwise the next level clears them, and more carefully."""
    old = set(draft.old_slots())
    long = [
        (slot, position)
        for call, slot, position in draft.calls_and_results()
        if slot.facts.longest > _LONG_RESULT
        and slot in old
        and len(slot.parts[position].text) > _LONG_RESULT
        and _is_plain(slot.parts[position])
        and not files_named(call.input)  # a file's middle is as likely to be needed as its ends
    ]
    gain = sum(slot.weight_of(at) * (1 - _ENDS / len(slot.parts[at].text)) for slot, at in long)
    if draft.weight() - gain <= draft.goal:
        for slot, position in long:
            cut(slot, position, _ENDS, draft.account, "snip", "long and old")


def _is_plain(result: Part) -> bool:
    return not (result.essential or result.media or result.running)


def _repeated_reminders(draft: Draft, old: set[Slot]) -> None:
    seen: set[str] = set()
    for slot in reversed(draft.body):
        if slot.facts.role is not Role.USER or len(slot.facts.parts) == len(slot.facts.results):
            continue
        for position, part in list(slot.parts.items()):
            if part.kind is Kind.TEXT and not typed_in(part.text):
                if part.text in seen and slot in old and len(slot.parts) > 1:
                    draft.set(slot, position, None, "snip", "a reminder", "repeated")
                seen.add(part.text)


def _superseded_lists(draft: Draft, old: set[Slot]) -> None:
    """A call with a to-do list states the whole list, and so replaces the one before."""
    seen: set[tuple[str, str]] = set()
    for slot in reversed(draft.body):
        for position, part in reversed(list(slot.parts.items()) if slot.facts.calls else []):
            if part.kind is Kind.CALL and (field := _to_do_field(part.input)):
                if (part.name, field) in seen and slot in old and slot.tokens(position) > _WORTH_A_STUB:
                    emptied = {**part.input, field: [f"[superseded; recall {slot.handle(position)}]"]}
                    draft.set(
                        slot, position, replace(part, input=emptied), "snip", "a to-do list", "superseded"
                    )
                seen.add((part.name, field))


def _to_do_field(arguments: object) -> str | None:
    for field, items in arguments.items() if isinstance(arguments, dict) else ():
        if (
            isinstance(items, list)
            and field.lower().startswith(("todo", "plan", "task", "step", "checklist"))
            and items
            and all(isinstance(item, dict) and "status" in item for item in items)
        ):
            return str(field)
    return None


def _superseded_results(draft: Draft, old: set[Slot]) -> None:
    texts: set[str] = set()
    reads: set[bytes] = set()
    for call, slot, position in reversed(list(draft.calls_and_results())):
        result = slot.parts[position]
        if slot.tokens(position) <= _WORTH_A_STUB or not _is_plain(result):
            continue
        asked = json.encode([call.name, call.input])
        why = None
        if result.text in texts:
            why = "duplicate"
        elif asked in reads and files_named(call.input):
            why = "superseded"
        if why and slot in old:
            stub = replace(result, text=f"[{why}: see the later result; recall {slot.handle(position)}]")
            draft.set(slot, position, stub, "snip", f"a result of {call.name}", why)
        elif not result.failed:
            texts.add(result.text)
            reads.add(asked)
