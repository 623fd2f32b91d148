"""One model call: prepare, send, recover while that helps, observe."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeAlias

from msgspec import Struct

from compactd._wrap.modes import Mode
from compactd._wrap.streams import Tap
from compactd.errors import ContextOverflow, NotOverflow
from compactd.overflow import classify
from compactd.policy import FormatName

if TYPE_CHECKING:
    from httpx2 import Response

    from compactd import AsyncSession, Session

MAX_RECOVERIES = 8
"""An error that states no size sheds a fifth of the view, so this many reach a sixth of it."""


class Attempt(Struct):
    """What came of sending a view."""

    result: Any
    """For the SDK or its caller: a reply, a stream, or the provider's error."""
    response: Response | None = None
    """None if the SDK has already parsed the reply into `result`."""
    hide_usage_chunk: bool = False


Send: TypeAlias = Callable[[dict[str, Any], dict[str, str]], Awaitable[Attempt]]
"""Takes the body, and headers to add. The request's own headers, with its credentials, never come here."""


async def exchange(
    session: Session | AsyncSession, mode: Mode, format: FormatName, request: dict[str, Any], send: Send
) -> Any:
    """The result of the last attempt. An error that no view can mend is handed on as it came."""
    prepared = await mode.call_session(session.prepare, request, format=format)
    recoveries = 0
    while True:
        body = dict(prepared.request)
        headers = body.pop("extra_headers", {})
        body |= body.pop("extra_body", {})
        attempt = await send(body, headers)
        error = await _settle(mode, attempt, prepared.observe, streamed=bool(body.get("stream")))
        if error is None or classify(error) is None:
            return attempt.result
        refused = attempt.response
        try:
            if recoveries == MAX_RECOVERIES:
                raise ContextOverflow(f"the provider refused {recoveries + 1} views in a row: {error!s:.300}")
            prepared = await mode.call_session(prepared.recover, error)
        except NotOverflow:
            refused = None
            return attempt.result
        finally:
            if refused:
                await mode.close(refused)
        recoveries += 1


async def _settle(mode: Mode, attempt: Attempt, observe: Callable[[Any], object], streamed: bool) -> object:
    """The provider's error, or None once the reply's usage is observed or is going to be."""
    response = attempt.response
    if response is None:
        observe(attempt.result)
    elif not response.is_success:
        await mode.read(response)
        return f"Error code: {response.status_code} - {response.text}"
    elif streamed:
        return await Tap(observe, hide_usage_chunk=attempt.hide_usage_chunk).open(mode, response)
    else:
        await mode.read(response)
        with suppress(ValueError):  # a body that is no JSON is for the SDK to report
            observe(response.json())
    return None
