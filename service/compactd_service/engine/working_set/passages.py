"""Cuts what the agent has seen into passages, the units that are ranked and carried."""

from collections.abc import Iterator

from msgspec import Struct

from .calls import Call
from .files import Files
from .known_text import File, Run
from .names import Names
from .sources import file_sources, result_sources

_FEWEST_LINES = 8
_MOST_LINES = 16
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


def documents(calls: list[Call], files: Files, names: Names) -> list[Document]:
    """Results first and then files, each from the least to the most recently used."""
    densities: dict[int, float] = {}
    found = []
    for sources in (file_sources(files), result_sources(calls, files)):
        room = _MOST_CHARACTERS
        for title, file, last_call, runs, changed_files in sources:
            passages = []
            for run in runs:
                for start, end, text in _cut(run.lines):
                    room -= len(text) + 100
                    if file is None and (
                        any(name in text for name in changed_files)
                        or not files.removed_lines.isdisjoint(run.lines[start:end])
                    ):
                        continue
                    source = max(run.sources[start:end])
                    if source not in densities:
                        densities[source] = calls[source].density()
                    tokens = (len(text) + 1) * densities[source]
                    passages.append(Passage(run, start, end, text, source, names.within(text), tokens))
            found.append(Document(title, file, last_call, passages))
            if room < 0:
                break
    return found[::-1]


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
