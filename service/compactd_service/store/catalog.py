"""Finds stored sessions by namespace, id, prefix or last use, a page at a time."""

from collections.abc import AsyncIterator
from typing import Any, NamedTuple

from msgspec import Struct

from compactd.wire import DEFAULT_NAMESPACE
from compactd_service.store import keys

_PAGE = 500


class Selection(Struct, frozen=True):
    """The sessions that meet every condition."""

    namespace: str | None = DEFAULT_NAMESPACE
    """None is every namespace, and goes with neither `ids` nor `prefix`."""
    ids: tuple[str, ...] = ()
    prefix: str = ""
    idle_since: float | None = None


class Found(NamedTuple):
    name: str
    used: float


async def selected(redis: Any, selection: Selection, after: str = "") -> AsyncIterator[Found]:
    """In the order of their names, from the one after `after`."""
    async for names in _pages(redis, selection, after):
        for name, used in zip(names, await redis.zmscore(keys.SESSIONS_BY_USE, names), strict=True):
            if used is not None and (selection.idle_since is None or used < selection.idle_since):
                yield Found(name, used)


async def count_selected(redis: Any, selection: Selection) -> int:
    count = 0
    async for _ in selected(redis, selection):
        count += 1
    return count


async def _pages(redis: Any, selection: Selection, after: str) -> AsyncIterator[list[str]]:
    namespace = selection.namespace
    start = "" if namespace is None else keys.session_name(namespace, selection.prefix)
    if namespace is not None and selection.ids:
        named = {keys.session_name(namespace, id) for id in selection.ids}
        if names := sorted(name for name in named if name > after and name.startswith(start)):
            yield names
        return
    least = f"({after}" if after else f"[{start}"
    while page := await redis.zrangebylex(keys.SESSIONS_BY_NAME, least, f"({start}\x7f", 0, _PAGE):
        names = [name.decode() for name in page]
        yield names
        least = f"({names[-1]}"
