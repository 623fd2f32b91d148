"""`compactd sessions`: lists, shows and deletes stored sessions."""

import sys
from datetime import UTC, datetime
from typing import Annotated

from cyclopts import App, Parameter
from msgspec import Struct, msgpack, structs
from rich.table import Column, Table

from compactd.errors import CompactdError, InvalidSetting
from compactd.wire import DEFAULT_NAMESPACE
from compactd_ops.cli import stored
from compactd_ops.cli.exits import Exit
from compactd_ops.cli.options import Json, Namespace, Url
from compactd_ops.cli.starting import checked_url
from compactd_ops.cli.terminal import complain, print_json, progress, safe, show, tell
from compactd_ops.figures import counted
from compactd_service.store import keys
from compactd_service.store.catalog import Found, Selection, selected
from compactd_service.store.rebuilt import load_rebuilt
from compactd_service.store.sessions import Info, Store, check_format

_TABLE_ROWS = 500  # a longer list comes as several tables, so that it need not be held whole

sessions = App(
    name="sessions",
    help="""List, show or delete stored sessions.

For example:

```
compactd sessions list --prefix ticket-
compactd sessions show ticket-42
compactd sessions delete ticket-42
```
""",
)


class Listed(Struct):
    namespace: str
    id: str
    used: datetime
    model: str = ""
    messages: int = 0
    size: int = 0
    history_size: int = 0
    ceiling: int = 0


@sessions.command(name="list")
def list_(
    *ids: stored.Ids,
    url: Url = None,
    namespace: Namespace = DEFAULT_NAMESPACE,
    all_namespaces: stored.AllNamespaces = False,
    prefix: stored.Prefix = "",
    idle_since: stored.IdleSince = None,
    json: Json = False,
) -> Exit:
    """List stored sessions, by id. Sizes are in tokens.

    For example:

    ```
    compactd sessions list --all-namespaces
    compactd sessions list --idle-since 2026-12-01 --json
    ```
    """
    selection = stored.selection_of(ids, namespace, prefix, idle_since, all_namespaces)

    async def work(store: Store) -> Exit:
        await stored.check_ids(store, selection)
        code, count, rows = Exit.OK, 0, []
        async for found in selected(store.redis, selection):
            count += 1
            try:
                rows.append(await _listed(store, found))
            except CompactdError as error:
                complain(f"{'/'.join(keys.parse_session_name(found.name))}: {error}")
                code = Exit.FAILED
            if len(rows) == _TABLE_ROWS:
                _print_list(rows, json, all_namespaces)
                rows = []
        _print_list(rows, json, all_namespaces)
        if not count:
            tell("No stored session matches.")
        return code

    return stored.with_store(checked_url(url), work)


async def _listed(store: Store, found: Found) -> Listed:
    format, info = await store.redis.hmget(keys.SESSION_PREFIX + found.name, "format", "info")
    check_format(int(format or 0))
    listed = Listed(*keys.parse_session_name(found.name), datetime.fromtimestamp(found.used, UTC))
    return structs.replace(listed, **structs.asdict(msgpack.decode(info, type=Info))) if info else listed


def _print_list(rows: list[Listed], json: bool, with_namespace: bool) -> None:
    if json or not rows:
        for row in rows:
            print_json(row)
        return
    figures = (Column(name, justify="right") for name in ("Messages", "History", "View"))
    names = [Column(name, overflow="fold") for name in ("Namespace", "Session")[not with_namespace :]]
    table = Table(*names, "Model", *figures, "Used (UTC)", box=None, pad_edge=False)
    for row in rows:
        sizes = (f"{size:,}" for size in (row.messages, row.history_size, row.size))
        texts = map(safe, (row.namespace, row.id, row.model)[not with_namespace :])
        table.add_row(*texts, *sizes, f"{row.used:%Y-%m-%d %H:%M}")
    show(table)


