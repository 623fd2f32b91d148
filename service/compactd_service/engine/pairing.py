"""Turns new messages into entries that the provider accepts, and reports the repairs that this took."""

from collections.abc import Sequence
from functools import cached_property, reduce
from itertools import takewhile

from msgspec.structs import replace

from compactd_service.engine.desk import Desk
from compactd_service.engine.records import Entry, Facts
from compactd_service.engine.slot import Slot
from compactd_service.engine.words import quoted
from compactd_service.formats.parts import Kind, Part, Role

_NO_RESULT = "[compactd: no result was recorded for this call]"
_OPENING = "<compactd:note>The conversation begins with the assistant.</compactd:note>"
_EMPTY = "<compactd:note>This message was empty.</compactd:note>"


class Pairing:
    """Admits messages after `view`, or else somewhere in the midst of the entries `around`."""

    def __init__(
        self, desk: Desk, view: Sequence[Entry], repairs: list[str], around: Sequence[Entry] = ()
    ) -> None:
        self._desk, self._format, self._repairs = desk, desk.format, repairs
        self._view, self._around = view, around
        self._out: list[Entry] = []
        self._new_ids: set[str] = set()
        self._waiting: dict[str, list[tuple[str, bytes]]] = {}
        """By the caller's id: the id in the view, and the message that made the call."""
        self._last_role = desk.facts(view[-1].key).role if view else None
        self._find_waiting()

    def admit(self, entries: list[Entry], end: int) -> list[Entry]:
        """`end` is the source for answers that have to follow the last message."""
        facts = [self._desk.facts(entry.key) for entry in entries]
        answered_at: dict[str, int] = {}
        for i, given in enumerate(entries):
            if (entry := self._well_formed(given, facts, i)) is None:
                continue
            own = self._desk.facts(entry.key)
            if own.role is Role.ASSISTANT:
                answered_at = {}
            if self._last_role is None and not self._around:
                self._open(entry, own)
            continues_reply = self._format.splits_replies and own.role is Role.ASSISTANT is self._last_role
            entry = self._with_results_matched(entry, own, given.key)
            if (
                self._waiting
                and not continues_reply
                and not self._more_may_follow(own, entry, facts[i + 1 : i + 2])
            ):
                if not (self._format.results_first or answered_at):
                    answered_at = _results_before_the_next_reply(facts, i)
                unanswered = [id for id in self._waiting if answered_at.get(id, -1) <= i]
                entry = self._after_answers(unanswered, entry, own.role)
            self._out.append(self._with_calls_noted(entry, own))
            self._last_role = own.role
        self._out += [Entry(end, self._desk.write(answer)) for answer in self._answers(list(self._waiting))]
        return self._out

    def _find_waiting(self) -> None:
        answered: set[str] = set()
        in_reply = False
        for entry in reversed(self._view):
            facts = self._desk.facts(entry.key)
            if in_reply and facts.role is not Role.ASSISTANT:
                break
            in_reply = facts.role is Role.ASSISTANT
            answered.update(facts.results)
            for id in facts.calls:
                if id not in answered:
                    self._waiting[id] = [(id, entry.key)]

    def _well_formed(self, entry: Entry, facts: list[Facts], at: int) -> Entry | None:
        """None for a message that has to be left out."""
        own, desk = facts[at], self._desk
        if own.thinking and self._format.thinking_needs_sequel:
            sequel = next((facts[i] for i in range(at, len(facts)) if not facts[i].thinking), None)
            if sequel is None or sequel.role is not Role.ASSISTANT:
                self._repairs.append(f"left out message {entry.source}, thinking that led to nothing")
                return None
        if not own.flawed:
            return entry
        message = self._format.mended(desk.read(entry.key)[0])
        if message is None and own.role is Role.USER and self._last_role is Role.ASSISTANT:
            message = self._format.note([_EMPTY])  # without it, the reply before would pass for a prefill
        if message is None:
            self._repairs.append(f"left out message {entry.source}, which is empty")
            return None
        self._repairs.append(f"mended empty or misplaced content in message {entry.source}")
        return Entry(entry.source, desk.write(message))

    def _open(self, entry: Entry, facts: Facts) -> None:
        if self._format.opens_with_user and facts.role is not Role.USER and not facts.essential:
            self._out.append(Entry(entry.source, self._desk.write(self._format.note([_OPENING]))))
            self._repairs.append("added a user message at the start")

    def _more_may_follow(self, facts: Facts, mended: Entry, following: list[Facts]) -> bool:
        only_results = len(self._desk.facts(mended.key).results) == len(facts.parts) > 0
        return only_results and (not self._format.batches_results or any(f.results for f in following))

    def _with_results_matched(self, entry: Entry, facts: Facts, original: bytes) -> Entry:
        """Takes the message's results off the waiting list, and quotes those that answer nothing."""
        ids = [self._claim(id) if facts.role is Role.USER else None for id in facts.results]
        misplaced = bool(facts.calls) and facts.role is not Role.ASSISTANT
        if tuple(ids) == facts.results and not misplaced:
            return entry
        slot, claimed = Slot(self._desk, entry, original), iter(ids)
        slot.tidy()
        for position, part in list(slot.parts.items()):
            if part.kind is Kind.RESULT and (id := next(claimed)) is not None:
                slot.set(position, replace(part, call_id=id))
            elif part.kind is Kind.RESULT or (part.kind is Kind.CALL and misplaced):
                text = quoted("unpaired-tool-output", part.text, recall=slot.handle(position))
                slot.set(position, Part(Kind.TEXT, text))
                self._repairs.append(
                    f"quoted {part.call_id!r:.80} in message {entry.source}, which has no partner"
                )
        return slot.finished()

    def _claim(self, id: str) -> str | None:
        """The id under which the view knows the call that this result answers."""
        if waiting := self._waiting.get(id):
            if len(waiting) == 1:
                del self._waiting[id]
            return waiting.pop(0)[0]
        for entry in (*reversed(self._out), *reversed(self._view)):
            facts = self._desk.facts(entry.key)
            if id in facts.results:
                return id if id in facts.opens else None
        return None

    def _after_answers(self, unanswered: list[str], entry: Entry, role: Role) -> Entry:
        answers = self._answers(unanswered)
        if answers and self._format.batches_results and role is Role.USER:
            joined = self._format.joined(answers[0], self._desk.read(entry.key)[0])
            return Entry(entry.source, self._desk.write(joined))
        self._out += [Entry(entry.source, self._desk.write(answer)) for answer in answers]
        return entry

    def _answers(self, unanswered: list[str]) -> list[dict[str, object]]:
        by_caller: dict[bytes, set[str]] = {}
        for id in unanswered:
            for shown, caller in self._waiting.pop(id):
                by_caller.setdefault(caller, set()).add(shown)
            self._repairs.append(f"added a failed result for call {id!r:.80}, which had none")
        answers = [
            answer
            for caller, ids in by_caller.items()
            for answer in self._format.answers(self._desk.read(caller)[0], ids, _NO_RESULT)
        ]
        return [reduce(self._format.joined, answers)] if answers and self._format.batches_results else answers

    def _with_calls_noted(self, entry: Entry, facts: Facts) -> Entry:
        if not facts.calls or facts.role is not Role.ASSISTANT:
            return entry
        if not self._format.unique_call_ids:
            self._new_ids.clear()  # within one message, they have to differ all the same
        shown = tuple(self._unique(id, entry.source) for id in facts.calls)
        if shown != facts.calls:
            slot, renamed = Slot(self._desk, entry, None), iter(shown)
            for position, part in list(slot.parts.items()):
                if part.kind is Kind.CALL:
                    slot.set(position, replace(part, call_id=next(renamed)))
            entry = slot.finished()
            self._repairs.append(f"renamed a repeated call id in message {entry.source}")
        for id, name in zip(facts.calls, shown, strict=True):
            self._waiting.setdefault(id, []).append((name, entry.key))
        return entry

    def _unique(self, id: str, source: int) -> str:
        name, repeats = id, 0
        while name in self._new_ids or (self._format.unique_call_ids and self._is_in_view(name)):
            repeats += 1
            name = f"{id}_{source}_{repeats}"
        self._new_ids.add(name)
        return name

    def _is_in_view(self, id: str) -> bool:
        # The session's set spares an ordinary call a walk through the view.
        return (bool(self._around) or id in self._desk.session.call_ids) and id in self._ids_in_view

    @cached_property
    def _ids_in_view(self) -> set[str]:
        return {id for entry in (*self._view, *self._around) for id in self._desk.facts(entry.key).calls}


def _results_before_the_next_reply(facts: list[Facts], start: int) -> dict[str, int]:
    """Only those may be waited for: a cut could part any later one from its call."""
    indexes = takewhile(lambda i: facts[i].role is not Role.ASSISTANT, range(start, len(facts)))
    return {id: i for i in indexes for id in facts[i].results}
