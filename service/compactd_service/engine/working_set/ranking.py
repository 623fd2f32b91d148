"""Scores passages by how often a token of each is likely to be quoted before the next rewrite.

A score is a weighted sum of features, and the logarithm of that rate but for a constant. The weights come
from a ridge Poisson regression on recorded coding sessions. Counts and ages enter as log(1 + n).
"""

from bisect import bisect_right
from collections import Counter
from itertools import chain
from math import fsum, log1p
from operator import mul
from typing import NamedTuple

from ..events import Said
from .calls import Call
from .files import Files
from .names import Names
from .passages import Document, Passage

_RECENT_TALK = 25
_RECENT_RESULTS = 12
_OLDEST = 300
_USUAL_LINE, _LONG_LINE = 7, 30  # tokens


class DocumentUse(NamedTuple):
    requests_since: float
    """Messages from a person since a call last named it."""
    is_in_recent_results: float
    """As in a search's hits or a compiler's errors."""
    is_test: float
    is_prose: float
    is_unlike_edited_files: float
    is_no_file: float
    """Both are zero for an agent that edits no files, whose results are all that it works with."""


class PassageUse(NamedTuple):
    calls_since_shown: float
    is_agents_own: float
    written_share: float
    is_newer_than_last_edit: float
    size_of_source: float
    tokens_per_line: float
    """Edits quote lines, so this too only tells apart the passages of an agent that edits."""
    names_called_often: float
    names_discussed: float
    """Each name counts for less the more passages hold it."""


DOCUMENT_WEIGHTS = DocumentUse(-0.54, 0.39, 0.5, 0.68, -0.52, -0.33)
PASSAGE_WEIGHTS = PassageUse(-0.26, 0.61, 1.2, 0.4, 0.19, -0.95, 0.33, 0.79)


class Ranking:
    def __init__(self, calls: list[Call], said: list[Said], files: Files, names: Names) -> None:
        self._calls = calls
        self._requests = [event.round for event in said if event.by_person]
        self._discussed = names.within("\n".join(event.text[:6_000] for event in said[-_RECENT_TALK:]))
        called = Counter(chain.from_iterable(call.names for call in calls))
        self._called_often = {name for name, count in called.items() if count > 1}
        self._results = "\n".join(call.body[:4_000] for call in calls[-_RECENT_RESULTS:] if not call.effects)
        self._edited_kinds = {file.extension for file in files.by_path.values() if file.changed_by}
        self._worth: dict[bytes, float] = {}

    def score(self, documents: list[Document]) -> None:
        held = Counter(chain.from_iterable(p.names & self._discussed for d in documents for p in d.passages))
        self._worth = {name: 3 / (count + 2) for name, count in held.items()}
        for document in documents:
            base = sum(map(mul, self._of_document(document), DOCUMENT_WEIGHTS))
            for passage in document.passages:
                passage.score = base + sum(map(mul, self._of_passage(passage, document), PASSAGE_WEIGHTS))

    def _of_document(self, document: Document) -> DocumentUse:
        file, edits = document.file, bool(self._edited_kinds)
        last_round = self._calls[document.last_call].exchange.round
        requests = log1p(len(self._requests) - bisect_right(self._requests, last_round))
        if file is None:
            return DocumentUse(requests, 0, 0, 0, edits, edits)
        name = file.name.lower()
        return DocumentUse(
            requests_since=requests,
            is_in_recent_results=file.name in self._results,
            is_test="test" in name or "spec." in name,
            is_prose=file.extension in ("md", "mdx", "rst", "txt"),
            is_unlike_edited_files=edits and file.extension not in self._edited_kinds,
            is_no_file=0,
        )

    def _of_passage(self, passage: Passage, document: Document) -> tuple[float, ...]:
        """A `PassageUse`, as a plain tuple since there are thousands."""
        file, call, names = document.file, self._calls[passage.source], passage.names
        lines = passage.run.lines[passage.start : passage.end]
        return (
            log1p(min(len(self._calls) - 1 - passage.source, _OLDEST)),
            call.is_mostly_input,
            sum(map(file.written.__contains__, lines)) / len(lines) if file and file.written else 0,
            file is not None and passage.source > file.last_change,
            log1p(call.tokens),
            log1p(min(passage.tokens / len(lines), _LONG_LINE) if self._edited_kinds else _USUAL_LINE),
            log1p(len(names & self._called_often)),
            log1p(fsum(map(self._worth.__getitem__, names & self._discussed))),
        )
