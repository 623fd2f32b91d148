"""What stays of people's messages when their rounds leave the view."""

from collections.abc import Iterator
from typing import NamedTuple

from compactd.report import Level, Removal
from compactd_service.engine import shares
from compactd_service.engine.draft import Draft
from compactd_service.engine.handles import message_handle, part_handle, span_handle
from compactd_service.engine.records import Entry
from compactd_service.engine.restore import mended
from compactd_service.engine.shorten import shorten
from compactd_service.engine.slot import Slot
from compactd_service.engine.stored_notes import Paragraph, stored_notes, taken_apart
from compactd_service.engine.words import (
    PASTE_CHARACTERS,
    WORDS_MARK,
    quoted,
    shorten_injected,
    split_typed,
    typed_in,
)
from compactd_service.formats.parts import Kind, Part, Role

_GIST_CHARACTERS, _GISTS = 80, 12
_LOADED_AT_ONCE = 256
_OPENING_MESSAGES = 8
_WITHIN_A_MESSAGE = 1e-6  # a step in `order`


class Piece(NamedTuple):
    """A block of the head's note, or else a message of its own. `order` is a place in the history."""

    order: float
    text: str = ""
    typed: bool = False
    slot: Slot | None = None


class People:
    def __init__(self, draft: Draft, kept: set[int]) -> None:
        """`kept` are the messages that stay with their whole round."""
        self._draft, self._desk, self._history = draft, draft.desk, draft.branch.history
        self._rounds, self._kept = draft.rounds, kept
        self._notes = stored_notes(draft) - kept - draft.rounds.pinned
        self._reported = {removal.handle for removal in draft.account.removed}

    def pieces(self) -> Iterator[Piece]:
        rounds, alone, quoting = self._rounds, [], []
        for index in range(self._draft.collapsed):
            facts = rounds.facts[index]
            if facts.role is Role.SYSTEM or index in self._kept:
                continue
            # No summary tells of the opening, so only what is nothing but typed text can be quoted from it.
            opens = index < rounds.opening and (index < _OPENING_MESSAGES or facts.typed < facts.size.text)
            stands_alone = opens or index == rounds.newest_typed or index in rounds.pinned
            if stands_alone and (index not in self._notes or (opens and self._is_joined(index))):
                alone.append(index)
            if index in self._notes or (facts.typed and not stands_alone):
                quoting.append(index)
        self._desk.load(self._history[index] for index in alone)
        yield from (Piece(index, slot=slot) for index in alone for slot in self._alone(index))
        yield from self._words(quoting, set(alone))
        yield from self._earlier_summaries()

    def _is_joined(self, index: int) -> bool:
        return bool(taken_apart(self._desk.parts(self._history[index])).before)

    def _alone(self, index: int) -> list[Slot]:
        """A user message without its round, and so without its results."""
        key = self._history[index]
        slot = Slot(self._desk, Entry(index, key), key)
        for position, part in list(slot.parts.items()) if index >= self._rounds.opening else ():
            if part.kind is Kind.RESULT:
                slot.set(position, None)
        if index in self._notes:
            before = taken_apart(self._desk.parts(key)).before
            for position in list(slot.parts):
                slot.set(position, before.get(position))
        slots = mended(self._draft, slot)
        for slot in slots if index not in self._rounds.pinned else ():
            self._fit(slot, index)
        return slots

    def _fit(self, slot: Slot, index: int) -> None:
        """A person's newest message gives up only what a harness added, and only once it is answered."""
        is_newest = index == self._rounds.newest_typed
        if is_newest and len(self._rounds.starts) == 1:
            return
        excess = slot.weight - self._draft.opening_room / min(max(self._rounds.opening, 1), _OPENING_MESSAGES)
        for position, part in sorted(slot.parts.items(), key=lambda item: -slot.weight_of(item[0])):
            is_long = part.kind is Kind.TEXT and len(part.text) > PASTE_CHARACTERS
            if excess > 0 and (is_long or (part.kind is Kind.MEDIA and not is_newest)):
                keep = int(len(part.text) * (1 - excess / slot.weight_of(position)))
                text = self._shortened(index, slot.handle(position), part, keep)
                if text != part.text:
                    excess -= slot.set(position, Part(Kind.TEXT, text))

    def _shortened(self, index: int, handle: str, part: Part, keep: int = 0) -> str:
        """An attachment's stub, or the two ends of an old paste and of what a harness added."""
        where, keep = f"recall {handle}", max(keep, shares.PASTE_ENDS)
        before, words, after = split_typed(part.text)
        if part.kind is Kind.MEDIA:
            what, text = "an attachment", f"[attachment; {where}]"
        elif len(words) > PASTE_CHARACTERS and len(words) > keep and index != self._rounds.newest_typed:
            what, text = "the middle of a paste", before + shorten(words, keep, where) + after
        else:
            what, text = "the middle of injected text", part.text
        if part.kind is Kind.TEXT and (before or after):
            text = shorten_injected(text, keep, where)
        if text != part.text and self._is_news(index, handle):
            level: Level = "snip" if index < self._rounds.opening else "collapse"
            freed = self._draft.count(part.text) - self._draft.count(text) + self._desk.media_tokens(part)
            self._report(Removal(level, what, "old and long", handle, max(freed, 0)))
        return text

    def _is_news(self, index: int, handle: str) -> bool:
        """Whether the view being replaced still showed it."""
        return handle not in self._reported and (
            index >= self._draft.branch.memo.collapsed
            or Entry(index, self._history[index]) in self._draft.branch.view
        )

    def _report(self, removal: Removal) -> None:
        self._reported.add(removal.handle)
        self._draft.account.removed.append(removal)

    def _words(self, indexes: list[int], alone: set[int]) -> Iterator[Piece]:
        """Newest first, for as long as they fit."""
        left = self._draft.typed_room / self._desk.model.ratio
        for done, index in enumerate(reversed(indexes)):
            older = len(indexes) - done
            if done % _LOADED_AT_ONCE == 0:
                self._desk.load(self._history[i] for i in indexes[max(older - _LOADED_AT_ONCE, 0) : older])
            for order, paragraphs in reversed(self._remarks(index, index in alone)):
                if words := "\n\n".join(self._typed(index, paragraphs)):
                    left -= self._draft.count(WORDS_MARK + words)
                    if left < 0:
                        yield self._gist(indexes[:older])
                        return
                    yield Piece(order, WORDS_MARK + words, typed=True)

    def _remarks(self, index: int, is_alone: bool) -> list[tuple[float, list[Paragraph]]]:
        """With their order. A message is one remark, and a stored note holds many."""
        parts = self._desk.parts(self._history[index])
        if index not in self._notes:
            return [(index, [Paragraph(*part) for part in enumerate(parts)])]
        before, paragraphs = taken_apart(parts)
        first = [] if is_alone else [Paragraph(*part) for part in before.items()]
        return [(index, first), *((_order(index, n), [one]) for n, one in enumerate(paragraphs))]

    def _typed(self, index: int, paragraphs: list[Paragraph]) -> Iterator[str]:
        key = self._history[index]
        for position, part in paragraphs:
            handle = part_handle(key, position, len(self._rounds.facts[index].parts))
            if part.kind is Kind.MEDIA:
                yield self._shortened(index, handle, part)
            elif part.kind is Kind.TEXT and (words := typed_in(part.text)):
                yield self._shortened(index, handle, Part(Kind.TEXT, words))

    def _earlier_summaries(self) -> Iterator[Piece]:
        """Those of stored notes, newest first, for as long as they fit."""
        left = self._draft.opening_room / self._desk.model.ratio
        for index in sorted(self._notes, reverse=True):
            key = self._history[index]
            for number, paragraph in reversed(list(enumerate(taken_apart(self._desk.parts(key)).paragraphs))):
                if paragraph.is_summary and (left := left - self._draft.count(paragraph.part.text)) >= 0:
                    yield Piece(_order(index, number), paragraph.part.text)
            handle = message_handle(key)
            if index < self._rounds.opening:  # no summary tells of it
                yield Piece(index, quoted("summary", "The note of an earlier view.", recall=handle))
            if self._is_news(index, handle):
                self._report(Removal("snip", "parts of an earlier note", "superseded", handle, 0))

    def _gist(self, indexes: list[int]) -> Piece:
        """For when typed text alone would fill most of the target."""
        handle = span_handle(self._draft.branch.chain, indexes[0], indexes[-1] + 1)
        lines = [f"The user's {len(indexes)} oldest messages no longer fit. The last of them began:"]
        for index in indexes[-min(_GISTS, int(self._draft.typed_room / 1_000) + 1) :]:
            parts = self._desk.parts(self._history[index])
            words = " ".join(typed_in(part.text) for part in parts if part.kind is Kind.TEXT)
            lines.append("- " + " ".join(words[:_GIST_CHARACTERS].split()))
        if handle not in self._reported:
            typed, why = (
                sum(self._rounds.facts[i].typed for i in indexes),
                "it alone fills most of the target",
            )
            self._report(Removal("collapse", "the oldest typed text", why, handle, typed))
        return Piece(indexes[0], quoted("summary", "\n".join(lines), recall=handle))


def _order(index: int, paragraph: int) -> float:
    return index + (paragraph + 1) * _WITHIN_A_MESSAGE
