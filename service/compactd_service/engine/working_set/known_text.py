"""What is known of one file's present text, from the parts that were read and the edits made since."""

from itertools import compress, islice

from msgspec import Struct

from .effects import Replaced, Shown

TELLING_LINE = 16
"""Shorter lines recur too often to say where a run belongs."""
_TELLING_OVERLAP = 30
_MOST_RUNS = 64
_MOST_LINES = 20_000
_PLACES_TRIED = 8
_PLAIN_LINES = 8


class Run(Struct, eq=False):
    """Consecutive lines of a file."""

    lines: list[str]
    sources: list[int]
    """For each line, the number of the call that last showed or wrote it."""
    first: int | None
    exact: bool

    def part(self, start: int, end: int) -> "Run":
        first = self.first and self.first + start
        return Run(self.lines[start:end], self.sources[start:end], first, self.exact)


class KnownText:
    def __init__(self) -> None:
        self.runs: list[Run] = []

    def in_order(self) -> list[Run]:
        return sorted(self.runs, key=lambda run: (run.first is None, run.first))

    def copy(self) -> "KnownText":
        text = KnownText()
        text.runs = [run.part(0, len(run.lines)) for run in self.runs]
        return text

    def forget(self) -> None:
        self.runs = []

    def doubt_line_numbers(self) -> None:
        for run in self.runs:
            run.exact = False

    def see(self, shown: Shown, source: int) -> Run:
        """Joins the lines to the runs that they continue, and cuts out whatever they contradict."""
        lines = shown.lines[:_MOST_LINES]
        new = Run(lines, [source] * len(lines), shown.first, shown.exact and shown.first is not None)
        others: list[Run] = []
        contradicted = False
        for run in [] if shown.whole else self.runs[-_MOST_RUNS:]:
            offset = _offset(run, new)
            if offset is None:
                others.append(run)
            elif _agree(run, new, offset):
                new = _joined(run, new, offset)
            else:
                contradicted = True
                others += _outside(run, new, offset)
        self.runs = others
        if contradicted:
            self.doubt_line_numbers()
        self.runs.append(new)
        return new

    def replace(self, edit: Replaced, source: int) -> None:
        if edit.old and edit.everywhere:
            self._replace_everywhere(edit, source)
            return
        place = self._find(edit) if edit.old else None
        unseen = place is None
        if place is None:
            run = self.see(Shown("", edit.old.split("\n")), source)
            text = "\n".join(run.lines)
            if edit.old not in text:  # too long to keep
                self.forget()
                return
            place = run, text, text.find(edit.old)
        run, text, start = place
        grown = _splice(run, text, start, edit, source)
        old = edit.old.split("\n")
        for other in self.runs:
            if other is not run and (unseen or not (other.exact and run.exact)):
                _trim(other, old)
        self.runs = [other for other in self.runs if other.lines]
        for other in self.runs if grown else ():
            if other is not run and other.first and (run.first is None or other.first > run.first):
                other.first = max(other.first + grown, 1) if run.first else other.first
                other.exact &= run.exact

    def _find(self, edit: Replaced) -> tuple[Run, str, int] | None:
        """The first place that holds the old text after the edit's landmark, or else the first of all."""
        earliest = None
        passed = not edit.after
        for run in self.in_order():
            text = "\n".join(run.lines)
            start = text.find(edit.old)
            if start >= 0 and passed:
                return run, text, start
            if start >= 0:
                earliest = earliest or (run, text, start)
            if not passed and (landmark := text.find(edit.after)) >= 0:
                passed = True
                if (start := text.find(edit.old, landmark)) >= 0:
                    return run, text, start
        return earliest

    def _replace_everywhere(self, edit: Replaced, source: int) -> None:
        same_lines = edit.old.count("\n") == edit.new.count("\n")
        for run in list(self.runs):
            text = "\n".join(run.lines)
            if text.count(edit.old) * len(edit.new) > 50 * _MOST_LINES:
                self.runs.remove(run)
            elif edit.old in text:
                run.lines = text.replace(edit.old, edit.new).split("\n")
                # No one call shows the lines as they now are.
                run.sources = run.sources if same_lines else [min(run.sources)] * len(run.lines)
        if not same_lines:
            self.doubt_line_numbers()


