"""Scores passages by how often a token of each is likely to be quoted before the next rewrite.

A score is a weighted sum of features, and the logarithm of that rate but for a constant. The weights come
from a ridge Poisson regression on recorded coding sessions. Counts and ages enter as log(1 + n).
"""

from bisect import bisect_right
from collections import Counter
from itertools import chain
from math import fsum, log1p, sqrt
from operator import mul
from typing import NamedTuple

from ..events import Said
from .calls import Call
from .files import Files
from .known_text import File
from .names import Names
from .passages import Document, Passage

_RECENT_TALK = 25
_RECENT_REQUESTS = 4
_RECENT_RESULTS = 12
_LONGEST_REQUEST = 2_000
_FEW_PASSAGES = 3
_OLDEST = 300
_USUAL_LINE, _LONG_LINE = 7, 30  # tokens


class DocumentUse(NamedTuple):
    requests_since: float
    """Messages from a person since a call last named it."""
    size: float
    is_asked_about: float = 0
    is_in_recent_results: float = 0
    """As in a search's hits or a compiler's errors."""
    was_changed: float = 0
    is_test: float = 0
    is_prose: float = 0
    is_outside_the_root: float = 0
    is_unlike_edited_files: float = 0
    """Zero for an agent that edits no files, whose results are all that it works with."""


class SourceUse(NamedTuple):
    """Of the call that last showed or wrote a passage."""

    calls_since_shown: float
    is_agents_own: float
    is_newer_than_last_edit: float
    size: float


DOCUMENT_WEIGHTS = DocumentUse(
    requests_since=-0.43,
    size=-0.19,
    is_asked_about=0.35,
    is_in_recent_results=0.36,
    was_changed=0.12,
    is_test=0.24,
    is_prose=0.8,
    is_outside_the_root=-0.88,
    is_unlike_edited_files=-0.18,
)
SOURCE_WEIGHTS = SourceUse(
    calls_since_shown=-0.26, is_agents_own=0.45, is_newer_than_last_edit=0.48, size=0.24
)
WRITTEN_SHARE_WEIGHT = 1.12
LINE_LENGTH_WEIGHT = -0.95
"""Edits quote lines, so this too only tells apart the passages of an agent that edits."""
CALLED_SHARE_WEIGHT = 1.31
"""For the share of its names that the agent's calls hold."""
DISCUSSED_WEIGHT = 0.55
"""For its names that were talked about. Each counts for less the more passages hold it."""
BELOW_EDIT_WEIGHT = 0.4
"""Agents work down a file: what follows its latest edit gains this, and what precedes it loses as much."""
NEIGHBOURS_WEIGHT = 0.2
REQUESTED_WEIGHT = 1.5
"""For a passage that is one of few to hold a name from the person's newest message. Set, not fitted."""


class Ranking:
    def __init__(self, calls: list[Call], said: list[Said], files: Files, names: Names) -> None:
        self._calls = calls
        self._has_root = bool(files.root)
        requests = [event for event in said if event.by_person]
        self._requests = [event.round for event in requests]
        self._requested = names.within(requests[-1].text[:_LONGEST_REQUEST]) if requests else set()
        self._asked = "\n".join(event.text[:12_000] for event in requests[-_RECENT_REQUESTS:])
        self._discussed = self._requested | names.within(
            "\n".join(event.text[:6_000] for event in said[-_RECENT_TALK:])
        )
        self._called = set[bytes]().union(*(call.names for call in calls))
        self._results = "\n".join(call.body[:4_000] for call in calls[-_RECENT_RESULTS:] if not call.effects)
        self._edited_kinds = {file.extension for file in files.by_path.values() if file.changed_by}
        self._worth: dict[bytes, float] = {}

    def score(self, documents: list[Document]) -> None:
        held = Counter(chain.from_iterable(p.names & self._discussed for d in documents for p in d.passages))
        self._worth = {name: 3 / (count + 2) for name, count in held.items()}
        requested = {name for name in self._requested if held[name] <= _FEW_PASSAGES}
        for document in documents:
            base = sum(map(mul, self._of_document(document), DOCUMENT_WEIGHTS))
            sources = {
                source: sum(map(mul, self._of_source(source, document.file), SOURCE_WEIGHTS))
                for source in {passage.source for passage in document.passages}
            }
            own = [sources[p.source] + self._of_text(p, document.file) for p in document.passages]
            # Edits run across the ends of passages, so each takes after its neighbours.
            around = zip(own[:1] + own, own, own[1:] + own[-1:], strict=False)
            for passage, (above, score, below) in zip(document.passages, around, strict=True):
                passage.score = base + score + NEIGHBOURS_WEIGHT * (above + below - 2 * score)
                if not requested.isdisjoint(passage.names):
                    passage.score += REQUESTED_WEIGHT
            _favour_what_follows_the_edit(document)

    def _of_document(self, document: Document) -> DocumentUse:
        file, edits = document.file, bool(self._edited_kinds)
        last_round = self._calls[document.last_call].exchange.round
        requests = log1p(len(self._requests) - bisect_right(self._requests, last_round))
        size = log1p(sum(passage.tokens for passage in document.passages))
        if file is None:
            return DocumentUse(requests, size, is_unlike_edited_files=edits)
        name = file.name.lower()
        return DocumentUse(
            requests,
            size,
            is_asked_about=file.name in self._asked,
            is_in_recent_results=file.name in self._results,
            was_changed=bool(file.changed_by),
            is_test="test" in name or "spec." in name,
            is_prose=file.extension in ("md", "mdx", "rst", "txt"),
            is_outside_the_root=self._has_root and file.path[0] == "/",
            is_unlike_edited_files=edits and file.extension not in self._edited_kinds,
        )

    def _of_source(self, source: int, file: File | None) -> SourceUse:
        call, age = self._calls[source], min(len(self._calls) - 1 - source, _OLDEST)
        is_newer = file is not None and source > file.last_change
        return SourceUse(log1p(age), call.is_mostly_input, is_newer, log1p(call.tokens))

    def _of_text(self, passage: Passage, file: File | None) -> float:
        """Weighted here, feature by feature, since there are thousands and most features are zero."""
        names, height = passage.names, passage.end - passage.start
        line = min(passage.tokens / height, _LONG_LINE) if self._edited_kinds else _USUAL_LINE
        score = LINE_LENGTH_WEIGHT * log1p(line)
        score += CALLED_SHARE_WEIGHT * len(names & self._called) / (len(names) + 1)
        if discussed := names & self._discussed:
            score += DISCUSSED_WEIGHT * log1p(fsum(map(self._worth.__getitem__, discussed)))
        if file and file.written:
            lines = passage.run.lines[passage.start : passage.end]
            score += WRITTEN_SHARE_WEIGHT * sum(map(file.written.__contains__, lines)) / height
        return score


def _favour_what_follows_the_edit(document: Document) -> None:
    if not (document.file and document.file.changed_by):
        return
    edit, passages = document.file.last_change, document.passages
    edited = [
        at for at, p in enumerate(passages) if p.source >= edit and edit in p.run.sources[p.start : p.end]
    ]
    if edited:
        for distance, passage in enumerate(passages[edited[-1] + 1 :], 1):
            passage.score += BELOW_EDIT_WEIGHT / sqrt(distance)
        for distance, passage in enumerate(reversed(passages[: edited[0]]), 1):
            passage.score -= BELOW_EDIT_WEIGHT / sqrt(distance)
