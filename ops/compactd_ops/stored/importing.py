"""Stores what one file holds: transcripts through the engine, and exported sessions as they were."""

import sys
from contextlib import nullcontext
from io import BufferedReader
from pathlib import Path, PurePath
from typing import cast

from msgspec import Struct

from compactd.errors import CompactdError
from compactd.limits import check_name
from compactd.wire import DEFAULT_NAMESPACE
from compactd_ops.stored.export_file import is_export, read_export
from compactd_ops.stored.transcript import store_transcript
from compactd_ops.transcripts import Note, Source, read
from compactd_ops.transcripts.sources import MAX_BYTES, STANDARD_INPUT, printable
from compactd_service.store import keys
from compactd_service.store.dumps import Change, restore
from compactd_service.store.room import NoRoom, check_room
from compactd_service.store.sessions import Store


class Destination(Struct, frozen=True):
    namespace: str | None
    """None leaves an exported session in its own."""
    prefix: str
    model: str | None


class Imported(Struct):
    namespace: str
    id: str
    change: Change


class Outcome(Struct):
    source: str
    sessions: list[Imported] = []
    notes: list[Note] = []
    problems: list[Note] = []


class _Loaded(Source, frozen=True):
    """A pipe can be read only once."""

    content: bytes = b""

    def load(self) -> bytes:
        return self.content


async def import_source(store: Store, source: Source, to: Destination) -> Outcome:
    """Raises NoRoom. Any other fault is among the outcome's problems."""
    outcome = Outcome(str(source))
    try:
        piped = source.path == STANDARD_INPUT
        with (
            nullcontext(cast(BufferedReader, sys.stdin.buffer))
            if piped
            else Path(source.path).open("rb") as file
        ):
            content = None if is_export(file.peek()) else file.read(MAX_BYTES + 1)
            if content is None:
                await _restore_all(store, file, to, outcome)
    except OSError as error:
        outcome.problems.append(Note(outcome.source, error.strerror or str(error)))
        return outcome
    if content is not None:
        await _store_all(store, _Loaded(source.path, source.name, source.named, content), to, outcome)
    return outcome


async def _restore_all(store: Store, file: BufferedReader, to: Destination, outcome: Outcome) -> None:
    for line, session in read_export(file):
        if isinstance(session, CompactdError):
            outcome.problems.append(Note(outcome.source, str(session), line))
            continue
        namespace, id, dump = to.namespace or session.namespace, to.prefix + session.id, session.dump()
        try:
            check_name("namespace", namespace)
            check_name("session id", id)
            await check_room(store.redis, sum(map(len, (*dump.log, *dump.bodies.values()))))
            change = await restore(store, keys.session_name(namespace, id), dump)
            outcome.sessions.append(Imported(namespace, id, change))
        except NoRoom:
            raise
        except CompactdError as error:
            outcome.problems.append(Note(outcome.source, f"{id:.200}: {error}", line))


async def _store_all(store: Store, source: Source, to: Destination, outcome: Outcome) -> None:
    reading, namespace = read(source), to.namespace or DEFAULT_NAMESPACE
    outcome.notes, outcome.problems = reading.notes, reading.problems
    for transcript in reading.transcripts:
        recorded = transcript.has_recorded_id  # file names repeat from folder to folder
        folder = printable(PurePath(source.name).parent.as_posix())
        id = to.prefix + (transcript.id if recorded or folder == "." else f"{folder}/{transcript.id}")
        if to.model:
            transcript.request["model"] = to.model
        try:
            check_name("session id", id)
            change = await store_transcript(store, store.open(namespace, id), transcript, may_rewind=recorded)
            outcome.sessions.append(Imported(namespace, id, change))
        except NoRoom:
            raise
        except CompactdError as error:
            outcome.problems.append(Note(outcome.source, f"{id:.200}: {error}"))
