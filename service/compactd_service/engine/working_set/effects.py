"""What an exchange can reveal about a file, or do to one."""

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


class Formatted(Struct):
    """A formatter ran, which may or may not have moved things. The path may be a folder or a pattern."""

    path: str


Effect = Shown | Written | Replaced | Changed | Formatted
EVERY_FILE = "*"