class File:
    """A file's known text, and how the agent has used it. Calls are known by their number."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.name = path.rpartition("/")[2]
        self.extension = self.name.rpartition(".")[2]
        self.text = KnownText()
        self.last_named = 0
        self.changed_by: list[int] = []
        self.written: set[str] = set()
        """The lines that edits put there."""
        self.doubted_by = -1
        """The last call that may have changed the file unseen."""
        self.doubted_because = ""

    @property
    def last_change(self) -> int:
        return self.changed_by[-1] if self.changed_by else -1

    def note_change(self, number: int) -> None:
        if self.last_change != number:
            self.changed_by.append(number)

    def note_doubt(self, number: int, cause: str) -> None:
        self.doubted_by, self.doubted_because = number, cause
        self.text.doubt_line_numbers()


def _splice(run: Run, text: str, start: int, edit: Replaced, source: int) -> int:
    """Makes the edit at a place in the run's text, and returns by how many lines the run grew."""
    top = text.count("\n", 0, start)
    end = top + edit.old.count("\n") + 1
    before = text[text.rfind("\n", 0, start) + 1 : start]
    rest = start + len(edit.old)
    line_end = text.find("\n", rest)
    lines = (before + edit.new + text[rest : line_end if line_end >= 0 else None]).split("\n")
    sources = [source] * len(lines)
    if before:
        sources[0] = run.sources[top]
    run.lines[top:end] = lines
    run.sources[top:end] = sources
    return len(lines) - (end - top)


def _trim(run: Run, old: list[str]) -> None:
    """Cuts off ends that may lie inside replaced text, though they were too plain to be placed there."""
    if run.lines[-1] not in old and run.lines[0] not in old:
        return
    for length in range(min(len(old), len(run.lines), _PLAIN_LINES), 0, -1):
        if run.lines[-length:] == old[:length]:
            del run.lines[-length:], run.sources[-length:]
        if run.lines[:length] == old[-length:]:
            del run.lines[:length], run.sources[:length]
            run.first = run.first and run.first + length


def _offset(run: Run, new: Run) -> int | None:
    """The index in `run` at which `new` starts (negative if above it), or None if they are apart."""
    numbered = None
    if run.first and new.first and run.exact and new.exact:
        numbered = new.first - run.first
        if not -len(new.lines) <= numbered <= len(run.lines):
            return None
        if _agree(run, new, numbered):
            return numbered
    shared = set(new.lines).intersection(run.lines)
    telling = {line for line in shared if len(line) >= TELLING_LINE}
    best, most = numbered, 0
    places = list(compress(range(len(new.lines)), map(telling.__contains__, new.lines)))
    for index in islice(places, 0, None, len(places) // _PLACES_TRIED + 1):
        offset = run.lines.index(new.lines[index]) - index
        ours, theirs = _overlap(run, new, offset)
        if ours == theirs and sum(map(len, ours)) >= min(_TELLING_OVERLAP, sum(map(len, run.lines))):
            return offset
        # Much the same lines in much the same place are two versions of one passage.
        equal = len(telling.intersection(ours).intersection(theirs))
        if equal > max(most, 1) and 3 * equal >= 2 * sum(len(line) >= TELLING_LINE for line in set(ours)):
            best, most = offset, equal
    return best


def _overlap(run: Run, new: Run, offset: int) -> tuple[list[str], list[str]]:
    ours = run.lines[max(offset, 0) : offset + len(new.lines)]
    return ours, new.lines[max(-offset, 0) : max(-offset, 0) + len(ours)]


def _agree(run: Run, new: Run, offset: int) -> bool:
    ours, theirs = _overlap(run, new, offset)
    return ours == theirs


def _joined(run: Run, new: Run, offset: int) -> Run:
    above, below = max(offset, 0), offset + len(new.lines)
    lines = run.lines[:above] + new.lines + run.lines[below:]
    sources = run.sources[:above] + new.sources + run.sources[below:]
    if new.first and (new.exact or not run.first):
        first, exact = new.first - above, new.exact
    elif run.first:
        first, exact = run.first + min(offset, 0), run.exact
    else:
        return Run(lines, sources, None, False)
    return Run(lines, sources, max(first, 1), exact and first >= 1)


def _outside(run: Run, new: Run, offset: int) -> list[Run]:
    parts = run.part(0, max(offset, 0)), run.part(offset + len(new.lines), len(run.lines))
    return [part for part in parts if part.lines]
