"""Gathers the text that is still true: what is known of each file, and the results tied to no file."""

from collections.abc import Iterator
from posixpath import basename
from typing import NamedTuple

from .calls import Call
from .files import Files
from .known_text import File, Run

_SHORTEST_RESULT = 20
_LONGEST_RESULT = 50_000
_INPUT_TITLE = 40
_LONGEST_ROW = 1_200
_ROW_ENDS = ("},", ". ", ",", " ")
_PATH_MARKS = bytes.maketrans(b"/\\:()[]`'\",", b" " * 11)


class Source(NamedTuple):
    title: str
    file: File | None
    last_call: int
    runs: list[Run]
    changed_files: frozenset[str] = frozenset()
    """The names of files that it mentions and that were changed after it."""


def file_sources(files: Files) -> Iterator[Source]:
    """The most recently named first."""
    known = [file for file in files.by_path.values() if file.text.runs]
    for file in sorted(known, key=lambda file: -file.last_named):
        yield Source(file.path, file, file.last_named, file.text.in_order())


def result_sources(calls: list[Call], files: Files) -> Iterator[Source]:
    """Latest first, without those that the same call has given again or whose files have changed since."""
    asked: set[tuple[str, str]] = set()
    changed: set[bytes] = set()
    changes: dict[int, list[bytes]] = {}
    for file in files.by_path.values():
        changes.setdefault(file.last_change, []).append(_encoded(file.name))
    for number in reversed(range(len(calls))):
        call = calls[number]
        changed.update(changes.get(number, ()))
        if call.effects or call.failed or (question := call.question()) in asked:
            continue
        asked.add(question)
        text = max(call.strings, key=len, default="") if call.is_mostly_input else call.body
        if len(text) < _SHORTEST_RESULT:
            continue
        about = f"text of {call.title(_INPUT_TITLE)}" if call.is_mostly_input else f"result of {call.title()}"
        title = f"{about} [{call.handle}]"
        if "diff --git " in text and not call.is_mostly_input and not call.diffs_the_tree():
            yield from _diffs(title, text, number, changed)
            continue
        about_files = call.files or (call.command and call.command.only_looks())
        if about_files and number <= files.last_upheaval and not call.is_mostly_input:
            continue
        if changed.isdisjoint(_encoded(basename(path)) for path in call.files):
            words = _encoded(text[:_LONGEST_RESULT]).translate(_PATH_MARKS).split() if changed else ()
            mentioned = frozenset(name.decode() for name in changed.intersection(words))
            yield Source(title, None, number, [_run(text, number)], mentioned)


def _encoded(text: str) -> bytes:
    return text.encode(errors="replace")


def _diffs(title: str, text: str, number: int, changed: set[bytes]) -> Iterator[Source]:
    """A diff between commits stays true. It is taken a file at a time, so that each part says whose it is."""
    for diff in reversed(text.split("diff --git ")[1:]):
        path = diff[:1_000].partition("\n")[0].rpartition(" b/")[2]
        if (start := diff.find("\n@@")) >= 0:
            caveat = " (the file was edited later)" if _encoded(basename(path)) in changed else ""
            yield Source(f"{path} in {title}{caveat}", None, number, [_run(diff[start:], number)])


def _run(text: str, number: int) -> Run:
    """A result's run has no line numbers, and is `exact` if it is complete."""
    rows = text[:_LONGEST_RESULT].strip("\n").split("\n")
    if max(map(len, rows)) > _LONGEST_ROW:
        rows = [part for row in rows for part in _wrapped(row)]
    complete = len(text) <= _LONGEST_RESULT
    if not complete and len(rows) > 1:
        rows.pop()
    return Run(rows, [number] * len(rows), None, exact=complete)


def _wrapped(row: str) -> Iterator[str]:
    """Breaks a very long row between records or sentences, so that a part of it can be carried."""
    start = 0
    while len(row) - start > _LONGEST_ROW:
        ends = (
            row.rfind(mark, start + _LONGEST_ROW // 4, start + _LONGEST_ROW) + len(mark) for mark in _ROW_ENDS
        )
        end = next((end for end in ends if end > start + 2), start + _LONGEST_ROW)
        yield row[start:end]
        start = end
    yield row[start:]
