"""Reads a provider's error to tell whether, and by how much, a request was too big."""

from typing import Literal

from msgspec import Struct


class Rejection(Struct, frozen=True, omit_defaults=True):
    """A provider's refusal that a different view can mend."""

    cause: Literal["tokens", "bytes", "thinking"]
    size: int | None = None
    """The prompt's tokens, where the error states them exactly."""
    window: int | None = None
    """The most tokens that the provider accepts, where the error states it."""
    reply: int = 0
    """Tokens of the reply's allowance that the provider counted against the window."""


def classify(error: object) -> Rejection | None:
    """`error` is an exception, its text or a decoded error body. None: no view can mend it."""
    raise NotImplementedError
