"""A stretch of history as plain events, for code that reads it rather than edits it."""

from typing import Any

from msgspec import Struct


class Said(Struct):
    """Text that a person typed or the agent wrote."""

    round: int
    by_person: bool
    text: str
    handle: str


class Exchange(Struct):
    """A tool call with its result."""

    round: int
    tool: str
    input: Any
    """Decoded JSON, or the raw text of a free-form tool."""
    input_handle: str
    input_tokens: int
    output: str = ""
    output_handle: str = ""
    output_tokens: int = 0
    failed: bool = False
    running: bool = False


Event = Said | Exchange
