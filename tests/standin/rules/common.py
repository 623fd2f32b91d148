"""What the rules of every provider use."""

import msgspec


class Rejected(Exception):
    def __init__(self, message, status=400, type="invalid_request_error", code=None):
        super().__init__(message)
        self.message, self.status, self.type, self.code = message, status, type, code


def blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def canonical(block):
    """A block's bytes, less what is no edit: cache marks, nulls, key order, a string for one text block."""
    return msgspec.json.encode(_essence(block), order="sorted")


def _essence(block):
    kept = {key: value for key, value in block.items() if key != "cache_control" and value is not None}
    if kept.get("type") == "tool_result":
        kept["content"] = [_essence(inner) for inner in blocks(kept.get("content"))]
    return kept


def nested(block):
    """The block, and the blocks inside it if it is a tool result."""
    return [block, *blocks(block.get("content"))] if block["type"] == "tool_result" else [block]
