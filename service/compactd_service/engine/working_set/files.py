"""Follows every file through the calls: what it holds now, and how the agent has used it."""

import posixpath
from collections import Counter
from fnmatch import fnmatchcase

from .calls import Call
from .effects import EVERY_FILE, Changed, Effect, Formatted, Replaced, Shown, Written
from .known_text import KnownText


class File:
    """Calls are known by their number, oldest first."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.text = KnownText()
        self.named_by: list[int] = []
        self.changed_by: list[int] = []
        self.written: dict[str, int] = {}
        """The call that last put each line there by an edit."""
        self.quoted: set[str] = set()
        """Lines that an edit quoted and kept."""
        self.formatted_by = -1

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


class Files:
    def __init__(self, calls: list[Call]) -> None:
        self.by_path: dict[str, File] = {}
        self._by_name: dict[str, list[File]] = {}
        self.root = _root(calls)
        for number, call in enumerate(calls):
            for path in dict.fromkeys([*call.files, *(e.path for e in call.effects if isinstance(e, Shown))]):
                self.get(path).named_by.append(number)
            for effect in call.effects:
                self._apply(effect, number, call)

    def get(self, path: str) -> File:
        file = self.by_path.get(path) or self.by_path.get(path := self._resolved(path))
        if file is None:
            file = self.by_path[path] = File(path)
            self._by_name.setdefault(file.name, []).append(file)
        return file

    def _resolved(self, path: str) -> str:
        """One spelling for each file: relative to the root if it is below it."""
        path = posixpath.normpath(path.replace("\\", "/"))
        return path.removeprefix(self.root + "/") if self.root else path

    def _apply(self, effect: Effect, number: int, call: Call) -> None:
        if isinstance(effect, Formatted):
            for file in self._matching(effect.path):
                file.formatted_by = number
                file.text.doubt_line_numbers()
            return
        if isinstance(effect, Changed):
            for file in self._matching(effect.path):
                file.text.forget()
                if effect.path != EVERY_FILE:
                    file.changed_by.append(number)
            return
        file = self.get(effect.path)
        if isinstance(effect, Shown):
            # A diff between commits says nothing of edits made since.
            if effect.exact or not (call.command and effect.first and file.changed_by):
                file.text.see(effect, number)
            return
        for alias in self._aliases(file.path):
            if alias is not file:
                alias.text.forget()
        if file.changed_by[-1:] != [number]:
            file.changed_by.append(number)
        if isinstance(effect, Written):
            file.text.see(Shown(file.path, effect.text.removesuffix("\n").split("\n"), 1, whole=True), number)
        else:
            _edit(file, effect, number)

    def _aliases(self, path: str) -> list[File]:
        """The files that the path may mean, given that the folder of a relative path can be unknown."""
        return [
            file
            for file in self._by_name.get(path.rpartition("/")[2], ())
            if file.path == path
            or (file.path[0] == "/" and file.path.endswith("/" + path))
            or (path[0] == "/" and path.endswith("/" + file.path))
        ]

    def _matching(self, pattern: str) -> list[File]:
        path = self._resolved(pattern)
        if pattern == EVERY_FILE or path == self.root:
            return list(self.by_path.values())
        if "*" in path:
            ending = "*" + path.rpartition("*")[2]
            folder = path.partition("*")[0]
            return [f for f in self.by_path.values() if folder in f.path and fnmatchcase(f.path, ending)]
        return self._aliases(path) or [f for f in self.by_path.values() if f"/{path}/" in f"//{f.path}"]


def _edit(file: File, edit: Replaced, number: int) -> None:
    file.text.replace(edit, number)
    lines = edit.new.split("\n")
    file.quoted.update(set(lines).intersection(edit.old.split("\n")))
    file.written.update(dict.fromkeys([line for line in lines if len(line) >= 16], number))


def _root(calls: list[Call]) -> str:
    """The folder that relative paths start from, going by where commands ran and what paths share."""
    votes = Counter(call.command.folder for call in calls if call.command and call.command.folder[:1] == "/")
    paths = dict.fromkeys(path for call in calls for path in call.files)
    absolute: dict[str, list[str]] = {}
    for path in paths:
        if path[0] == "/":
            absolute.setdefault(path.rpartition("/")[2], []).append(path)
    for path in paths:
        if path[0] != "/" and "/" in path:
            ending = "/" + path.removeprefix("./")
            namesakes = absolute.get(path.rpartition("/")[2], [])[:8]
            votes.update(full.removesuffix(ending) for full in namesakes if full.endswith(ending))
    return votes.most_common(1)[0][0].rstrip("/") if votes else ""
