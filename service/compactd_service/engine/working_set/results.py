"""Reads a tool result: what is wrapping, whether it failed, and which lines of a file it shows."""

import re
from bisect import bisect_left

from ..events import Exchange
from .effects import Shown

LONGEST_TEXT = 200_000
"""Characters of one result or input that are looked at."""

_HEADER = re.compile(r"(?:[A-Z][^\n]{0,2000}\n){1,8}?Output:\n")
_EXIT_CODE = re.compile(r'(?:exited with code|exit code:?|"exit_code":) ?(-?\d+)', re.IGNORECASE)
_REFUSAL = re.compile(r"\W{0,3}(?:tool_use_)?error\b|[\w ]{0,40} (?:failed|rejected|denied)\b", re.IGNORECASE)
_NUMBER = re.compile(r" {0,8}(\d{1,8})(→|\t|\| ?)")
_OMISSION = re.compile(r"truncated(?:…|\.\.\.|\])|\[snipped \d|\[\.\.\. omitted")
_NOTICE = re.compile(r"\[.*\b(?:lines?|truncated)\b.*\]")


def body_of(output: str) -> str:
    """The output without the header and the reminders that a harness puts around it."""
    header = _HEADER.match(output)
    text = output[header.end() if header else 0 : LONGEST_TEXT].removeprefix("\ufeff")
    if text.endswith(("</system-reminder>", "</system-reminder>\n")):
        text = text[: text.rfind("<system-reminder>")].rstrip("\n")
    return text.replace("\r\n", "\n") if "\r" in text else text


def failed(exchange: Exchange) -> bool:
    """Not every format has a flag for failure, so the result's own words count too."""
    if exchange.failed:
        return True
    output = exchange.output
    header = _HEADER.match(output)
    if header or output.startswith(('{"output"', "Exit code")):
        code = _EXIT_CODE.search(header[0] if header else output[:20] + output[-80:])
        return code is not None and code[1] != "0"
    return _REFUSAL.match(output) is not None


def number_prefix(body: str) -> str:
    """The first line's number with its padding and separator, or "" if it has none."""
    number = _NUMBER.match(body)
    return number[0] if number else ""


def numbered_lines(path: str, body: str, whole: bool) -> list[Shown]:
    """The leading run of consecutively numbered lines, without their numbers."""
    start = _NUMBER.match(body)
    if not start:
        return []
    first, mark = int(start[1]), start[2]
    rows = body.split("\n")
    end = len(rows) - (len(body) >= LONGEST_TEXT)

    def in_sequence(index: int) -> bool:
        return rows[index].partition(mark)[0].strip() == str(first + index)

    if end and not in_sequence(end - 1):
        end = bisect_left(range(end), True, key=lambda index: not in_sequence(index))
    lines = [row.partition(mark)[2] for row in rows[:end]]
    return [Shown(path, lines, first, whole=whole and first == 1)] if lines else []


def plain_lines(path: str, body: str, first: int | None, exact: bool, whole: bool) -> list[Shown]:
    """The lines of an unnumbered listing, up to the place where a harness left some out."""
    omission = (
        _OMISSION.search(body) if "truncated" in body or "[snipped" in body or "omitted" in body else None
    )
    lines = body[: omission.start() if omission else None].split("\n")
    if omission or len(body) >= LONGEST_TEXT - 4_000:
        lines.pop()
    if len(lines) > 2 and lines[0].startswith("Total output lines:"):
        del lines[:2]
    if lines and _NOTICE.fullmatch(lines[-1][:300]):
        lines.pop()
    while lines and not lines[-1]:
        lines.pop()
    return [Shown(path, lines, first, exact and first is not None, whole)] if lines else []
