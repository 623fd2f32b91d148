"""Scores passages by how likely the agent is to quote them before the next rewrite.

The model is log-linear. Ages count calls, and enter as logarithms.
"""

from collections import Counter
from math import log1p
from operator import mul
from typing import NamedTuple

from .calls import Call
from .files import File
from .passages import Passage

_NEVER = 300


class FileUse(NamedTuple):
    since_named: float
    since_changed: float
    changes: float
    mentions: float
    recent_changes: float
    is_test: float
    is_prose: float
    is_discussed: float
    size: float
    is_no_file: float


class PassageUse(NamedTuple):
    since_shown: float
    since_written: float
    written_share: float
    is_quoted: float
    beside_edit: float
    source_size: float
    by_agent: float
    is_top: float
    is_end: float
    recent_names: float
    called_names: float
    line_length: float
    name_density: float


FILE_WEIGHTS = FileUse(-0.4, -0.2, 0.2, 0.1, 0.0, -0.3, 0.0, 0.3, -0.2, -3.0)
PASSAGE_WEIGHTS = PassageUse(-0.3, -0.2, 0.5, 0.3, 0.3, -0.1, 0.3, 0.3, 0.0, 0.5, 0.3, 0.0, 0.0)


def score(use: tuple[float, ...], weights: tuple[float, ...]) -> float:
    total: float = sum(map(mul, use, weights))
    return total


class Attention:
    """What the agent has been attending to."""

    def __init__(
        self, calls: list[Call], recent_names: set[bytes], called: Counter[bytes], talk: str
    ) -> None:
        self._calls = calls
        self._now = len(calls) - 1
        self._recent_names = recent_names
        self._called = {name for name, count in called.items() if count > 1}
        self._talk = talk

    def _since(self, number: int) -> float:
        return log1p(min(self._now - number, _NEVER) if number >= 0 else _NEVER)

    def of_file(self, file: File) -> FileUse:
        name = file.name.lower()
        return FileUse(
            since_named=self._since(max(file.named_by, default=-1)),
            since_changed=self._since(max(file.changed_by, default=-1)),
            changes=log1p(len(file.changed_by)),
            mentions=log1p(len(file.named_by)),
            recent_changes=log1p(sum(self._now - number < 30 for number in file.changed_by)),
            is_test="test" in name or "spec." in name,
            is_prose=name.endswith((".md", ".mdx", ".rst", ".txt")),
            is_discussed=file.name in self._talk,
            size=log1p(sum(len(run.lines) for run in file.text.runs)),
            is_no_file=0,
        )

    def of_call(self, number: int, lines: int) -> FileUse:
        return FileUse(self._since(number), self._since(-1), 0, 0, 0, 0, 0, 0, log1p(lines), 1)

    def of_passage(self, passage: Passage, file: File | None) -> PassageUse:
        run, start, end = passage.run, passage.start, passage.end
        lines = run.lines[start:end]
        source = max(run.sources[start:end])
        call = self._calls[source]
        written: list[int] = []
        beside = quoted = False
        if file and file.written:
            written = [file.written[line] for line in lines if line in file.written]
            beside = not file.written.keys().isdisjoint(run.lines[max(start - 16, 0) : end + 16])
            quoted = bool(written) and any(len(line) >= 16 for line in file.quoted.intersection(lines))
        return PassageUse(
            since_shown=self._since(source),
            since_written=self._since(max(written, default=-1)),
            written_share=len(written) / len(lines),
            is_quoted=quoted,
            beside_edit=beside,
            source_size=log1p(call.exchange.input_tokens + call.exchange.output_tokens),
            by_agent=call.exchange.input_tokens > call.exchange.output_tokens,
            is_top=start == 0 and run.first == 1,
            is_end=end == len(run.lines),
            recent_names=log1p(len(passage.names & self._recent_names)),
            called_names=log1p(len(passage.names & self._called)),
            line_length=log1p(passage.tokens / len(lines)),
            name_density=log1p(len(passage.names)),
        )
