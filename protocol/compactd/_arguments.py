"""Checks what a session's methods are given, so that the error names the argument."""

from compactd import wire
from compactd._copies import capture, mended
from compactd.errors import InvalidRequest

_LARGEST_NUMBER = 2**53


def check_number(name: str, value: object) -> None:
    if isinstance(value, bool) or not (isinstance(value, int | float) and abs(value) < _LARGEST_NUMBER):
        raise InvalidRequest(f"{name} must be a finite number, not {value!r:.80}")


def text_of(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise InvalidRequest(f"{name} must be a string, not {value!r:.80}")
    return mended(value)


def pin_of(message: object) -> wire.Pin:
    if isinstance(message, int):
        check_number("the pinned index", message)
        return wire.Pin(index=message)
    if isinstance(message, str):
        return wire.Pin(handle=mended(message))
    return wire.Pin(capture(message, "the pinned message")[1])
