"""Chooses what to carry through a rewrite, and writes it out."""

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from itertools import groupby
from math import exp

from ..events import Event, Exchange, Said
from . import facts, ranking
from .calls import Call, read
from .files import File, Files
from .known_text import Run
from .names import Names
from .passages import Document, Passage, spans
from .results import LONGEST_TEXT

FACTS_SHARE = 0.05
NAMES_SHARE = 0.10
_LABEL_TOKENS = 9
_LONGEST_OUTPUT = 12_000
_RECENT_CALLS = 8


def estimate(text: str) -> float:
    return len(text.encode(errors="replace")) / 3.3 + 1


class WorkingSet:
    """What is worth keeping of `events`, given that rounds from `recent_from` on stay in the view."""

    def __init__(self, events: Sequence[Event], recent_from: int) -> None:
        self._calls = calls = [read(event) for event in events if isinstance(event, Exchange)]
        self._said = [event for event in events if isinstance(event, Said)]
        self._recent_from = recent_from
        self._files = Files(calls)
        self._names = names = Names()
        self._input_names = [names.within("\n".join(call.strings)) for call in calls]
        talk = "\n".join(said.text[:4_000] for said in self._said[-6:])
        recent = names.within(talk).union(*self._input_names[-_RECENT_CALLS:])
        called: Counter[bytes] = Counter()
        for found in self._input_names:
            called.update(found)
        self._attention = ranking.Attention(calls, recent, called, talk)
        self._density = [_density(call) for call in calls]
        self._passages = [*self._file_passages(), *self._other_passages()]
        self._ranked = sorted(self._passages, key=lambda passage: -passage.score)
        self._usefulness: dict[str, float] = {}
        for passage in reversed(self._ranked):
            self._usefulness[self._handle(passage.run.sources[passage.start])] = exp(passage.score)

    def wanted(self, budget: int) -> int:
        """The tokens worth spending if all older rounds left the view."""
        old = [
            p
            for p in self._passages
            if self._calls[p.run.sources[p.start]].exchange.round < self._recent_from
        ]
        if not any(call.exchange.round < self._recent_from for call in self._calls[:1]):
            return 0
        return max(min(budget, round(sum(passage.tokens for passage in old) * 1.3) + 300), 0)

    def usefulness(self, handle: str) -> float:
        """Higher for an input or result that the agent is more likely to need again."""
        return self._usefulness.get(handle, 0.0)

    def render(self, budget: int, in_view: Container[str]) -> str:
        """At most about `budget` tokens of text that repeats nothing whose handle is `in_view`."""
        lists = self._facts(budget * FACTS_SHARE, in_view)
        room = budget - estimate(lists)
        chosen, spent = self._choose(room - budget * NAMES_SHARE, in_view)
        index = self._index(room - spent, chosen, in_view, lists)
        return "\n\n".join(filter(None, [lists, self._excerpts(chosen), index]))

    def _handle(self, number: int) -> str:
        call = self._calls[number]
        exchange = call.exchange
        return (
            exchange.input_handle
            if exchange.input_tokens > exchange.output_tokens
            else exchange.output_handle
        )

    def _cut(
        self, document: Document, run: Run, file: File | None, use: ranking.FileUse
    ) -> Iterator[Passage]:
        base = ranking.score(use, ranking.FILE_WEIGHTS)
        for start, end in spans(run.lines):
            text = "\n".join(run.lines[start:end])
            tokens = (len(text) + 1) * self._density[run.sources[start]]
            passage = Passage(document, run, start, end, text, self._names.within(text), tokens)
            passage.score = base + ranking.score(
                self._attention.of_passage(passage, file), ranking.PASSAGE_WEIGHTS
            )
            yield passage

    def _file_passages(self) -> Iterator[Passage]:
        for file in self._files.by_path.values():
            if file.text.runs:
                document = Document(file.path, True, max(file.named_by, default=0), file.formatted_by)
                use = self._attention.of_file(file)
                for run in file.text.in_order():
                    yield from self._cut(document, run, file, use)

    def _other_passages(self) -> Iterator[Passage]:
        seen = set()
        changed = [(f.changed_by[-1], f.name) for f in self._files.by_path.values() if f.changed_by]
        for number in reversed(range(len(self._calls))):
            call = self._calls[number]
            key = (call.exchange.tool, *call.strings)
            if key in seen or call.effects or call.failed:
                continue
            seen.add(key)
            text = call.body[:_LONGEST_OUTPUT]
            if self._handle(number) != call.exchange.output_handle:
                text = max(call.strings, key=len, default="")[:_LONGEST_OUTPUT]
            about = text + " ".join(call.files)
            if len(text) < 80 or any(when > number and name in about for when, name in changed):
                continue
            lines = text.strip("\n").split("\n")
            document = Document(f"{call.title()} [{self._handle(number)}]", False, number)
            run = Run(lines, [number] * len(lines), None, False)
            yield from self._cut(document, run, None, self._attention.of_call(number, len(lines)))

    def _facts(self, room: float, in_view: Container[str]) -> str:
        lines = []
        for heading, items in (
            ("Open errors:", facts.open_errors(self._calls, in_view)),
            ("Started and not seen to finish:", facts.running_tasks(self._calls, in_view)),
            ("Files changed, latest first:", facts.changed_files(self._files)),
            ("Commands run more than once:", facts.repeated_commands(self._calls, in_view)),
        ):
            pending = [heading]
            for item in items:
                if (cost := estimate("\n".join([*pending, item]))) <= room:
                    room -= cost
                    lines += [*pending, item]
                    pending = []
        return "\n".join(lines)

    def _choose(self, room: float, in_view: Container[str]) -> tuple[set[Passage], float]:
        hidden = {number for number in range(len(self._calls)) if self._handle(number) not in in_view}
        chosen: set[Passage] = set()
        documents: set[Document] = set()
        edges: set[tuple[Run, int]] = set()
        texts: set[str] = set()
        spent = 0.0
        for passage in self._ranked:
            run = passage.run
            if hidden.isdisjoint(run.sources[passage.start : passage.end]) or passage.text in texts:
                continue
            cost = passage.tokens + _LABEL_TOKENS * (
                1 - ((run, passage.start) in edges) - ((run, passage.end) in edges)
            )
            if passage.document not in documents:
                cost += estimate(passage.document.title)
            if spent + cost <= room:
                spent += cost
                chosen.add(passage)
                documents.add(passage.document)
                texts.add(passage.text)
                edges.update([(run, passage.start), (run, passage.end)])
        return chosen, spent

    def _excerpts(self, chosen: set[Passage]) -> str:
        out: list[str] = []
        kept = sorted(
            (p for p in self._passages if p in chosen),
            key=lambda p: (p.document.is_file, p.document.position),
        )
        for document, group in groupby(kept, key=lambda passage: passage.document):
            out.append(f"=== {document.title}")
            excerpts: list[list[Passage]] = []
            for passage in group:
                if excerpts and excerpts[-1][-1].run is passage.run and excerpts[-1][-1].end == passage.start:
                    excerpts[-1].append(passage)
                else:
                    excerpts.append([passage])
            for excerpt in excerpts:
                run, start, end = excerpt[0].run, excerpt[0].start, excerpt[-1].end
                out.append(
                    f"@@ lines {run.first + start}-{run.first + end - 1}" if run.first and run.exact else "@@"
                )
                out += run.lines[start:end]
        return "\n".join(out)

    def _index(self, room: float, chosen: set[Passage], in_view: Container[str], lists: str) -> str:
        visible = self._names.within(lists).union(*(passage.names for passage in chosen))
        weights: dict[bytes, float] = {}
        origin: dict[bytes, int] = {}
        for number, call in enumerate(self._calls):
            age = len(self._calls) - number
            for handle, found, weight in (
                (call.exchange.input_handle, self._input_names[number], 4.0),
                (call.exchange.output_handle, self._names.within(call.body[:LONGEST_TEXT]), 1.0),
            ):
                if handle in in_view:
                    visible |= found
                    continue
                weight /= (age + 10) * (len(found) + 10) ** 0.5
                for name in found:
                    weights[name] = weights.get(name, 0.0) + weight
                    origin[name] = number
        groups: dict[int, list[str]] = {}
        for name in sorted(
            weights.keys() - visible, key=lambda name: (-weights[name] / (len(name) + 8), name)
        ):
            cost = len(name) / 4 + 1 + (0 if origin[name] in groups else 20)
            if cost > room:
                break
            room -= cost
            groups.setdefault(origin[name], []).append(name.decode())
        lines = [
            f"{self._calls[n].title()[:50]} [{self._handle(n)}]: {' '.join(groups[n])}"
            for n in sorted(groups)
        ]
        return "\n".join(["Names that left the view:", *lines]) if lines else ""


def _density(call: Call) -> float:
    """Tokens for each character of the text that the call showed or wrote."""
    exchange = call.exchange
    if exchange.input_tokens > exchange.output_tokens:
        return min(exchange.input_tokens / (sum(map(len, call.strings)) + 1), 0.3)
    return exchange.output_tokens / (len(exchange.output) + 1)
