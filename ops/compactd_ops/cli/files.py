"""What the commands that work on files share: their flags, their use of all cores, and safe writing."""

import gc
import os
import signal
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
from cyclopts import Parameter

from compactd.errors import CompactdError, InvalidPolicy, InvalidSetting
from compactd.policy import Policy
from compactd_ops.cli.terminal import complain, progress, tell
from compactd_ops.cli.whole_file import whole_file
from compactd_ops.transcripts import Note, Source, find
from compactd_ops.transcripts.sources import STANDARD_INPUT
from compactd_service.tokens import load_vocabulary

VOCABULARY_SECONDS = 30

T = TypeVar("T")

Paths = Annotated[
    str, Parameter(help="Files or folders. With none, or `-`, standard input is read.", allow_config=False)
]
ModelName = Annotated[
    str | None, Parameter(name="--model", help="Count and price for this model, not the recorded one.")
]
Window = Annotated[int | None, Parameter(name="--window", help="The window of a model that is not known.")]


def policy_from(fields_json: str | None, **flags: int | None) -> Policy:
    """The flags fill in what the JSON leaves out."""
    try:
        fields = msgspec.json.decode(fields_json or "{}", type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeEncodeError) as error:
        raise InvalidPolicy(f'--policy takes a JSON object, such as {{"target": 30000}}: {error}') from None
    if unknown := fields.keys() - set(Policy.__struct_fields__):
        raise InvalidPolicy(f"a policy has no {min(unknown)!r}, only {', '.join(Policy.__struct_fields__)}")
    return Policy(**{**flags, **fields})


def sources_of(paths: Sequence[str]) -> list[Source]:
    if not paths and sys.stdin.isatty():
        raise InvalidSetting("name a file or a folder, or pipe a transcript in")
    sources, notes = find(paths or [STANDARD_INPUT])
    tell_of(notes, [])
    return sources


def tell_of(notes: Iterable[Note], problems: Iterable[Note]) -> None:
    for note in notes:
        tell(str(note))
    for problem in problems:
        complain(str(problem))


def on_all_cores(work: Callable[[Source], T], sources: Sequence[Source], label: str) -> Iterator[T]:
    """The result for each source, in their order. `work` must be picklable."""
    # Counts are estimates until the vocabulary is there, so results would depend on timing.
    wait = VOCABULARY_SECONDS if load_vocabulary(VOCABULARY_SECONDS) else 0
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    workers = min(cores, len(sources))
    with ExitStack() as stack:
        results: Iterator[T] = map(work, sources)
        if workers > 1 and all(source.path != STANDARD_INPUT for source in sources):
            pool = ProcessPoolExecutor(workers, initializer=_start_worker, initargs=(wait,))
            stack.callback(pool.shutdown, cancel_futures=True)
            results = pool.map(work, sources)
        advance = stack.enter_context(progress(label, len(sources)))
        try:
            for result in results:
                advance(1)
                yield result
        except BrokenProcessPool:
            raise CompactdError("a worker process was killed, perhaps for want of memory") from None


def _start_worker(wait: float) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends it at once, with no traceback
    load_vocabulary(wait)
    # Parsed JSON is a mass of objects with no cycles. Searching it for them took a seventh of the time.
    gc.freeze()
    gc.set_threshold(100_000)


def refuse_to_overwrite(sources: Iterable[Source], targets: Iterable[Path]) -> None:
    inputs = {source.identity() for source in sources}
    for target in targets:
        if target.exists() and Source(str(target), target.stem).identity() in inputs:
            raise InvalidSetting(f"{target} is one of the inputs; write the output somewhere else")


def write_whole(target: Path, content: bytes) -> None:
    with whole_file(target) as file:
        file.write(content)
