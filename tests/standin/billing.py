"""Counts tokens without tiktoken, in about each model's ratio to it, and bills the prompt cache."""

import re
from functools import lru_cache
from typing import NamedTuple

import msgspec
import xxhash

from tests.standin.rules import THINKING, blocks, canonical, nested

PIECE = re.compile(r" ?[A-Za-z]{1,9}|\d{1,3}| ?[!-/:-@\[-`{-~]{1,3}|\s+|.")
MEDIA = ("image", "image_url", "input_image", "input_file", "file", "base64")
CALLS = ("tool_use", "function", "function_call")
MEDIA_TOKENS = 1_000
HIDDEN_THINKING_TOKENS = 40
LOOK_BACK = 20
MIN_CACHED_TOKENS = 512


class Position(NamedTuple):
    """A prefix of the prompt at which a cache entry can end."""

    key: int
    tokens: int
    marked: bool


def rates(model):
    """Tokens for each piece of text, and for each tool call."""
    if "claude" not in model:
        return 1.0, 28
    return (1.1 if re.search(r"claude-(3|\w+-4(?!-[7-9](?!\d)))", model) else 1.55), 90


def count(value, model):
    """The tokens of a block, a message or an item."""
    return _count(canonical(value), *rates(model))


@lru_cache(maxsize=20_000)
def _count(encoded, ratio, per_call):
    def walk(value):
        if isinstance(value, str):
            return ratio * len(PIECE.findall(value))
        if isinstance(value, list):
            return sum(map(walk, value))
        if not isinstance(value, dict):
            return 1
        kind = value.get("type")
        if kind in MEDIA:
            return MEDIA_TOKENS
        if kind in (*THINKING, "reasoning"):
            return HIDDEN_THINKING_TOKENS + walk(value.get("thinking", ""))
        shown = [item for key, item in value.items() if key != "type" and not key.endswith("id")]
        return per_call * (kind in CALLS) + walk(shown)

    return round(walk(msgspec.json.decode(encoded))) + 1


def positions(format, body):
    """Every cacheable prefix of the request. The last one is the whole prompt."""
    units = [("tools", tool) for tool in body.get("tools") or []]
    units += [("system", block) for block in blocks(body.get("system") or body.get("instructions"))]
    if format == "anthropic":
        units += [(m["role"], block) for m in body["messages"] for block in blocks(m["content"])]
    else:
        units += [("item", item) for item in blocks(body.get("messages") or body["input"])]
    rate, prefix = rates(body["model"]), xxhash.xxh3_64(body["model"].encode())
    settings = repr([body.get(name) for name in ("tool_choice", "thinking", "output_config")]).encode()
    found, tokens, last_kind = [], 0, None
    for place, unit in units:
        encoded, kind = canonical(unit), unit.get("type")
        prefix.update(place.encode() + encoded + (b"" if place in ("tools", "system") else settings))
        tokens += _count(encoded, *rate)
        if kind == last_kind and kind in ("tool_use", "tool_result") and not found[-1].marked:
            found.pop()
        marked = any(block.get("cache_control") for block in (nested(unit) if kind else [unit]))
        found.append(Position(prefix.intdigest(), tokens, marked))
        last_kind = kind
    if format != "anthropic" or body.get("cache_control"):
        found[-1] = found[-1]._replace(marked=True)
    return found


def bill(cache, format, prompt):
    """The tokens read from `cache`, a set of keys, and those written to it."""
    marks = [i for i, at in enumerate(prompt) if at.marked and at.tokens >= MIN_CACHED_TOKENS]
    reach = LOOK_BACK if format == "anthropic" else len(prompt)
    searched = (at for mark in marks for at in prompt[max(0, mark + 1 - reach) : mark + 1])
    read = max((at.tokens for at in searched if at.key in cache), default=0)
    cache.update(prompt[mark].key for mark in marks)
    return read, prompt[marks[-1]].tokens - read if marks else 0
