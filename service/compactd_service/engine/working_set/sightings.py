"""Where the agent saw each name, and how much that says about its needing the name again."""

from collections.abc import Callable, Iterator
from functools import partial

from msgspec import Struct

from ..events import Said
from .calls import Call
from .effects import Shown
from .files import Files
from .names import Names
from .passages import Document

_LONGEST_TEXT = 30_000
_MOST_CHARACTERS = 200_000
"""Of results that gave no passages, and again of remarks."""
_OWN_WEIGHT = 3.0
"""Of a name that the agent or a person wrote, against one in a result."""
_CALL_TITLE = 50


class Sighting(Struct):
    place: Callable[[], str]
    """Few are ever written."""
    handle: str
    names: set[bytes]
    weight: float


def in_calls(calls: list[Call], documents: list[Document], files: Files, names: Names) -> Iterator[Sighting]:
    """Latest first."""
    carried: dict[int, set[bytes]] = {}
    for document in documents:
        for passage in document.passages:
            carried.setdefault(passage.source, set()).update(passage.names)
    room = _MOST_CHARACTERS
    for age, call in enumerate(reversed(calls)):
        exchange, known = call.exchange, carried.get(len(calls) - 1 - age, set())
        inputs, outputs = (call.names | known, set()) if call.is_mostly_input else (call.names, known)
        if not outputs and room > 0 and not _was_seen_again(call, files):
            outputs = names.within(call.body[:_LONGEST_TEXT])
            room -= min(len(call.body), _LONGEST_TEXT)
        place = partial(_place, call, files)
        if outputs:
            yield Sighting(place, exchange.output_handle, outputs, _weight(age, outputs))
        if inputs:
            yield Sighting(place, exchange.input_handle, inputs, _OWN_WEIGHT * _weight(age, inputs))


def _place(call: Call, files: Files) -> str:
    return files.resolved(call.files[0]) if call.effects and len(call.files) == 1 else call.title(_CALL_TITLE)


def in_talk(said: list[Said], last_round: int, names: Names) -> Iterator[Sighting]:
    """Latest first."""
    room = _MOST_CHARACTERS
    for remark in reversed(said):
        found = names.within(remark.text[:_LONGEST_TEXT])
        weight = _OWN_WEIGHT * _weight(max(last_round - remark.round, 0), found)
        yield Sighting(lambda: "the conversation", remark.handle, found, weight)
        if (room := room - min(len(remark.text), _LONGEST_TEXT)) < 0:
            return


def _weight(age: int, names: set[bytes]) -> float:
    """A name counts for less the older its source, and the more names stand beside it."""
    return float(1 / ((age + 10) * (len(names) + 10) ** 0.3))


def _was_seen_again(call: Call, files: Files) -> bool:
    """Whether as much of the file is known from later calls as this one showed."""
    shown = [effect for effect in call.effects if isinstance(effect, Shown)]
    return bool(shown) and all(
        sum(len(run.lines) for run in files.by_path[files.resolved(lines.path)].text.runs) >= len(lines.lines)
        for lines in shown
    )
