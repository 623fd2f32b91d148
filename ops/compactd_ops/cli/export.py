"""`compactd export`: stored sessions, as JSON Lines."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import msgspec
from cyclopts import Parameter

from compactd.errors import CompactdError, InvalidSetting
from compactd.wire import DEFAULT_NAMESPACE
from compactd_ops.cli import files, stored
from compactd_ops.cli.exits import Exit
from compactd_ops.cli.options import Json, Namespace, Url
from compactd_ops.cli.starting import checked_url
from compactd_ops.cli.terminal import complain, print_json, progress, tell
from compactd_ops.cli.whole_file import whole_file
from compactd_ops.stored.export_file import closing_line, session_line
from compactd_ops.stored.requests import compacted_request
from compactd_ops.transcripts.sources import printable
from compactd_service.store import keys
from compactd_service.store.catalog import count_selected, selected
from compactd_service.store.dumps import dump
from compactd_service.store.sessions import Store
from compactd_service.tokens import load_vocabulary


def export(
    *ids: stored.Ids,
    url: Url = None,
    namespace: Namespace = DEFAULT_NAMESPACE,
    all_namespaces: stored.AllNamespaces = False,
    prefix: stored.Prefix = "",
    idle_since: stored.IdleSince = None,
    requests: Annotated[
        bool, Parameter(help="Write only the compacted requests.", allow_config=False, show_default=False)
    ] = False,
    out: Annotated[
        Path | None, Parameter(help="Write this file, not standard output.", allow_config=False)
    ] = None,
    force: Annotated[
        bool, Parameter(help="Replace the file if it exists.", allow_config=False, show_default=False)
    ] = False,
    json: Json = False,
) -> Exit:
    """Write stored sessions as JSON Lines, which `import` restores whole.

    With `--requests`, each line holds a session's compacted request: the one that `recompact` rebuilt, or
    else the one that its agent sent last.

    For example:

    ```
    compactd export --all-namespaces --out backup.jsonl
    compactd export --prefix ticket- --requests | jq .request
    ```
    """
    selection = stored.selection_of(ids, namespace, prefix, idle_since, all_namespaces)
    if requests:
        load_vocabulary(files.VOCABULARY_SECONDS)

    async def work(store: Store) -> tuple[int, int]:
        await stored.check_ids(store, selection)
        if not (total := await count_selected(store.redis, selection)):
            raise CompactdError("no stored session matches")
        written = failed = 0
        with _lines_to(out, force) as write, progress("Exporting", total) as advance:
            async for name, _ in selected(store.redis, selection):
                try:
                    if line := await _line(store, name, requests):
                        write(line)
                        written += 1
                except CompactdError as error:
                    complain(f"{'/'.join(keys.parse_session_name(name))}: {error}")
                    failed += 1
                advance(1)
            if failed and out and force and out.is_file():
                raise CompactdError(f"{out} is left as it was, since some sessions could not be exported")
            if not requests:
                write(closing_line(written))
        return written, failed

    written, failed = stored.with_store(checked_url(url), work)
    if json and out:
        print_json({"out": printable(str(out)), "sessions": written, "failed": failed})
    tell(f"Sessions exported: {written:,}." + (f" Failed: {failed:,}." if failed else ""))
    return Exit.FAILED if failed else Exit.OK


async def _line(store: Store, name: str, as_request: bool) -> object:
    namespace, id = keys.parse_session_name(name)
    if as_request:
        if not (request := await compacted_request(store, namespace, id)):
            tell(f"{namespace}/{id}: passed over: it has no history")
        return request
    dumped = await dump(store, name)
    return dumped and session_line(namespace, id, dumped)


@contextmanager
def _lines_to(out: Path | None, force: bool) -> Iterator[Callable[[object], object]]:
    if out is None:
        yield print_json
        return
    _check_target(out, force)
    with whole_file(out) as file:
        yield lambda line: file.write(msgspec.json.encode(line) + b"\n")
        file.flush()
        os.fsync(file.fileno())  # the next step of a move is to delete the sessions
        _check_target(out, force)


def _check_target(out: Path, force: bool) -> None:
    if out.exists() and not out.is_file():
        raise InvalidSetting(f"{out} is not a regular file; leave out --out to write to standard output")
    if out.exists() and not force:
        raise InvalidSetting(f"{out} exists; name another file, or pass --force to replace it")
