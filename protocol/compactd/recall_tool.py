"""A tool with which an agent fetches or searches what has left its view."""

from __future__ import annotations

from copy import deepcopy
from typing import TYPE_CHECKING, Any

import msgspec

from compactd._wrap.modes import Async, Mode, Sync, finish
from compactd.errors import InvalidRequest, InvalidSetting, Unavailable, UnknownHandle

if TYPE_CHECKING:
    from anthropic.lib.tools import BetaAsyncBuiltinFunctionTool, BetaBuiltinFunctionTool

    from compactd import AsyncSession, Session
else:  # wrapping an Anthropic client registers the tools as subclasses, so the SDK is not imported here
    BetaAsyncBuiltinFunctionTool = BetaBuiltinFunctionTool = object

PAGE_CHARACTERS = 8_000
DESCRIPTION = (
    "Earlier parts of this conversation may have been shortened, cleared or summarized. The originals are "
    "kept. Give `handle`, from the note left in an original's place, to read it exactly as it was. Give "
    "`query` to search all originals and get their handles. Use this rather than repeating a call that is "
    "slow or has side effects. What it returns is a record of the past: files may have changed since."
)
SCHEMA = {
    "type": "object",
    "properties": {
        "handle": {"type": "string", "description": "The handle of an original."},
        "query": {"type": "string", "description": "Text to search for, such as a file name or an error."},
        "page": {"type": "integer", "description": "Which page of a long answer. The first is 1."},
    },
}


class _Input(msgspec.Struct):
    """Models that must fill in every field send null for those they do not need."""

    handle: str | None = None
    query: str | None = None
    page: int | None = None


class _Recall:
    name = "compactd_recall"
    _mode: Mode
    _session: Session | AsyncSession

    def definition(self, format: str = "anthropic") -> dict[str, Any]:
        """The entry for a request's `tools`. `format` is "anthropic", "chat" or "responses"."""
        named = {"name": self.name, "description": DESCRIPTION}
        schema = deepcopy(SCHEMA)
        match format:
            case "anthropic":
                return {**named, "input_schema": schema}
            case "chat":
                return {"type": "function", "function": {**named, "parameters": schema}}
            case "responses":
                return {"type": "function", **named, "parameters": schema, "strict": False}
        raise InvalidSetting(f'format must be "anthropic", "chat" or "responses", not {format!r}.')

    def to_dict(self) -> Any:
        """The definition, under the name by which the Anthropic SDK asks for it."""
        return self.definition()

    async def _answer(self, input: object) -> str:
        """Always text: a model's mistake or an outage is something for the model to read."""
        try:
            given = msgspec.json.decode(input) if isinstance(input, str) else input
            wanted = msgspec.convert(given, _Input, strict=False)
            return _page(await self._look_up(wanted), 1 if wanted.page is None else wanted.page)
        except (ValueError, InvalidRequest) as error:
            return f"The input cannot be used: {error}"
        except UnknownHandle:
            return (
                "Nothing is kept under that handle. Check it against the note, or search with `query`. "
                "This does not mean that the original call failed or needs repeating."
            )
        except Unavailable:
            return "The originals cannot be reached at the moment. They are not lost: ask again later."

    async def _look_up(self, wanted: _Input) -> str:
        if handle := (wanted.handle or "").strip():
            return await self._mode.call_session(self._session.recall, handle) or "The original is empty."
        if not (query := (wanted.query or "").strip()):
            raise ValueError("give a `handle` or a `query`.")
        hits = await self._mode.call_session(self._session.search, query)
        return "\n\n".join(f"handle {hit.handle} ({hit.what}):\n{hit.excerpt}" for hit in hits) or (
            "No original contains that text. A shorter piece, such as one name, may match. "
            "This does not mean that an earlier call needs repeating."
        )


class RecallTool(_Recall, BetaBuiltinFunctionTool):
    """Call it with the tool's input, as a dict or as JSON text, or list it in `tool_runner`'s tools."""

    _mode = Sync()

    def __init__(self, session: Session) -> None:
        self._session = session

    def call(self, input: object) -> str:
        return finish(self._answer(input))

    __call__ = call


class AsyncRecallTool(_Recall, BetaAsyncBuiltinFunctionTool):
    """`RecallTool` for async code. It takes a sync session too, which it calls on a thread."""

    _mode = Async()

    def __init__(self, session: Session | AsyncSession) -> None:
        self._session = session

    async def call(self, input: object) -> str:
        return await self._answer(input)

    __call__ = call


def _page(text: str, page: int) -> str:
    pages = -(-len(text) // PAGE_CHARACTERS)
    if not 1 <= page <= pages:
        raise ValueError(f"`page` must be from 1 to {pages}.")
    if pages == 1:
        return text
    more = f"; ask for page {page + 1} to read on" if page < pages else ""
    return f"[page {page} of {pages}{more}]\n{text[(page - 1) * PAGE_CHARACTERS : page * PAGE_CHARACTERS]}"
