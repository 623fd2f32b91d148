"""What an exchange can reveal about a file, or do to one."""

from typing import Literal

from msgspec import Struct


class Shown(Struct):
    """A run of the file's lines."""

    path: str
    lines: list[str]
    first: int | None = None
    exact: bool = True
    """False if `first` is only good for putting runs in order."""
    whole: bool = False


class Written(Struct):
    path: str
    text: str


class Replaced(Struct):
    path: str
    old: str
    new: str
    everywhere: bool = False
    after: str = ""
    """Text that comes earlier in the file, to tell equal places apart."""


class Changed(Struct):
    """Changed in a way that cannot be followed. The path may be a folder or a pattern."""

    path: str
    by_merge: bool = False


class Doubted(Struct):
    """Something ran that leaves most text as it is and does not say what it touched, like a formatter."""

    path: str
    cause: str


class Switched(Struct):
    """The working tree is now on this branch."""

    branch: str
    how: Literal["created", "checked out", "reported"]


class Stashed(Struct):
    """Uncommitted changes were put away, or brought back."""

    back: bool


Effect = Shown | Written | Replaced | Changed | Doubted | Switched | Stashed
EVERY_FILE = "*"
