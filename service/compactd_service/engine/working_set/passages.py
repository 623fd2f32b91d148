"""Cuts known text into passages, the units that are ranked and carried."""

from collections.abc import Iterator

from msgspec import Struct

from .known_text import Run

_FEWEST_LINES = 8
_MOST_LINES = 16
_LONGEST_LINE = 2_000


class Document(Struct, eq=False):
    """A file, or a result or input that is tied to no file."""

    title: str
    is_file: bool
    position: int
    """The number of the last call that had to do with it."""
    formatted_by: int = -1


class Passage(Struct, eq=False):
    document: Document
    run: Run
    start: int
    end: int
    text: str
    names: set[bytes]
    tokens: float
    score: float = 0.0
    """The log of how often a token of it is expected to be quoted before the next rewrite."""


def spans(lines: list[str]) -> Iterator[tuple[int, int]]:
    """Ranges of lines that end at a blank line where one is near."""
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
        yield start, end
        start = end
