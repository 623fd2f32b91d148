"""Handles derive from content, so they outlive any one host or Redis.

3fa2b1c4d5e6       a message, by its key
3fa2b1c4d5e6.2     the second part of it
9c01d2e3f4a5-40    the last 40 messages of a history, by its chain hash
"""

import re

_BYTES = 6
HANDLE = re.compile(r"([0-9a-f]{12})(?:\.(\d{1,9})|-(\d{1,9}))?")


def message_handle(key: bytes) -> str:
    return key[:_BYTES].hex()


def part_handle(key: bytes, position: int, parts: int) -> str:
    return message_handle(key) if parts == 1 else f"{message_handle(key)}.{position + 1}"


def span_handle(chain: list[bytes], start: int, stop: int) -> str:
    return f"{message_handle(chain[stop - 1])}-{stop - start}"
