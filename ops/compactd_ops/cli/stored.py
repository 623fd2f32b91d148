"""What the commands on stored sessions share: the flags that choose sessions, and the way to Redis."""

from collections.abc import Awaitable, Callable, Sequence
from datetime import UTC, datetime
from typing import Annotated, TypeVar

import anyio
from cyclopts import Parameter
from redis import RedisError

from compactd.connection import connect_async, displayed
from compactd.errors import CompactdError, InvalidRequest, InvalidSetting, Unavailable
from compactd.limits import check_name
from compactd_ops.roles import run_loop
from compactd_service.store import keys
from compactd_service.store.catalog import Selection, selected
from compactd_service.store.sessions import Store

T = TypeVar("T")

_TIMEOUT_SECONDS = 60  # a session of the largest size crosses a slow network in one command

Ids = Annotated[str, Parameter(help="Session ids. With none, all that match.", allow_config=False)]
Prefix = Annotated[
    str, Parameter(help="Only ids that begin with this.", allow_config=False, show_default=False)
]
IdleSince = Annotated[
    str | None,
    Parameter(help="Only sessions last used before this date or time, in UTC.", allow_config=False),
]
AllNamespaces = Annotated[bool, Parameter(help="Every namespace.", allow_config=False, show_default=False)]


def with_store(url: str, work: Callable[[Store], Awaitable[T]]) -> T:
    async def main() -> T:
        redis = connect_async(url, socket_timeout=_TIMEOUT_SECONDS, socket_connect_timeout=5)
        try:
            return await work(Store(redis))
        except RedisError as error:
            cause = str(error).rpartition("caused error: ")[2]  # a pipeline's error quotes its command
            raise Unavailable(f"Redis at {displayed(url)} failed: {cause}") from None
        finally:
            with anyio.CancelScope(shield=True):
                await redis.connection_pool.disconnect()

    results: list[T] = []

    async def keep_result() -> None:
        results.append(await main())

    async def supervise() -> None:
        # Ctrl-C cancels a task once, and Python 3.11's wait_for, which redis-py uses, can swallow that.
        # A task group goes on cancelling until its task has ended.
        async with anyio.create_task_group() as group:
            group.start_soon(keep_result)

    run_loop(supervise)
    return results[0]


def check_names(**names: str | None) -> None:
    try:
        for what, name in names.items():
            if name is not None:
                check_name(what, name)
    except InvalidRequest as error:
        raise InvalidSetting(str(error)) from None


def selection_of(
    ids: Sequence[str], namespace: str, prefix: str, idle_since: str | None, all_namespaces: bool = False
) -> Selection:
    check_names(namespace=namespace, prefix=prefix or None)
    for id in ids:
        check_names(id=id)
    if all_namespaces and (ids or prefix):
        raise InvalidSetting("ids and --prefix are within one namespace; leave out --all-namespaces")
    since = None if idle_since is None else _seconds(idle_since)
    return Selection(None if all_namespaces else namespace, tuple(sorted(set(ids))), prefix, since)


def _seconds(text: str) -> float:
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        raise InvalidSetting(
            f"--idle-since takes a date such as 2026-12-31 or 2026-12-31T18:00, not {text!r:.80}"
        ) from None
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()


async def check_ids(store: Store, selection: Selection) -> None:
    """A mistyped id stops the command before it has done anything."""
    if selection.ids:
        named = selected(store.redis, Selection(selection.namespace, selection.ids))
        stored = {keys.parse_session_name(found.name)[1] async for found in named}
        if missing := [id for id in selection.ids if id not in stored]:
            raise CompactdError(
                f"namespace {selection.namespace!r} has no session {', '.join(map(repr, missing))}"
            )
