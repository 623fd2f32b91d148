"""Picks the best passages that fit a budget and writes them out as labelled excerpts."""

from collections.abc import Iterator
from itertools import groupby

from msgspec.structs import replace

from ...tokens import estimate
from .known_text import Run
from .passages import Document, Passage

_LABEL_TOKENS = 8
_SHORTEST_REPEAT = 80
"""Shorter passages, such as a few closing braces, are alike by chance."""


class Excerpts:
    def __init__(self, hidden: set[int]) -> None:
        """`hidden` holds the numbers of the calls whose text is not in the view."""
        self._hidden = hidden
        self.tokens = 0.0
        self.chosen: dict[Document, list[Passage]] = {}

    def choose(self, ranked: list[tuple[Document, Passage]], room: float) -> None:
        edges: set[tuple[Run, int]] = set()
        texts: set[str] = set()
        for document, whole in ranked:
            if whole.text in texts or room - self.tokens < min(whole.tokens, 300):
                continue
            for passage in self._hidden_parts(whole):
                ends = [(passage.run, passage.start), (passage.run, passage.end)]
                # A passage that touches a chosen one shares its label, and one between two saves a label.
                cost = passage.tokens + _LABEL_TOKENS * (1 - len(edges.intersection(ends)))
                if document not in self.chosen:
                    cost += estimate(document.title) + 2
                if self.tokens + cost <= room:
                    self.tokens += cost
                    self.chosen.setdefault(document, []).append(passage)
                    edges.update(ends)
                    if len(passage.text) >= _SHORTEST_REPEAT:
                        texts.add(passage.text)

    def _hidden_parts(self, passage: Passage) -> Iterator[Passage]:
        run, start = passage.run, passage.start
        sources = run.sources[start : passage.end]
        if self._hidden.issuperset(sources):
            yield passage
            return
        for hidden, group in groupby(sources, self._hidden.__contains__):
            end = start + len(list(group))
            if hidden and (text := "\n".join(run.lines[start:end])).strip():
                tokens = passage.tokens * (len(text) + 1) / (len(passage.text) + 1)
                yield replace(passage, start=start, end=end, text=text, tokens=tokens)
            start = end

    def write(self, documents: list[Document]) -> str:
        lines = []
        for document in filter(self.chosen.__contains__, documents):
            order = {run: place for place, run in enumerate(dict.fromkeys(p.run for p in document.passages))}
            spans: list[tuple[Run, int, int]] = []
            for passage in sorted(self.chosen[document], key=lambda p: (order[p.run], p.start)):
                continues = spans and spans[-1][0] is passage.run and spans[-1][2] == passage.start
                spans.append((passage.run, spans.pop()[1] if continues else passage.start, passage.end))
            lines.append(f"=== {document.title}")
            for run, start, end in spans:
                lines += _labelled(document, run, start, end)
        return "\n".join(lines)


def _labelled(document: Document, run: Run, start: int, end: int) -> list[str]:
    whole = start == 0 and end == len(run.lines)
    while start < end and not run.lines[start]:
        start += 1
    while start < end and not run.lines[end - 1]:
        end -= 1
    lines = run.lines[start:end]
    if not lines or (document.file is None and whole and run.exact):
        return lines
    if document.file and min(run.sources[start:end]) <= document.file.doubted_by:
        return [f"@@ as it was before {document.file.doubted_because}", *lines]
    if run.first and run.exact:
        return [f"@@ lines {run.first + start}-{run.first + end - 1}", *lines]
    return ["@@ part", *lines]
