"""Follows every file through the calls, under one path however the calls spell it."""

import posixpath
from collections import Counter

from .branches import Branches
from .calls import Call
from .effects import EVERY_FILE, Changed, Doubted, Effect, Replaced, Shown, Stashed, Switched, Written
from .known_text import TELLING_LINE, File


class Files:
    def __init__(self, calls: list[Call]) -> None:
        self.root = _root(calls)
        self.by_path: dict[str, File] = {}
        self.last_upheaval = -1
        """The last call that may have changed any file at all."""
        self.removed_lines: set[str] = set()
        """Lines that edits took out and did not put back."""
        self._by_name: dict[str, list[File]] = {}
        self._spellings: dict[str, str] = {}
        self._branches = Branches(self.by_path.values())
        self._merging: list[File] = []
        for number, call in enumerate(calls):
            for path in call.files:
                self._get(path).last_named = number
            for effect in call.effects:
                self._apply(effect, number)

    def resolved(self, path: str) -> str:
        """One spelling for each file: relative to the root if it is below it."""
        if path not in self._spellings:
            normal = posixpath.normpath(path.replace("\\", "/"))
            self._spellings[path] = normal.removeprefix(self.root + "/") if self.root else normal
        return self._spellings[path]

    def _get(self, path: str) -> File:
        path = self.resolved(path)
        if path not in self.by_path:
            file = self.by_path[path] = File(path)
            self._by_name.setdefault(file.name, []).append(file)
        return self.by_path[path]

    def _apply(self, effect: Effect, number: int) -> None:
        match effect:
            case Shown():
                file = self._get(effect.path)
                file.last_named = number
                file.text.see(effect, number)
            case Written() | Replaced():
                self._edit(effect, number)
            case Changed():
                self._change(effect, number)
            case Doubted():
                for file in self._matching(effect.path):
                    file.note_doubt(number, effect.cause)
                if effect.cause.startswith("git "):
                    self._branches.lose_track()
                while effect.cause.endswith("--abort") and self._merging:
                    self._merging.pop().text.forget()
            case Switched():
                if self._branches.switch(effect, number):
                    self.last_upheaval = number
            case Stashed(back=True):
                self._branches.unstash()
            case Stashed():
                self._branches.stash(number)

    def _change(self, change: Changed, number: int) -> None:
        for file in self._matching(change.path):
            self._branches.before_change(file)
            file.text.forget()
            if change.by_merge:
                self._merging.append(file)
            elif "*" not in change.path:
                file.note_change(number)
        if "*" in change.path or change.by_merge:
            self.last_upheaval = number
        if change.path == EVERY_FILE:
            self._branches.lose_track()

    def _edit(self, edit: Written | Replaced, number: int) -> None:
        file = self._get(edit.path)
        self._branches.before_change(file)
        for alias in self._aliases(file.path):
            if alias is not file:
                alias.text.forget()
        file.note_change(number)
        if isinstance(edit, Written):
            file.text.see(Shown(file.path, edit.text.removesuffix("\n").split("\n"), 1, whole=True), number)
            return
        file.text.replace(edit, number)
        written = {line for line in edit.new.split("\n") if len(line) >= TELLING_LINE}
        file.written |= written
        self.removed_lines.update([line for line in edit.old.split("\n") if len(line) >= TELLING_LINE])
        self.removed_lines -= written

    def _aliases(self, path: str) -> list[File]:
        """The files that the path may mean, given that the folder of a relative path can be unknown."""
        return [
            file
            for file in self._by_name.get(path.rpartition("/")[2], ())
            if file.path == path
            or (not self.root and (file.path.endswith("/" + path) or path.endswith("/" + file.path)))
        ]

    def _matching(self, pattern: str) -> list[File]:
        """The files that a path, a folder or a pattern with stars may cover."""
        path, files = self.resolved(pattern), self.by_path.values()
        if pattern == EVERY_FILE or path in (self.root, "."):
            return list(files)
        if "*" in path:
            start, end = path.partition("*")[0], path.rpartition("*")[2]
            return [file for file in files if start in file.path and file.path.endswith(end)]
        if pattern[:1] != "/" and not (path in self.by_path and self.by_path[path].text.runs):
            # The shell may have been left in another folder by an earlier call.
            ending = "/" + path.replace("../", "")
            if namesakes := [
                f for f in self._by_name.get(posixpath.basename(path), ()) if f"/{f.path}".endswith(ending)
            ]:
                return namesakes
        return self._aliases(path) or [file for file in files if f"/{path.lstrip('/')}/" in f"/{file.path}"]


def _root(calls: list[Call]) -> str:
    """The folder that relative paths start from, going by where commands ran and what paths share."""
    folders = (pipeline.folder for call in calls if call.command for pipeline in call.command.pipelines[:1])
    votes = Counter(folder for folder in folders if folder[:1] == "/")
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
    return posixpath.normpath(votes.most_common(1)[0][0] or "/").rstrip("/") if votes else ""
