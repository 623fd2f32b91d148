"""Cache marks. They belong to one request, not to its history, so moving them is no edit."""

from typing import Any

Message = dict[str, Any]

MARK = "cache_control"
MOST_MARKS = 4
_MARK_FIELDS = (MARK, "prompt_cache_breakpoint")
_UNMARKABLE = ("thinking", "redacted_thinking")


def marks_in(value: Any) -> list[Any]:
    """The marks on a message, a block or a list of either. Tool inputs are data, and are not searched."""
    if isinstance(value, list | tuple):
        return [mark for item in value for mark in marks_in(item)]
    if not isinstance(value, dict):
        return []
    return marks_in(value.get("content")) + ([value[MARK]] if value.get(MARK) else [])


def unmarked(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [unmarked(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {k: unmarked(v) if k == "content" else v for k, v in value.items() if k not in _MARK_FIELDS}


def blocks_of(content: Any) -> Any:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def marked(message: Message, mark: Any, block: int | None = None) -> Message:
    """A copy with `mark` on one block: by default the last that can carry it."""
    blocks = list(blocks_of(message.get("content")) or ())
    if block is None:
        block = max((i for i, b in enumerate(blocks) if b.get("type") not in _UNMARKABLE), default=None)
    if block is None:
        return message
    blocks[block] = {**blocks[block], MARK: mark}
    return {**message, "content": blocks}


def is_long(mark: Any) -> bool:
    return isinstance(mark, dict) and mark.get("ttl") == "1h"
