"""Writes the start of a view: the opening, people's words, summaries, kept rounds and the working set.

What changes least comes first, where the next rewrite can still read it from the cache.
"""

from collections.abc import Iterator
from itertools import groupby

from compactd_service import tokens
from compactd_service.engine.desk import PART_TOKENS
from compactd_service.engine.draft import Draft
from compactd_service.engine.handles import span_handle
from compactd_service.engine.narrative import narrate
from compactd_service.engine.people import People, Piece
from compactd_service.engine.records import NOTE, Entry
from compactd_service.engine.restore import readmitted
from compactd_service.engine.slot import Slot
from compactd_service.engine.words import INTRODUCTION, quoted
from compactd_service.formats.parts import Role

_WORDS_IN_A_BLOCK = 8


class Head:
    def __init__(self, draft: Draft) -> None:
        self._draft, self._desk, self._history = draft, draft.desk, draft.branch.history
        self.narrative = narrate(draft)
        rounds = draft.rounds
        kept = [
            index for round in sorted(rounds.kept_before(draft.collapsed)) for index in rounds.messages(round)
        ]
        self._pieces = [
            *self._systems(),
            *self._whole_rounds(kept),
            *People(draft, set(kept)).pieces(),
            *self._summaries(),
        ]

    def write(self, working_set: str = "") -> None:
        """Makes this the draft's head."""
        draft, pieces = self._draft, self._pieces
        if working_set:
            text = quoted("working-set", working_set, current_after_message=str(len(self._history)))
            draft.counts[text] = tokens.estimate(text)  # counting would take a third of the rewrite
            pieces = [*pieces, Piece(draft.rounds.gap_before(draft.collapsed) - 0.25, text)]
        draft.head, draft.mark, draft.folded = [], None, max(draft.folded, self.narrative.folded)
        systems: list[Slot] = []  # they must come just before a reply
        ordered = self._without_systems(sorted(pieces, key=lambda piece: piece.order), systems)
        introduced = False
        for is_note, run in groupby(ordered, lambda piece: piece.slot is None):
            if is_note:
                self._add_note(list(run), introduced)
                introduced = True
            else:
                self._add_messages([piece.slot for piece in run if piece.slot], systems)
        for first in (systems or draft.body)[:1]:
            self._open_before(first)
        draft.head += systems

    def _systems(self) -> Iterator[Piece]:
        """Past the opening, only the last copy of each."""
        rounds = self._draft.rounds
        indexes = [i for i in range(self._draft.collapsed) if rounds.facts[i].role is Role.SYSTEM]
        last = {self._history[index]: index for index in indexes}
        self._desk.load(last)
        for index in indexes:
            if index < rounds.opening or last[self._history[index]] == index:
                yield from (Piece(index, slot=slot) for slot in readmitted(self._draft, [index], []))

    def _whole_rounds(self, kept: list[int]) -> Iterator[Piece]:
        facts, index = self._draft.rounds.facts, 0
        for slot in readmitted(self._draft, kept, self._draft.body):
            if slot.facts.role is Role.SYSTEM:
                continue  # placed with the others
            # An added answer has the source of the reply after it, but belongs with the one before.
            if not (slot.facts.results and facts[slot.entry.source].role is Role.ASSISTANT):
                index = slot.entry.source
            yield Piece(index, slot=slot)

    def _summaries(self) -> Iterator[Piece]:
        for start, stop, text in self.narrative.told:
            handle = span_handle(self._draft.branch.chain, start, stop)
            # A summary follows the words that led to its work, and precedes those that end its last round.
            order = self._draft.rounds.gap_before(self._draft.rounds.start_of(stop - 1)) - 0.5
            yield Piece(order, quoted("summary", text, messages=f"{start + 1}-{stop}", recall=handle))

    def _without_systems(self, pieces: list[Piece], systems: list[Slot]) -> Iterator[Piece]:
        leading = not self._desk.format.opens_with_user
        for piece in pieces:
            system = piece.slot if piece.slot and piece.slot.facts.role is Role.SYSTEM else None
            leading = leading and system is not None
            if system and not leading:
                systems.append(system)
            else:
                yield piece

    def _add_messages(self, slots: list[Slot], systems: list[Slot]) -> None:
        head = self._draft.head
        for slot in slots:
            if slot.facts.role is Role.ASSISTANT and head and head[-1].facts.role is not Role.ASSISTANT:
                while systems and systems[0].entry.source < slot.entry.source:
                    head.append(systems.pop(0))
            self._add(slot)

    def _open_before(self, slot: Slot) -> None:
        may_lead = (
            slot.facts.role is Role.USER or slot.facts.essential or not self._desk.format.opens_with_user
        )
        if not (self._draft.head or may_lead):
            self._draft.head.append(self._note([[INTRODUCTION]]))

    def _add(self, slot: Slot) -> None:
        self._open_before(slot)
        head, format = self._draft.head, self._desk.format
        pair = [*head[-1:], slot]
        plain = len(pair) == 2 and all(s.facts.role is Role.USER and not s.facts.results for s in pair)
        if format.alternates and plain and any(s.entry.source == NOTE for s in pair):
            joined = format.joined(*(self._desk.read(s.finished().key)[0] for s in pair))
            key = self._desk.write(joined, [round(sum(s.weight for s in pair) / self._desk.model.ratio)])
            head[-1] = Slot(self._desk, Entry(NOTE, key), None)
        else:
            head.append(slot)

    def _add_note(self, pieces: list[Piece], introduced: bool) -> None:
        blocks = list(_blocks(pieces))
        texts = [[piece.text for piece in block] for block in blocks]
        self._add(self._note(texts if introduced else [[INTRODUCTION], *texts]))
        if not introduced and self._desk.format.takes_marks:
            lasting = next((i for i, block in enumerate(blocks) if not self._will_last(block)), len(blocks))
            self._draft.mark = len(self._draft.head) - 1, lasting

    def _will_last(self, block: list[Piece]) -> bool:
        """Whether the next rewrite is likely to write this block again, just as it is."""
        last, narrative = block[-1], self.narrative
        if last.typed:
            settled_until = self._draft.collapsed if narrative.settled else narrative.folded
            return len(block) == _WORDS_IN_A_BLOCK and last.order < settled_until
        return last.order < narrative.settled

    def _note(self, paragraphs: list[list[str]]) -> Slot:
        """One list of paragraphs for each block. They are counted singly, since most already have been."""
        blocks = ["\n\n".join(texts) for texts in paragraphs]
        counts = [sum(map(self._draft.count, texts)) + len(texts) - 1 + PART_TOKENS for texts in paragraphs]
        format = self._desk.format
        key = self._desk.write(format.note(blocks), [sum(counts)] if format.alternates else counts)
        return Slot(self._desk, Entry(NOTE, key), None)


def _blocks(pieces: list[Piece]) -> Iterator[list[Piece]]:
    for typed, run in groupby(pieces, lambda piece: piece.typed):
        group, step = list(run), _WORDS_IN_A_BLOCK if typed else 1
        yield from (group[start : start + step] for start in range(0, len(group), step))
