"""What a client remembers of its last requests, so that it can find the change in the next one."""

import threading
from array import array
from collections.abc import Callable, Sequence
from itertools import compress, count, islice
from operator import ne
from typing import Any

from cachetools import LRUCache
from msgspec import Struct, json

from compactd._copies import capture, encoded, fingerprint_of
from compactd._view import EMPTY_VIEW, View
from compactd.limits import check_history
from compactd.marks import marks_in
from compactd.policy import FormatName
from compactd.wire import Adopt, Call, Usage

CACHE_BYTES = 512 * 2**20
_BRANCHES = 4  # the main line, and room for side calls
_LONG_HISTORY = 100  # messages
_RECENT_MESSAGES = 16  # among which callers move their cache marks
_MESSAGE_OVERHEAD_BYTES = 700


class Copy(Struct, frozen=True):
    """A history as the client last saw it."""

    messages: list[Any] = []
    ends: "array[int]" = array("q", [0])
    """The bytes of JSON in the first 0, 1, 2... messages."""
    marks: dict[int, list[Any]] = {}
    mended: dict[int, Any] = {}
    """Replacements for messages that held a lone surrogate."""


class Change(Struct, frozen=True):
    keep: int
    added: list[bytes]
    after: Copy
    only_appends: bool


class Snapshot(Struct):
    history: Copy = Copy()
    view: View = EMPTY_VIEW
    hash: bytes | None = None
    memo: bytes = b""
    frame: Any = None
    frame_json: bytes = b""
    frame_marks: list[Any] = []
    format: FormatName | None = None
    call: Call = Call("anthropic", "")
    usage: Usage | None = None
    appended: bool = False
    served_at: float = 0.0

    def adoption(self, known: Sequence[bytes]) -> Adopt:
        bodies = [encoded(message)[0] for message in self.history.messages]
        history = list(map(fingerprint_of, bodies))
        lacking = dict(zip(history, bodies, strict=True))
        for key in known:
            lacking.pop(key, None)
        return Adopt(
            history, list(lacking.values()), self.call, self.view.items(), self.frame_json, self.memo
        )

    def behind(self, messages: Sequence[Any], field: str) -> list[Any] | None:
        """If `messages` begin with this view, because the caller stored it: the history that they mean."""
        length_of_view, originals = len(self.view.hidden), self.history.messages
        if len(messages) < length_of_view or not any(run.written for run in self.view.runs):
            return None
        if _shared(self.view.render(originals), messages, field)[0] < length_of_view:
            return None
        history = originals[:]
        for position, source, length, written in self.view.runs:
            if not written:
                history[source : source + length] = messages[position : position + length]
        history += messages[length_of_view:]
        return history


def _shared(
    copies: list[Any], messages: Sequence[Any], field: str, start: int = 0
) -> tuple[int, dict[int, Any]]:
    """The length of the common prefix, and new copies of the messages in it that differ only in form."""
    restyled: dict[int, Any] = {}
    differ = map(ne, copies[start:], messages[start:]) if start else map(ne, copies, messages)
    for index in compress(count(start), differ):
        copy, body, _ = capture(messages[index], f"{field}[{index}]")
        if fingerprint_of(body) != fingerprint_of(encoded(copies[index])[0]):
            return index, restyled
        restyled[index] = copy
    return min(len(copies), len(messages)), restyled


def find_change(
    snapshots: Sequence[Snapshot], messages: Sequence[Any], field: str
) -> tuple[Snapshot, Sequence[Any], Change]:
    """The snapshot that shares most with `messages`, the history that they stand for, and the change."""
    base, keep, restyled = Snapshot(), -1, dict[int, Any]()
    for snapshot in snapshots:
        shared, copies = _shared(snapshot.history.messages, messages, field)
        if shared < len(snapshot.history.messages) and (history := snapshot.behind(messages, field)):
            messages = history
            shared, copies = _shared(snapshot.history.messages, messages, field)
        if shared > keep or shared == keep == len(snapshot.history.messages):
            base, keep, restyled = snapshot, shared, copies
        if shared == len(snapshot.history.messages):
            break
    return base, messages, change_from(base.history, max(keep, 0), restyled, messages, field)


def guess_change(
    base: Snapshot, messages: Sequence[Any], field: str
) -> tuple[Change, Callable[[], bool]] | None:
    """The change if the caller only appended, as it did last time, and a check of that to make later.

    Comparing a long history takes as long as a round trip, so the check is made during the round trip.
    """
    copies = base.history.messages
    trusted = len(copies) - _RECENT_MESSAGES
    if not base.appended or trusted < _LONG_HISTORY:
        return None
    shared, restyled = _shared(copies, messages, field, trusted)
    if shared < len(copies):
        return None
    verdict: list[bool] = []

    def holds() -> bool:
        if not verdict:
            verdict.append(not any(map(ne, islice(copies, trusted), messages)))
        return verdict[0]

    return change_from(base.history, shared, restyled, messages, field), holds


def change_from(
    before: Copy, keep: int, restyled: dict[int, Any], messages: Sequence[Any], field: str
) -> Change:
    copies, ends = before.messages[:keep], before.ends[: keep + 1]
    marks = {index: found for index, found in before.marks.items() if index < keep and index not in restyled}
    mended = {index: message for index, message in before.mended.items() if index < keep}
    for index, copy in restyled.items():
        copies[index] = copy
        if found := marks_in(copy):
            marks[index] = found
        if index in mended:
            mended[index] = json.decode(encoded(copy)[0])
    added = []
    for index in range(keep, len(messages)):
        copy, body, was_mended = capture(messages[index], f"{field}[{index}]")
        copies.append(copy)
        ends.append(ends[-1] + len(body))
        added.append(body)
        check_history(len(messages), ends[-1])
        if b'"cache_control"' in body and (found := marks_in(copy)):
            marks[index] = found
        if was_mended:
            mended[index] = json.decode(body)
    only_appends = keep == len(before.messages) and all(
        index >= keep - _RECENT_MESSAGES for index in restyled
    )
    return Change(keep, added, Copy(copies, ends, marks, mended), only_appends)


class Memory(Struct, frozen=True):
    """One session's snapshots, newest first, and its pins."""

    snapshots: tuple[Snapshot, ...] = ()
    pins: tuple[bytes, ...] = ()

    def with_snapshot(self, new: Snapshot, replacing: Snapshot | None, pins: tuple[bytes, ...]) -> "Memory":
        others = (snapshot for snapshot in self.snapshots if snapshot is not replacing)
        return Memory((new, *others)[:_BRANCHES], pins)

    def size(self) -> int:
        histories = (snapshot.history for snapshot in self.snapshots)
        held = sum(
            history.ends[-1] + _MESSAGE_OVERHEAD_BYTES * len(history.messages) for history in histories
        )
        return min(held + 2_000, CACHE_BYTES)


class Memories:
    """Every session's memory, in one cache bounded in bytes."""

    def __init__(self) -> None:
        self._cache: LRUCache[tuple[str, str], Memory] = LRUCache(CACHE_BYTES, Memory.size)
        self.lock = threading.Lock()

    def get(self, key: tuple[str, str]) -> Memory:
        with self.lock:
            return self._cache.get(key) or Memory()

    def put(self, key: tuple[str, str], memory: Memory) -> None:
        with self.lock:
            self._cache[key] = memory

    def forget(self, key: tuple[str, str]) -> None:
        with self.lock:
            self._cache.pop(key, None)
