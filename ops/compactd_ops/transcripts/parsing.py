"""From bytes to JSON values, each with the line where it begins."""

import codecs
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from math import isfinite
from typing import Any, NamedTuple, TypeVar

import msgspec

from compactd_ops.transcripts.records import Note, Reading

MAX_PROBLEMS = 20

T = TypeVar("T")


class Value(NamedTuple):
    line: int
    data: Any


class Unreadable(Exception):
    """Ends the reading of a source. `read` turns it into a problem."""

    def __init__(self, text: str, line: int | None = None) -> None:
        self.text, self.line = text, line


class Log:
    """Collects what there is to say about one source."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.reading = Reading()
        self._passed_over: Counter[str] = Counter()

    def note(self, text: str, line: int | None = None) -> None:
        self.reading.notes.append(Note(self.source, text, line))

    def problem(self, text: str, line: int | None) -> None:
        if len(self.reading.problems) == MAX_PROBLEMS:
            raise Unreadable(f"gave up after {MAX_PROBLEMS} unreadable lines", line)
        self.reading.problems.append(Note(self.source, text, line))

    def pass_over(self, what: str, count: int = 1) -> None:
        self._passed_over[what] += count

    def passed_over(self) -> list[Note]:
        counts = ", ".join(f"{what} ({count})" for what, count in self._passed_over.most_common() if count)
        return [Note(self.source, f"passed over: {counts}")] if counts else []

    def convert(self, value: Value, shape: type[T]) -> T | None:
        """The value in this shape, or else None and a problem."""
        try:
            return msgspec.convert(value.data, shape)
        except (msgspec.ValidationError, UnicodeEncodeError) as error:
            self.problem(f"malformed record: {error}", value.line)
            return None


def _finite(number: str) -> float:
    if not isfinite(value := float(number)):
        raise ValueError(f"{number:.40} is not a finite number")
    return value


# msgspec refuses half a surrogate pair, which harnesses write whenever they cut an emoji in two.
_DECODER = json.JSONDecoder(parse_constant=_finite, parse_float=_finite)
_START = re.compile(r"[^\s\ufeff]")  # files joined with `cat` keep their byte-order marks
_SPANS_LINES = re.compile(r"[\[{](?:\s*?\n|[^\n]*\n[ \t]+\S)")


def parse(data: bytes, log: Log) -> Iterator[Value]:
    """Every top-level value of a JSON document, of JSON Lines, or of several documents in a row."""
    text = _decode(data)
    position, counted, line = 0, 0, 1
    while found := _START.search(text, position):
        start = found.start()
        line += text.count("\n", counted, start)
        counted = start
        if text.startswith("//", start):
            log.pass_over("comment lines")
            position = _end_of_line(text, start)
            continue
        try:
            value, position = _DECODER.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            position = _end_of_line(text, start)
            if _SPANS_LINES.match(text, start):
                raise Unreadable(_explain(error), getattr(error, "lineno", line)) from None
            if position == len(text) and line > 1 and text[start] == "{" and _is_cut_off(error, text):
                log.note("passed over a last line that is cut off", line)
            else:
                log.problem(_explain(error), line)
        else:
            yield Value(line, value)


def _decode(data: bytes) -> str:
    try:
        # Incremental, because a running agent may have written only half of the last character.
        return codecs.getincrementaldecoder("utf-8-sig")().decode(data)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Unreadable("not UTF-8 text: decompress it, or save it as UTF-8", line) from None


def _end_of_line(text: str, start: int) -> int:
    end = text.find("\n", start)
    return len(text) if end < 0 else end


def _is_cut_off(error: Exception, text: str) -> bool:
    """Whether the text ran out, as opposed to going wrong. The longest unfinished token is an escape."""
    return isinstance(error, json.JSONDecodeError) and (
        error.msg.startswith("Unterminated string") or len(text) - error.pos <= len(r"\ud83d\ude00")
    )


def _explain(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "JSON nested too deeply"
    if isinstance(error, json.JSONDecodeError):
        return f"not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}"
    return f"not valid JSON: {error}"


def shaped(values: Iterable[Value], shape: type[T], log: Log) -> Iterator[tuple[int, T]]:
    """The values that have this shape, with their lines. Each of the others is a problem."""
    for value in values:
        if (record := log.convert(value, shape)) is not None:
            yield value.line, record


def seconds(time: datetime | None) -> float | None:
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp() if time else None
