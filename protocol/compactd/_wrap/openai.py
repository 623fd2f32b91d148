"""The session in front of an OpenAI client's `request`.

The SDK has no middleware. Here the body is not yet JSON, so only the view is ever encoded, and the SDK's
retries all happen inside one `prepare`.
"""

from __future__ import annotations

from copy import copy
from functools import partial
from typing import TYPE_CHECKING, Any

from openai import APIStatusError, AsyncStream, NotGiven, Omit, Stream

from compactd._wrap.exchange import Attempt, exchange
from compactd._wrap.modes import Mode
from compactd.policy import FormatName

if TYPE_CHECKING:
    from compactd import AsyncSession, Session

FORMATS: dict[str, FormatName] = {"/chat/completions": "chat", "/responses": "responses"}


def attach(session: Session | AsyncSession, client: Any, mode: Mode) -> Any:
    wrapped = type(client).copy(client)
    plain_request = partial(mode.call, type(wrapped).request, wrapped)

    async def request(cast_to: Any, options: Any, **how: Any) -> Any:
        format = FORMATS.get(options.url.partition("?")[0])
        if format is None or options.method.lower() != "post":
            return await plain_request(cast_to, options, **how)

        async def post(body: dict[str, Any]) -> Attempt:
            carrying = copy(options)
            carrying.json_data, carrying.extra_json = body, None
            try:
                result = await plain_request(cast_to, carrying, **how)
            except APIStatusError as error:
                return Attempt(error, error.response)
            if isinstance(result, Stream | AsyncStream):
                return Attempt(result, result.response)
            return Attempt(result, getattr(result, "http_response", None))

        async def send(view: dict[str, Any], headers: dict[str, str]) -> Attempt:
            if format == "chat" and (counted := _asking_for_usage(view)):
                attempt = await post(counted)
                attempt.hide_usage_chunk = True
                # Some compatible servers do not know the option.
                if not (
                    isinstance(attempt.result, APIStatusError) and "stream_options" in str(attempt.result)
                ):
                    return attempt
            return await post(view)

        merged = {**(options.json_data or {}), **(options.extra_json or {})}
        body = {name: value for name, value in merged.items() if not isinstance(value, Omit | NotGiven)}
        if format == "responses" and body.get("prompt") and not body.get("input"):
            return await plain_request(cast_to, options, **how)  # a stored prompt alone has no history
        result = await exchange(session, mode, format, body, send)
        if isinstance(result, APIStatusError):
            raise result
        return result

    wrapped.request = mode.expose(request)
    return wrapped


def _asking_for_usage(body: dict[str, Any]) -> dict[str, Any] | None:
    """A Chat stream reports usage only on request. None if this is no stream, or the caller has chosen."""
    options = body.get("stream_options") or {}
    if not body.get("stream") or "include_usage" in options:
        return None
    return body | {"stream_options": options | {"include_usage": True}}
