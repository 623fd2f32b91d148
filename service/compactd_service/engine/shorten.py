"""Cuts long text, JSON and tool inputs to a size, keeping the parts that say most."""

import re
from typing import Any

import msgspec

_ERROR_SIGNS = ("ERROR", "FAIL", "FATAL", "rror: ", "rror[", "rror TS", "xception: ", "panic: ", "fatal: ")
_MAX_HITS = 100  # of each sign
_MAX_ERROR_LINE = 400
_LISTING = re.compile(r" *\d+(?:\t|→|\| )")  # a numbered line of a file, which is code and no log
_DIGITS = re.compile(r"\d+")

_JSON_START = re.compile(r"\ufeff?\s*+(?=[\[{])")
_MAX_JSON_DEPTH = 12  # each level scans its value again, so anything deeper is snipped whole
_MAX_JSON_COMMAS = 4_000_000  # each value costs an object, so anything denser is cut as text
_decode_array = msgspec.json.Decoder(list[msgspec.Raw]).decode
_decode_object = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode

_MAX_INPUT_DEPTH = 64
_FIRST_LINE = 120
_FIRST_ITEMS = 8


def shorten(text: str, keep: int, where: str) -> str:
    """`text` in at most `keep` characters, or a bare marker if that is longer.

    The marker says how much is missing and, with `where`, how to get it. JSON stays valid.
    """
    if len(text) <= keep:
        return text
    short = _shorten_json(text, keep, where) or _shorten_lines(text, keep, where)
    return short if len(short) < len(text) else text


def shorten_input(value: Any, keep: int, marker: str) -> Any:
    """A call's arguments with long strings and lists cut, or `value` itself if none is long."""
    return _shorten_value(value, keep, marker, _MAX_INPUT_DEPTH)[0]


def _marker(amount: int | str, unit: str, where: str = "") -> str:
    return f"[snipped {amount} {unit}; {where}]" if where else f"[snipped {amount} {unit}]"


