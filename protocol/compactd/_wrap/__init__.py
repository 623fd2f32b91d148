"""Puts a session between an SDK client and its provider. An SDK is imported only when its client is given."""

from __future__ import annotations

import inspect
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar, cast

from compactd._wrap.modes import Async, Sync
from compactd.errors import InvalidSetting

if TYPE_CHECKING:
    from compactd import AsyncSession, Session

SdkClient = TypeVar("SdkClient")


def wrap(session: Session | AsyncSession, client: SdkClient) -> SdkClient:
    """A copy of `client`, on the same connections, whose model calls go through `session`."""
    sdk = _sdk_of(client)
    is_async = inspect.iscoroutinefunction(cast(Any, client).close)
    if inspect.iscoroutinefunction(session.prepare) and not is_async:
        raise InvalidSetting(
            f"A session of an AsyncClient cannot wrap {type(client).__name__}, which is synchronous. "
            "Wrap the SDK's async client, or take the session from a compactd.Client."
        )
    mode = Async() if is_async else Sync()
    wrapped = import_module(f"{__name__}.{sdk}").attach(session, client, mode)
    # Set on the instance because the SDKs treat a subclass differently: it loses its credential provider.
    wrapped.close = mode.expose(_leave_open)
    wrapped.copy = wrapped.with_options = lambda **options: wrap(
        session, type(wrapped).copy(wrapped, **options)
    )
    return cast(SdkClient, wrapped)


def _sdk_of(client: object) -> str:
    for kind in type(client).__mro__:
        if kind.__module__ in ("anthropic._base_client", "openai._base_client") and hasattr(client, "copy"):
            return kind.__module__.partition(".")[0]
    raise InvalidSetting(
        f"wrap takes a client of the anthropic or openai package, not {type(client).__name__}. "
        "With any other, call session.prepare(request) before each model call."
    )


async def _leave_open() -> None:
    """The connections belong to the client that was wrapped, which may be serving other sessions."""
