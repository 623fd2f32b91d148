"""What the agent went on to quote, and whether a view still showed it.

A quote is a line or a name in a tool call that had occurred earlier in the history: the agent most likely
copied it from there. It is missed if the view for that call holds it nowhere.
"""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any

from msgspec import Struct

from compactd_ops.transcripts import Transcript
from compactd_ops.transcripts.bodies import by_model
from compactd_ops.transcripts.records import Json

SHORTEST_LINE = 20
MOST_PER_CALL = 25  # of each kind, so that one rewritten file does not outweigh a session

# What tools put before a line of a file: grep's path, a line number, a diff's sign.
_MARGIN = re.compile(r"\s*(?:[^\s:]{1,200}:(?=\d))?(?:\d{1,7}[\t→:|-])?[+-]?")
_WORD = re.compile(r"[A-Za-z0-9_]{6,}")
_NOT_PROSE = re.compile(r"[0-9_]|[a-z][A-Z]")
_CALL_FIELDS = ("input", "arguments")
_NOT_TEXT = {"type", "role", "id", "call_id", "tool_use_id", "tool_call_id"}
_NOT_TEXT |= {"signature", "encrypted_content", "data", "image_url", "file_data"}


class Quotes(Struct):
    lines: list[str] = []
    names: list[str] = []


def quotes_by_call(transcript: Transcript) -> list[Quotes]:
    history = transcript.history
    ends = [call.length for call in transcript.calls]
    lines_seen: set[str] = set()
    names_seen: set[str] = set()
    found = []
    for start, end, following in zip([0, *ends], ends, [*ends[1:], len(history)], strict=False):
        earlier = text_of(history[start:end])
        lines_seen.update(_lines(earlier))
        names_seen.update(_WORD.findall(earlier))
        written = "\n".join(_arguments(reply_in(history[end:following])))
        lines = [line for line in dict.fromkeys(_lines(written)) if line in lines_seen]
        words = dict.fromkeys(_WORD.findall(written))
        names = [word for word in words if word in names_seen and _NOT_PROSE.search(word)]
        found.append(Quotes(_spread(lines), _spread(names)))
    return found


def reply_in(messages: Sequence[Json]) -> list[Json]:
    return list(takewhile(by_model, messages))


def missed(quotes: Sequence[str], texts: Sequence[str]) -> int:
    return sum(not any(quote in text for text in reversed(texts)) for quote in quotes)


def text_of(value: Any) -> str:
    """All that a model can read in some messages, in any format."""
    return "\n".join(_strings(value))


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for inner in value:
            yield from _strings(inner)
    elif isinstance(value, dict):
        for key, inner in value.items():
            if key in _CALL_FIELDS:
                yield from _values(_decoded(inner))
            elif key not in _NOT_TEXT:
                yield from _strings(inner)


def _arguments(value: Any) -> Iterator[str]:
    if isinstance(value, list):
        for inner in value:
            yield from _arguments(inner)
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield from _values(_decoded(inner)) if key in _CALL_FIELDS else _arguments(inner)


def _values(arguments: Any) -> Iterator[str]:
    pending = [arguments]
    while pending:
        value = pending.pop()
        if isinstance(value, dict | list):
            pending += reversed(value.values() if isinstance(value, dict) else value)
        else:
            yield str(value)


def _decoded(arguments: Any) -> Any:
    """OpenAI's arguments are JSON in a string, unless the tool takes free text."""
    try:
        return json.loads(arguments) if isinstance(arguments, str) else arguments
    except (ValueError, RecursionError):
        return arguments


def _lines(text: str) -> Iterator[str]:
    for line in text.splitlines():
        if (
            len(line) >= SHORTEST_LINE
            and len(bare := _MARGIN.sub("", line, count=1).strip()) >= SHORTEST_LINE
        ):
            yield bare


def _spread(quotes: list[str]) -> list[str]:
    kept = min(len(quotes), MOST_PER_CALL)
    return [quotes[index * len(quotes) // kept] for index in range(kept)]
