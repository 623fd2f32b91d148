"""Picks the best passages that fit a budget and writes them out as labelled excerpts."""

from collections.abc import Iterator
from itertools import groupby

from msgspec.structs import replace

from ...tokens import estimate
from .known_text import Run
from .passages import Document, Passage

_LABEL_TOKENS = 6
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
            if room - self.tokens < min(whole.tokens, 300) or whole.text in texts:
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
            lines += _section(document, [span for span in map(_without_blank_ends, spans) if span.lines])
        return "\n".join(lines)


def _without_blank_ends(span: tuple[Run, int, int]) -> Run:
    run, start, end = span
    while start < end and not run.lines[start]:
        start += 1
    while start < end and not run.lines[end - 1]:
        end -= 1
    return run.part(start, end)


def _section(document: Document, excerpts: list[Run]) -> list[str]:
    file, title = document.file, f"=== {document.title}"
    if not excerpts:
        return []
    if file is None:
        result = document.passages[0].run
        if result.exact and len(excerpts[0].lines) == len(result.lines):
            return [title, *result.lines]
    doubted = [file is not None and min(excerpt.sources) <= file.doubted_by for excerpt in excerpts]
    caveat = f" (as seen before {file.doubted_because} ran)" if file and any(doubted) else ""
    lines = [title + caveat if all(doubted) else title]
    for excerpt, is_doubted in zip(excerpts, doubted, strict=True):
        if excerpt.first and excerpt.exact and not is_doubted:
            lines.append(f"@@ lines {excerpt.first}-{excerpt.first + len(excerpt.lines) - 1}")
        else:
            lines.append("@@ part" + caveat if is_doubted and not all(doubted) else "@@ part")
        lines += excerpt.lines
    return lines
