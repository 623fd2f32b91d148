"""What commands print: results on standard output, everything else on standard error."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import msgspec

if TYPE_CHECKING:
    from rich.console import RenderableType

# Control characters, line separators, the marks that reorder text, and halves of surrogate pairs.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def safe(text: str) -> str:
    """The text on one line, with whatever a terminal would act on spelled out as an escape."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def tell(text: str) -> None:
    """One line on standard error."""
    print(safe(text), file=sys.stderr)


def complain(text: str) -> None:
    tell(f"compactd: {text}")


def print_json(value: object) -> None:
    """One line of JSON on standard output."""
    # These bytes begin the C1 controls, which JSON leaves bare and some terminals obey.
    line = re.sub(rb"\xc2([\x80-\x9f])", lambda c1: rb"\u%04x" % c1[1][0], msgspec.json.encode(value))
    sys.stdout.flush()
    sys.stdout.buffer.write(line + b"\n")


def show(renderable: "RenderableType") -> None:
    """A rich table or text on standard output. Strings are not read as markup; pass users' through `safe`."""
    from rich.console import Console

    width = None if sys.stdout.isatty() else 200
    console = Console(markup=False, emoji=False, highlight=False, width=width)
    with console.capture() as captured:
        console.print(renderable)
    sys.stdout.write(captured.get())


@contextmanager
def progress(label: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """A bar on standard error, if that is a terminal. Yields a function that advances it by some steps."""
    if not sys.stderr.isatty():
        yield lambda steps: None
        return

    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    columns = TextColumn(safe(label), markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=total)
        yield lambda steps: bar.advance(task, steps)
