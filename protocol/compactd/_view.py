"""The client's copy of a view, and how it becomes the messages of a request."""

from array import array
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
    runs: list[Run]
    hidden: "array[int]"
    """For each item. An array is copied without touching an object for each."""

    def patched(self, patch: Patch) -> "View":
        runs = self.runs[:]
        while runs and runs[-1].position >= patch.keep:
            runs.pop()
        if runs and patch.keep < len(self.hidden):
            runs[-1] = runs[-1]._replace(length=patch.keep - runs[-1].position)
        hidden = self.hidden[: patch.keep]
        for position, item in enumerate(patch.items, patch.keep):
            hidden.append(item.hidden)
            last = runs[-1] if runs else None
            if item.json is not None:
                runs.append(Run(position, item.source, 1, Written(item.json)))
            elif last and not last.written and last.source + last.length == item.source:
                runs[-1] = Run(last.position, last.source, last.length + 1, None)
            else:
                runs.append(Run(position, item.source, 1, None))
        return View(runs, hidden)

    def items(self) -> list[Item]:
        return [
            Item(source + i, json.encode(written.pristine) if written else None, self.hidden[position + i])
            for position, source, length, written in self.runs
            for i in range(length)
        ]

    def render(self, history: Sequence[Any]) -> list[Any]:
        messages: list[Any] = []
        for _, source, length, written in self.runs:
            if written:
                messages.append(written.lend())
            else:
                stretch = history[source : source + length]
                if messages or type(stretch) is not list:
                    messages += stretch
                else:
                    messages = stretch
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
            run = next((r for r in reversed(self.runs) if r.source <= source < r.source + r.length), None)
            if run is None:
                continue
            position = run.position + source - run.source
            if run.written:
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


EMPTY_VIEW = View([], array("q"))
