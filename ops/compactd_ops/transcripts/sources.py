"""From the paths on a command line to the files behind them."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from compactd_ops.transcripts.records import Note

STANDARD_INPUT = "-"
SUFFIXES = (".json", ".jsonl", ".ndjson", ".jsonl.zst")
MAX_BYTES = 1 << 30


class Source(Struct, frozen=True):
    path: str
    name: str
    """The path below the folder that was named, with no suffix. No two sources of one `find` share it."""
    named: bool = True
    """False for a file found in a folder, which may well be something other than a transcript."""

    def __str__(self) -> str:
        return "standard input" if self.path == STANDARD_INPUT else printable(self.path)

    def load(self) -> bytes:
        """The content, up to one byte more than MAX_BYTES."""
        if self.path == STANDARD_INPUT:
            return sys.stdin.buffer.read(MAX_BYTES + 1)
        with Path(self.path).open("rb") as file:
            return file.read(MAX_BYTES + 1)

    def identity(self) -> tuple[int, int] | None:
        """The device and inode, which links to one file share."""
        try:
            status = os.fstat(sys.stdin.fileno()) if self.path == STANDARD_INPUT else Path(self.path).stat()
        except OSError:
            return None
        return status.st_dev, status.st_ino


def printable(path: str) -> str:
    """A file's name may hold bytes that are no text."""
    return os.fsencode(path).decode(errors="replace")


def find(paths: Iterable[str | Path]) -> tuple[list[Source], list[Note]]:
    """Each file once, in order, and notes on what was left out. A bad path fails later, in `read`."""
    sources: dict[str, Source] = {}
    names: set[str] = set()
    repeats: dict[str, int] = {}
    notes: list[Note] = []
    for given in map(str, paths):
        if given == STANDARD_INPUT:
            found = [Source(given, "stdin")]
        elif Path(given).is_dir():
            found = _search(Path(given), notes)
        else:
            found = [Source(given, Path(given).stem)]
        for source in found:
            real = os.path.realpath(source.path)
            if real in sources:
                notes.append(Note(str(source), f"passed over: the same file as {sources[real]}"))
                continue
            name = source.name
            while name.casefold() in names:
                repeats[source.name] = repeats.get(source.name, 1) + 1
                name = f"{source.name}-{repeats[source.name]}"
            names.add(name.casefold())
            sources[real] = Source(source.path, name, source.named)
    return list(sources.values()), notes


def _search(folder: Path, notes: list[Note]) -> list[Source]:
    found: list[Source] = []
    others = 0

    def unreadable(error: OSError) -> None:
        found.append(Source(error.filename, Path(error.filename).name))

    for parent, folders, files in os.walk(folder, onerror=unreadable):
        folders.sort()
        links = (path for name in folders if (path := Path(parent, name)).is_symlink())
        notes.extend(Note(printable(str(link)), "passed over: a link to a folder") for link in links)
        for path in (Path(parent, name) for name in sorted(files)):
            if path.name.lower().endswith(SUFFIXES) and not path.is_fifo():
                found.append(Source(str(path), str(path.relative_to(folder).with_suffix("")), named=False))
            else:
                others += 1
    if others:
        notes.append(Note(printable(str(folder)), f"passed over files not named .json or .jsonl: {others}"))
    return found
