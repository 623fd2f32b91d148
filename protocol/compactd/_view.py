"""The client's copy of a view, and how it becomes the messages of a request."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from msgspec import json, to_builtins

from compactd.marks import MOST_MARKS, Message, is_long, marked
from compactd.wire import Item, Patch


class Written:
    """A message that compactd wrote, decoded once and lent to each request."""

    __slots__ = ("_lent", "pristine")

    def __init__(self, message_json: bytes) -> None:
        self.pristine: Message = json.decode(message_json)
        self._lent: Message = {}

    def lend(self) -> Message:
        if self._lent != self.pristine:  # the caller may have edited the last request in place
            self._lent = to_builtins(self.pristine)
        return self._lent


class Run(NamedTuple):
    """`length` items from `position` on: one written message, or a stretch of the history."""

    position: int
    source: int
    length: int
    written: Written | None


class View(NamedTuple):
    items: list[Item]
    runs: list[Run]

    def patched(self, patch: Patch) -> "View":
        runs = self.runs[:]
        while runs and runs[-1].position >= patch.keep:
            runs.pop()
        if runs:
            runs[-1] = runs[-1]._replace(length=patch.keep - runs[-1].position)
        for position, item in enumerate(patch.items, patch.keep):
            last = runs[-1] if runs else None
            if item.json is not None:
                runs.append(Run(position, item.source, 1, Written(item.json)))
            elif last and not last.written and last.source + last.length == item.source:
                runs[-1] = Run(last.position, last.source, last.length + 1, None)
            else:
                runs.append(Run(position, item.source, 1, None))
        return View(self.items[: patch.keep] + patch.items, runs)

    def render(self, history: Sequence[Any]) -> list[Any]:
        messages: list[Any] = []
        for _, source, length, written in self.runs:
            if written:
                messages.append(written.lend())
            else:
                messages += history[source : source + length]
        return messages

    def place_marks(
        self,
        messages: list[Any],
        callers: Mapping[int, list[Any]],
        frame_marks: list[Any],
        automatic: Any,
        ours: tuple[int, int] | None,
    ) -> None:
        """Moves the caller's marks onto edited messages, and marks what the next rewrite will keep."""
        placed: dict[int, list[Any]] = {}
        for source, marks in callers.items():
            position = self._position_of(source)
            if position is None:
                continue
            if self.items[position].json is not None:
                marks = marks[-1:]
                messages[position] = marked(messages[position], marks[0])
            placed[position] = marks
        if automatic:
            placed[len(messages)] = [automatic]
        later = [placed[position][0] for position in sorted(placed) if ours and position > ours[0]]
        if ours and later and len(frame_marks) + sum(map(len, placed.values())) < MOST_MARKS:
            # One-hour marks must come first, so ours lives as long as the one after it.
            mark = {"type": "ephemeral", "ttl": "1h"} if is_long(later[0]) else {"type": "ephemeral"}
            messages[ours[0]] = marked(messages[ours[0]], mark, ours[1])

    def _position_of(self, source: int) -> int | None:
        for run in reversed(self.runs):
            if run.source <= source < run.source + run.length:
                return run.position + source - run.source
        return None


EMPTY_VIEW = View([], [])
