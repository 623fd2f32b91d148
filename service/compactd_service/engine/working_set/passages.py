"""Cuts what the agent has seen into passages, the units that are ranked and carried."""

from collections.abc import Callable, Iterator
from posixpath import basename
from typing import NamedTuple

from msgspec import Struct

from .calls import Call
from .files import Files
from .known_text import File, Run
from .names import Names

_PATH_MARKS = str.maketrans(dict.fromkeys("/\\:()[]`'\",", " "))
_FEWEST_LINES = 8
_MOST_LINES = 16
_SHORTEST_RESULT = 40
_LONGEST_RESULT = 24_000
"""Characters carried of one result that is tied to no file."""
_LONGEST_PASSAGE = 2_400
_MOST_CHARACTERS = 4_000_000
"""Of all files, and again of all other results, latest first. Several times what any view holds."""


class Passage(Struct, eq=False):
    run: Run
    start: int
    end: int
    text: str
    source: int
    """The number of the last call that showed or wrote any of it."""
    names: set[bytes]
    tokens: float
    score: float = 0.0


class Document(Struct, eq=False):
    """A file, or else one call's result or input."""

    title: str
    file: File | None
    last_call: int
    passages: list[Passage]


class _Source(NamedTuple):
    title: str
    file: File | None
    last_call: int
    runs: list[Run]
    is_stale: Callable[[list[str], str], bool] | None = None


def documents(calls: list[Call], files: Files, names: Names) -> list[Document]:
    """Results first and then files, each from the least to the most recently used."""
    densities = [call.density() for call in calls]
    found = []
    for sources in (_files(files), _results(calls, files)):
        room = _MOST_CHARACTERS
        for title, file, last_call, runs, is_stale in sources:
            passages = []
            for run in runs:
                for start, end, text in _cut(run.lines):
                    room -= len(text) + 100
                    if not (is_stale and is_stale(run.lines[start:end], text)):
                        source = max(run.sources[start:end])
                        tokens = (len(text) + 1) * densities[source]
                        passages.append(Passage(run, start, end, text, source, names.within(text), tokens))
            found.append(Document(title, file, last_call, passages))
            if room < 0:
                break
    return found[::-1]


def _files(files: Files) -> Iterator[_Source]:
    known = [file for file in files.by_path.values() if file.text.runs]
    for file in sorted(known, key=lambda file: -file.last_named):
        yield _Source(file.path, file, file.last_named, file.text.in_order())


def _results(calls: list[Call], files: Files) -> Iterator[_Source]:
    """Leaves out a result that the same call has given again, and what tells of a file changed since."""
    asked: set[tuple[str, str]] = set()
    changed: set[str] = set()
    changes: dict[int, list[str]] = {}
    for file in files.by_path.values():
        changes.setdefault(file.last_change, []).append(file.name)

    def is_stale(lines: list[str], text: str) -> bool:
        return not (
            changed.isdisjoint(text.translate(_PATH_MARKS).split()) and files.removed_lines.isdisjoint(lines)
        )

    for number in reversed(range(len(calls))):
        call = calls[number]
        changed.update(changes.get(number, ()))
        if call.effects or call.failed or call.question in asked:
            continue
        asked.add(call.question)
        text = max(call.strings, key=len, default="") if call.is_mostly_input else call.body
        title = call.title() if call.is_mostly_input else f"result of {call.title()}"
        if len(text) < _SHORTEST_RESULT:
            continue
        if "diff --git " in text and not call.is_mostly_input:
            # A diff between commits stays true. It is taken a file at a time, so that each part says whose it is.
            for diff in reversed(text.split("diff --git ")[1:]):
                path = diff[:1_000].partition("\n")[0].rpartition(" b/")[2]
                hunks = diff[diff.find("\n@@") + 1 :]
                yield _Source(f"{path} in {title} [{call.handle}]", None, number, [_run(hunks, number)])
        elif not call.files or (
            number > files.last_upheaval and changed.isdisjoint(map(basename, call.files))
        ):
            yield _Source(
                f"{title} [{call.handle}]", None, number, [_run(text, number)], is_stale if changed else None
            )


def _run(text: str, number: int) -> Run:
    """A result's run has no line numbers, and is `exact` if it is complete."""
    complete = len(text) <= _LONGEST_RESULT
    if not complete:
        text = text[: max(text.rfind("\n", 0, _LONGEST_RESULT), _LONGEST_RESULT // 2)]
    lines = text.strip("\n").split("\n")
    return Run(lines, [number] * len(lines), None, exact=complete)


def _cut(lines: list[str]) -> Iterator[tuple[int, int, str]]:
    """Ranges of lines with their text, ending at a blank line where one is near."""
    start = 0
    while start < len(lines):
        end = start + _MOST_LINES
        window = lines[start + _FEWEST_LINES - 1 : end]
        if "" in window:
            end = start + _FEWEST_LINES + window.index("")
        elif end < len(lines):
            end -= (_MOST_LINES - _FEWEST_LINES) // 2
        if len(lines) - end < 3:
            end = len(lines)
        text = "\n".join(lines[start:end])
        while len(text) > _LONGEST_PASSAGE and end - start > 1:
            end = (start + end) // 2
            text = "\n".join(lines[start:end])
        yield start, end, text
        start = end
