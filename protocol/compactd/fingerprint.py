"""Content hashes, by which originals are stored and handles are made."""

from hashlib import sha256
from typing import Any

from msgspec import json

from compactd.marks import blocks_of

_sorted_json = json.Encoder(order="deterministic").encode


def hashed(data: bytes) -> bytes:
    return sha256(data).digest()[:16]


def fingerprint(message: Any) -> bytes:
    """For an unmarked message. Ignores key order, and whether text is a string or a single block."""
    if isinstance(message, dict) and isinstance(message.get("content"), str):
        message = {**message, "content": blocks_of(message["content"])}
    return hashed(_sorted_json(message))
