"""Keeps track of which known text belongs to the working tree as git moves it about."""

from collections.abc import Collection

from .effects import Switched
from .known_text import File, KnownText

_TRUNKS = ("main", "master")


class Branches:
    def __init__(self, files: Collection[File]) -> None:
        """`files` is a live view of all files."""
        self._files = files
        self._current = ""
        self._parent: str | None = None
        """The branch that the current one was made from, if that was seen."""
        self._on_parent: dict[File, KnownText] = {}
        """What was known of each file that has been changed since."""
        self._left_on: dict[str, dict[File, KnownText]] = {}
        self._stashes: list[tuple[int, dict[File, KnownText]]] = []

    def lose_track(self) -> None:
        """For after a command that may have changed any file."""
        self._stashes, self._parent = [], None

    def before_change(self, file: File) -> None:
        if self._parent is not None and file not in self._on_parent:
            self._on_parent[file] = file.text.copy()

    def switch(self, switch: Switched, number: int) -> bool:
        """Says whether files may have changed."""
        if switch.branch == self._current:
            return False
        moved = switch.how == "checked out" or (switch.how == "reported" and bool(self._current))
        if moved:
            self._move(switch.branch, number)
        self._parent = self._current if switch.how == "created" else None
        self._on_parent = {}
        self._current = switch.branch
        return moved

    def _move(self, branch: str, number: int) -> None:
        # Going back to where a branch started undoes only the changes made on it.
        returns = self._parent == branch or (self._parent == "" and branch in _TRUNKS)
        left = {}
        for file in self._files:
            if file in self._on_parent or (file.text.runs and not returns):
                left[file] = file.text
                file.text = self._on_parent[file] if returns else KnownText()
            # Changes that were never committed come along to the other branch.
            if self._parent != branch or file in left:
                file.note_doubt(number, "git checkout")
        self._left_on[self._current], self._stashes = left, []
        for file, text in self._left_on.pop(branch, {}).items():
            file.text = text
            file.note_doubt(number, "git checkout")

    def stash(self, number: int) -> None:
        self._stashes.append((number, {file: file.text for file in self._files if file.text.runs}))
        for file in self._stashes[-1][1]:
            file.text = KnownText()

    def unstash(self) -> None:
        since, texts = self._stashes.pop() if self._stashes else (0, {})
        for file in self._files:
            file.text = texts[file] if file in texts and file.last_change < since else KnownText()