@sessions.command(name="show")
def show_(
    id: Annotated[str, Parameter(help="The session's id.", allow_config=False)],
    /,
    *,
    url: Url = None,
    namespace: Namespace = DEFAULT_NAMESPACE,
    json: Json = False,
) -> None:
    """Show one session's figures. `export` writes its text.

    For example:

    ```
    compactd sessions show ticket-42 --namespace acme
    ```
    """
    selection = stored.selection_of([id], namespace, "", None)

    async def work(store: Store) -> None:
        await stored.check_ids(store, selection)
        async for found in selected(store.redis, selection):
            await _show(store, await _listed(store, found), json)

    stored.with_store(checked_url(url), work)


async def _show(store: Store, listed: Listed, json: bool) -> None:
    opened = store.open(listed.namespace, listed.id)
    await opened.refresh()
    session, rebuilt = opened.session, await load_rebuilt(store.redis, opened)
    summaries = sum(bool(summary.summarizer) for summary in session.staged.values())
    facts = structs.asdict(listed) | {
        "format": session.steps[-1].memo.call.format if session.steps else None,
        "calls": len(session.steps),
        "rewrites": sum(step.rewrote for step in session.steps),
        "pins": len(session.pins),
        "summaries": summaries,
        "digests": len(session.staged) - summaries,
        "queued": len(session.queued),
        "summarizer_usd": round(session.usd, 6),
        "redis_bytes": await store.redis.memory_usage(opened.key, samples=0),
    }
    report = session.steps[-1].report if session.steps else None
    if json:
        print_json(
            facts | {"policy": session.policy, "report": report, "rebuilt": rebuilt and rebuilt.report}
        )
        return
    for name, value in facts.items():
        print(f"{name.replace('_', ' '):<15} {f'{value:,}' if isinstance(value, int) else safe(str(value))}")
    for title, account in (("Last call", report), ("Rebuilt view", rebuilt and rebuilt.report)):
        if account:
            print(f"\n{title}:", *map(safe, str(account).split("\n")), sep="\n  ")


@sessions.command(name="delete")
def delete(
    *ids: Annotated[str, Parameter(help="Session ids.", allow_config=False)],
    url: Url = None,
    namespace: Namespace = DEFAULT_NAMESPACE,
    prefix: stored.Prefix = "",
    idle_since: stored.IdleSince = None,
    everything: Annotated[
        bool, Parameter(name="--all", help="The whole namespace.", allow_config=False, show_default=False)
    ] = False,
    yes: Annotated[bool, Parameter(help="Do not ask first.", allow_config=False, show_default=False)] = False,
    json: Json = False,
) -> Exit:
    """Delete sessions for good, with their originals, views and summaries.

    It asks first, unless one id is named.

    For example:

    ```
    compactd sessions delete ticket-42
    compactd sessions delete --prefix test- --yes
    compactd sessions delete --namespace acme --all
    ```
    """
    selection = stored.selection_of(ids, namespace, prefix, idle_since)
    if everything != (selection == Selection(namespace)):
        raise InvalidSetting("pass either --all for the whole namespace, or ids, --prefix or --idle-since")
    url = checked_url(url)

    async def find(store: Store) -> list[str]:
        await stored.check_ids(store, selection)
        return [found.name async for found in selected(store.redis, selection)]

    # Only what was counted for the question is deleted, whatever comes to match while it is asked.
    names = stored.with_store(url, find)
    if names and not (yes or len(selection.ids) == 1 or _confirmed(len(names), namespace)):
        tell("Nothing was deleted.")
        return Exit.FAILED

    async def work(store: Store) -> int:
        deleted = 0
        with progress("Deleting", len(names)) as advance:
            for name in names:
                deleted += await store.delete(name, selection.idle_since)
                advance(1)
        return deleted

    deleted = stored.with_store(url, work)
    print_json({"deleted": deleted}) if json else print(f"Sessions deleted: {deleted:,}.")
    return Exit.OK


def _confirmed(count: int, namespace: str) -> bool:
    what = f"{counted(count, 'session')} of namespace {namespace!r}"
    if not sys.stdin.isatty():
        raise InvalidSetting(f"this would delete {what} for good; pass --yes to confirm")
    print(safe(f"Delete {what} for good? [y/N] "), end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
