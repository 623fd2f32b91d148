"""One message of a view while it is being edited."""

from functools import cached_property

from msgspec.structs import replace

from compactd_service.engine.desk import Desk, part_tokens
from compactd_service.engine.handles import message_handle, part_handle
from compactd_service.engine.records import NOTE, Entry
from compactd_service.formats.parts import Kind, Part

_EMPTIED = Part(Kind.TEXT, "[compactd: nothing to show]")


class Slot:
    def __init__(self, desk: Desk, entry: Entry, original: bytes | None) -> None:
        """`original` is the key of the history's message that the entry stands for."""
        self.desk, self.entry, self.original = desk, entry, original
        self.facts = desk.facts(entry.key)
        self.hidden = entry.hidden
        self.weight = desk.weigh(self.facts.size)
        self.bytes, self.images = self.facts.size.bytes, self.facts.size.images
        self._edits: dict[int, Part | None] = {}
        self._counts = dict(enumerate(self.facts.parts))
        self._untidy = False

    @classmethod
    def of(cls, desk: Desk, entry: Entry, history: list[bytes]) -> "Slot":
        return cls(desk, entry, history[entry.source] if NOTE < entry.source < len(history) else None)

    @cached_property
    def parts(self) -> dict[int, Part]:
        """By position, as edited so far."""
        return dict(enumerate(self.desk.parts(self.entry.key)))

    @property
    def edited(self) -> bool:
        return bool(self._edits) or self._untidy

    @property
    def citable(self) -> int:
        return sum(part.citable for part in self.parts.values()) if self._edits else self.facts.citable

    def tokens(self, position: int) -> int:
        return self._counts[position]

    def weight_of(self, position: int) -> float:
        part = self.parts[position]
        media = self.desk.media_tokens(part) if part.media else 0
        return self.desk.model.ratio * self._counts[position] + media

    def handle(self, position: int) -> str:
        """Of the original of this part. Earlier edits may have moved it, but its call id finds it."""
        key = self.original or self.entry.key
        count = len(self.desk.facts(key).parts)
        if key == self.entry.key or count == 1:
            return part_handle(key, position, count)
        part = self.desk.parts(self.entry.key)[position]
        for at, original in enumerate(self.desk.parts(key)):
            if original.kind is part.kind and (
                original.call_id == part.call_id if part.call_id else original == part
            ):
                return part_handle(key, at, count)
        return message_handle(key)

    def set(self, position: int, part: Part | None) -> float:
        """Replaces or removes a part, and returns the weight that this freed."""
        old, freed = self.parts[position], self.weight_of(position)
        if part and (part.text, part.media) != (old.text, old.media):
            part = replace(part, citable=False)
        self._edits[position] = part
        self.bytes -= _bytes(old) - (_bytes(part) if part else 0)
        self.images -= len(old.media) - (len(part.media) if part else 0)
        if part is None:
            del self.parts[position], self._counts[position]
        else:
            if (part.text, part.input) != (old.text, old.input):
                self._counts[position] = part_tokens(part)
            self.parts[position] = part
            freed -= self.weight_of(position)
        self.weight -= freed
        return freed

    def set_text(self, position: int, text: str) -> float:
        return self.set(position, replace(self.parts[position], text=text))

    def tidy(self) -> None:
        """Has the format write the message anew, which puts its parts in a legal order."""
        self._untidy = True

    def drop_thinking(self) -> float:
        """Returns the weight freed; `hidden` goes too."""
        if not (self.facts.thinking and self.desk.format.removable_thinking):
            return 0.0
        self.hidden = 0
        return sum(self.set(at, None) for at, part in list(self.parts.items()) if part.kind is Kind.THINKING)

    def finished(self) -> Entry:
        if not self.edited:
            return self.entry
        edits = self._edits if self.parts else {**self._edits, 0: _EMPTIED}
        message = self.desk.format.edit(self.desk.read(self.entry.key)[0], edits)
        # Tidying and orphaned results can reorder the parts, and then their counts with them.
        counts = None if self._untidy else list(self._counts.values())
        return Entry(self.entry.source, self.desk.write(message, counts), self.hidden)


def _bytes(part: Part) -> int:
    return len(part.text) + (sum(len(media.data) for media in part.media) if part.media else 0)
