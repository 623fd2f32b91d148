"""`compactd import`: files in, stored sessions out."""

from collections import Counter
from functools import partial
from typing import Annotated

from cyclopts import Parameter

from compactd.errors import CompactdError
from compactd_ops.cli import files
from compactd_ops.cli.exits import Exit
from compactd_ops.cli.options import Json, Url
from compactd_ops.cli.starting import checked_url
from compactd_ops.cli.stored import check_names, with_store
from compactd_ops.cli.terminal import print_json, tell
from compactd_ops.stored.importing import Destination, Outcome, import_source
from compactd_ops.transcripts import Source


def import_(
    *paths: files.Paths,
    url: Url = None,
    namespace: Annotated[
        str | None, Parameter(help="Whose sessions these become. By default an export's own, or `default`.")
    ] = None,
    prefix: Annotated[
        str, Parameter(help="Put this before each id.", allow_config=False, show_default=False)
    ] = "",
    model: files.ModelName = None,
    json: Json = False,
) -> Exit:
    """Store transcripts, or restore what `export` wrote. Needs Redis, but no replica or worker.

    Doing it twice changes nothing, and a file that has grown extends its session. A different session
    under the same id is refused.

    For example:

    ```
    compactd import ~/.claude/projects --namespace laptop
    compactd import backup.jsonl
    ```
    """
    check_names(namespace=namespace, prefix=prefix or None)
    work = partial(_import, checked_url(url), Destination(namespace, prefix, model))
    changes: Counter[str] = Counter()
    failures = 0
    try:
        for outcome in files.on_all_cores(work, files.sources_of(paths), "Importing"):
            files.tell_of(outcome.notes, outcome.problems)
            failures += bool(outcome.problems)
            changes.update(session.change for session in outcome.sessions)
            if json:
                print_json(outcome)
    finally:
        if changes:
            counts = ", ".join(f"{changes[change]:,} {change}" for change in ("new", "extended", "unchanged"))
            tell(f"Sessions: {counts}." + (f" Files with problems: {failures:,}." if failures else ""))
    if not changes and not failures:
        raise CompactdError("found no session")
    return Exit.FAILED if failures else Exit.OK


def _import(url: str, to: Destination, source: Source) -> Outcome:
    return with_store(url, partial(import_source, source=source, to=to))
