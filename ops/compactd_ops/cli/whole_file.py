"""Writes a file all or nothing, and for its owner's eyes only: transcripts hold whatever the agent saw."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def whole_file(target: Path) -> Iterator[BinaryIO]:
    if target.is_char_device() or target.is_fifo():  # such as /dev/stdout, which must not be replaced
        with target.open("wb") as device:
            yield device
        return
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    descriptor, name = tempfile.mkstemp(dir=target.parent, prefix=".compactd-")
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
        Path(name).replace(target)
    finally:
        Path(name).unlink(missing_ok=True)
