"""The session as the last middleware of an Anthropic client, or of its twin for a cloud."""

from __future__ import annotations

from copy import copy
from typing import TYPE_CHECKING, Any, cast

import httpx2
from anthropic import APIRequest, BadRequestError, Middleware
from anthropic.lib.tools import BetaAsyncBuiltinFunctionTool, BetaBuiltinFunctionTool

from compactd._wrap.exchange import Attempt, exchange
from compactd._wrap.modes import Mode, finish
from compactd.recall_tool import AsyncRecallTool, RecallTool

if TYPE_CHECKING:
    from compactd import AsyncSession, Session

# `tool_runner` runs only instances of these.
BetaBuiltinFunctionTool.register(RecallTool)
BetaAsyncBuiltinFunctionTool.register(AsyncRecallTool)


def attach(session: Session | AsyncSession, client: Any, mode: Mode) -> Any:
    others = [entry for entry in client.middleware if not isinstance(entry, Compaction)]
    return type(client).copy(client, middleware=[*others, Compaction(session, mode)])


class Compaction(Middleware):
    def __init__(self, session: Session | AsyncSession, mode: Mode) -> None:
        self._session = session
        self._mode = mode

    def handle(self, request: APIRequest, call_next: Any) -> Any:
        return finish(self.handle_async(request, call_next))

    async def handle_async(self, request: APIRequest, call_next: Any) -> Any:
        if request.method.lower() != "post" or request.path != "/v1/messages":
            return await self._mode.call(call_next, request)
        body = cast(dict[str, Any], request.json)
        if (body.get("thread") or {}).get("type") == "create":
            raise _thread_refusal(request)

        async def send(view: dict[str, Any], headers: dict[str, str]) -> Attempt:
            result = await self._mode.call(call_next, _carrying(request, view, headers))
            return Attempt(result, result.http_response)

        return await exchange(self._session, self._mode, "anthropic", body, send)


def _carrying(request: APIRequest, body: dict[str, Any], added: dict[str, str]) -> APIRequest:
    """Like `request.copy(body=...)`, which would first make a deep copy of the whole history."""
    headers = dict(request.headers)
    for name, value in added.items():
        name = next((given for given in headers if given.lower() == name.lower()), name)
        listed = f"{headers.get(name) or ''},{value}".replace(" ", "").strip(",").split(",")
        headers[name] = ",".join(dict.fromkeys(listed))
    derived = copy(request)
    derived.options = copy(request.options)
    derived.options.json_data = body
    derived.options.headers = headers
    return derived


def _thread_refusal(request: APIRequest) -> BadRequestError:
    """The provider's way to decline a thread, on which `tool_runner` goes on with the whole history."""
    message = (
        "A thread keeps the history at the provider, where compactd cannot compact it. Send the whole "
        'history, or start the thread with unsupported_request_behavior="continue_unthreaded".'
    )
    details = {"error_code": "thread_unsupported_request"}
    body = {
        "type": "error",
        "error": {"type": "invalid_request_error", "message": message, "details": details},
    }
    response = httpx2.Response(400, json=body, request=httpx2.Request(request.method, request.url))
    return BadRequestError(message, response=response, body=body)
