"""Reads a streamed reply on its way to the SDK, for an error at its start and the usage at its end."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import aclosing
from typing import TYPE_CHECKING, Any

import msgspec

from compactd._wrap.modes import Chunks, Mode

if TYPE_CHECKING:
    from httpx2 import Response

EVENT_END = re.compile(rb"\r?\n\r?\n|\r\r")
# These say nothing yet: the Responses API sends the last two before it reports an overflow.
PREAMBLE = ("ping", "keepalive", "response.created", "response.in_progress")


class Tap:
    """Passes a stream's bytes on unchanged, except a usage chunk that the caller did not ask for."""

    def __init__(self, observe: Callable[[Any], object], *, hide_usage_chunk: bool) -> None:
        self._observe = observe
        self._hide_usage_chunk = hide_usage_chunk
        self._usage: dict[str, Any] = {}

    async def open(self, mode: Mode, response: Response) -> dict[str, Any] | None:
        """Reads as far as the first event that says something. Returns that event if it is an error."""
        events = _events(mode.chunks(response))
        held: list[bytes] = []
        error, broken = None, None
        try:
            async for event in events:
                held.append(event)
                data = _decode(event)
                if data and data.get("type") not in PREAMBLE:
                    error = _error_in(data)
                    break
        except Exception as failure:
            # Raised where the SDK reads the stream, which gives it the SDK's own type.
            broken = failure
        mode.substitute(response, self._replay(held, broken, events))
        return error

    async def _replay(self, held: list[bytes], broken: Exception | None, rest: Chunks) -> Chunks:
        async with aclosing(rest):
            for event in held:
                if self._passes(event):
                    yield event
            if broken:
                raise broken
            async for event in rest:
                if self._passes(event):
                    yield event

    def _passes(self, event: bytes) -> bool:
        data = _decode(event) if b'"usage"' in event else {}
        carrier = data.get("message") or data.get("response") or data
        usage = carrier.get("usage") if isinstance(carrier, dict) else None
        if not usage:
            return True
        # Anthropic states the prompt's size at the start, and at the end only what has changed.
        self._usage |= {name: value for name, value in usage.items() if value is not None}
        if data.get("type") != "message_start":
            self._observe({"usage": self._usage})
        return not self._hide_usage_chunk or bool(data.get("choices"))


async def _events(chunks: Chunks) -> Chunks:
    """The same bytes, cut where each server-sent event ends."""
    pending = bytearray()
    async with aclosing(chunks):
        async for chunk in chunks:
            searched = max(0, len(pending) - 3)
            pending += chunk
            while end := EVENT_END.search(pending, searched):
                yield bytes(pending[: end.end()])
                del pending[: end.end()]
                searched = 0
    if pending:
        yield bytes(pending)


def _decode(event: bytes) -> dict[str, Any]:
    """Empty for a comment, `[DONE]` and whatever else is no JSON object, which the SDK will judge."""
    data = b"\n".join(line[5:] for line in event.splitlines() if line.startswith(b"data:"))
    try:
        return msgspec.json.decode(data, type=dict[str, Any])
    except ValueError:
        return {}


def _error_in(data: dict[str, Any]) -> dict[str, Any] | None:
    if data.get("type") == "response.failed":
        return {"error": data["response"].get("error")}
    return data if data.get("error") or data.get("type") == "error" else None
