"""What the engine sees of a message, whichever provider's JSON it is in."""

from enum import IntEnum
from typing import Any, Literal

from msgspec import Struct


class Role(IntEnum):
    SYSTEM = 0
    USER = 1  # tool results too
    ASSISTANT = 2


class Kind(IntEnum):
    TEXT = 0
    THINKING = 1
    CALL = 2
    RESULT = 3
    MEDIA = 4
    OPAQUE = 5  # unknown or run by the provider: counted, and kept or dropped only with its round


class Media(Struct, frozen=True):
    kind: Literal["image", "document", "audio"]
    data: str = ""
    """Base64, bare or as a data URL. Empty when the provider fetches it by URL or file id."""
    detail: str = "auto"


class Part(Struct):
    kind: Kind
    text: str = ""
    call_id: str = ""
    name: str = ""
    input: Any = None
    """A call's arguments: decoded JSON, or the raw text of a free-form tool."""
    media: tuple[Media, ...] = ()
    failed: bool = False
    running: bool = False
    """An interim result: its call stays open."""
    essential: bool = False
    """Later requests depend on it, as on a loaded tool or a provider's own summary."""
    citable: bool = False
    cites: bool = False