def _shorten_lines(text: str, keep: int, where: str) -> str:
    room = keep - len(_marker(len(text), "characters", where)) - 2
    if room <= 1:
        return _marker(len(text), "characters", where)
    head, tail, whole_lines = _ends(text, room // 2, room - room // 2)
    if not whole_lines:
        return f"{text[:head]}\n{_marker(tail - head, 'characters', where)}\n{text[tail:]}"

    gap_cost = len(_marker(len(text), "lines")) + 1
    errors = _error_lines(text, room // 8, tail, room // 3, gap_cost)
    if errors:  # they take their room from the head: a log's verdict is at its end
        left = room // 2 - sum(end - start + gap_cost for start, end in errors)
        head = text.rfind("\n", 0, left) + 1
    pieces = [text[:head]]
    for start, end in [*errors, (tail, len(text))]:
        if start > head:
            pieces.append(_marker(text.count("\n", head, start), "lines", where) + "\n")
            where = ""  # once is enough
        pieces.append(text[max(start, head) : end])
        head = max(head, end)
    return "".join(pieces)


def _ends(text: str, head_room: int, tail_room: int) -> tuple[int, int, bool]:
    """Where the head ends and the tail starts: between lines, unless that wastes most of the room."""
    head = text.rfind("\n", head_room // 4, head_room) + 1
    tail = text.find("\n", len(text) - tail_room - 1, len(text) - tail_room // 4 - 1) + 1
    return head or head_room, tail or len(text) - tail_room, bool(head and tail)


def _error_lines(text: str, start: int, end: int, room: int, gap_cost: int) -> list[tuple[int, int]]:
    """The spans of the earliest distinct error lines that fit in `room`."""
    if _LISTING.match(text, end):
        return []
    spans = set()
    for sign in _ERROR_SIGNS:
        position = start
        for _ in range(_MAX_HITS):
            hit = text.find(sign, position, end)
            if hit < 0:
                break
            line_start = text.rfind("\n", 0, hit) + 1
            position = text.find("\n", hit) + 1
            if position - line_start <= _MAX_ERROR_LINE:
                spans.add((line_start, position))
    kept, seen = [], set()
    for line_start, line_end in sorted(spans):
        cost = line_end - line_start + gap_cost
        if cost <= room and (shape := _DIGITS.sub("", text[line_start:line_end])) not in seen:
            seen.add(shape)
            kept.append((line_start, line_end))
            room -= cost
    return kept


def _shorten_json(text: str, keep: int, where: str) -> str | None:
    if not (start := _JSON_START.match(text)) or text.count(",") > _MAX_JSON_COMMAS:
        return None
    try:
        compact = msgspec.json.format(text[start.end() :], indent=-1)
        # Even where dropping the layout would do, something goes, so that a marker leads to the original.
        short = _fit(compact, min(keep, len(compact) - 1), where, _MAX_JSON_DEPTH)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None
    return short if "[snipped " in short else None  # else repeated keys went without a word


def _quote(text: str) -> str:
    return msgspec.json.encode(text).decode()


def _fit(source: str, room: int, where: str, depth: int) -> str:
    """One JSON value in `room` characters. What is kept is copied as written, so no number is rounded."""
    if len(source) <= room:
        return source
    if source[0] in "[{" and depth:
        return _fit_container(source, room, where, depth)
    if source[0] != '"':
        return _quote(_marker(len(source), "characters", where))
    text = msgspec.json.decode(source, type=str)
    keep = min(room - 2, len(text) - 1)
    while True:
        short = _quote(_shorten_lines(text, keep, where))
        if len(short) <= room or keep <= 0:
            return short
        keep = keep * room // len(short) - 8  # escapes took more than their share


def _fit_container(source: str, room: int, where: str, depth: int) -> str:
    is_object = source[0] == "{"
    members = _decode_object(source) if is_object else {}
    keys, values = list(members), list(members.values()) if is_object else _decode_array(source)
    count = len(values)

    def gap(missing: int) -> str:
        marker = _quote(_marker(f"{missing} of {count}", "keys" if is_object else "items", where))
        return marker + ":null" if is_object else marker

    room -= len(gap(count)) + 2
    # An array's items are alike, so a few whole ones say most. An object's keys each say something new.
    least = max(len(_quote(where)) + 60, 0 if is_object else room // 3)
    chosen: dict[int, tuple[str, str]] = {}
    spare = room
    for turn in range(count):
        index = count - 1 - turn // 2 if turn % 2 else turn // 2
        label = _quote(keys[index]) + ":" if is_object else ""
        value = str(values[index], "utf-8")
        spare -= len(label) + min(len(value), least) + 1
        if spare < 0:
            break
        chosen[index] = label, value
        room -= len(label) + 1

    # Smallest first, so that what the small ones leave goes to the large.
    written = {}
    for done, index in enumerate(sorted(chosen, key=lambda index: len(chosen[index][1]))):
        label, value = chosen[index]
        value = _fit(value, room // (len(chosen) - done), where, depth - 1)
        written[index] = label + value
        room -= len(value)
    if len(chosen) < count:
        written[(len(chosen) + 1) // 2] = gap(count - len(chosen))
    return source[0] + ",".join(written[index] for index in sorted(written)) + source[-1]


def _shorten_value(value: Any, keep: int, marker: str, depth: int) -> tuple[Any, int]:
    """The value, shortened, and roughly its size in characters."""
    if isinstance(value, str):
        if len(value) > keep:
            first_line = value[: min(keep, _FIRST_LINE)].lstrip().partition("\n")[0].rstrip()
            short = f"{first_line} {marker}".lstrip()
            value = short if len(short) < len(value) else value
        return value, len(value) + 3
    size = 4
    if isinstance(value, dict) and depth:
        members = {}
        for key, member in value.items():
            members[key], member_size = _shorten_value(member, keep, marker, depth - 1)
            size += len(str(key)) + member_size
        return (value if all(members[key] is value[key] for key in value) else members), size
    if isinstance(value, list) and depth:
        items: list[Any] = []
        for item in value:
            # The last few items may be shorter than the marker that would stand for them.
            if size > keep and _FIRST_ITEMS <= len(items) < len(value) - _FIRST_ITEMS:
                return [*items, marker], size + len(marker)
            short_item, item_size = _shorten_value(item, keep, marker, depth - 1)
            items.append(short_item)
            size += item_size
        return (value if all(new is old for new, old in zip(items, value, strict=True)) else items), size
    return value, size
