"""What is known of each model: its window, how it counts, its limits and its list prices."""

import re
from functools import lru_cache
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

_HOUR = 3_600
_MB = 1_000_000


class LongPrompt(Struct, frozen=True):
    """Past `above` prompt tokens, a whole request is billed at these multiples."""

    above: int
    input: float
    output: float


class Model(Struct, frozen=True):
    """The defaults describe a model of which nothing is known."""

    name: str
    family: Literal["claude", "gpt", "other"] = "other"
    known: bool = False
    window: int = 128_000
    """The most input that it takes."""
    max_output: int = 16_384
    ratio: float = 1.1
    """Its tokens for each token of o200k_base."""
    per_call: int = 28
    """Tokens of framing around one tool call and its result."""
    prefix_bound: bool = False
    """A thinking block is valid only after the very prefix that it was made with."""
    keeps_thinking: bool = False
    """Thinking from earlier turns stays in the context."""
    cache_seconds: int = _HOUR
    """After a pause this long, the default prompt cache is surely cold."""
    min_cacheable: int = 1_024
    max_bytes: int = 32 * _MB
    max_images: int = 100
    input_price: float | None = None
    """Dollars for a million tokens, as is `output_price`."""
    output_price: float | None = None
    cache_read: float = 0.1
    """A multiple of `input_price`, as is `cache_write`."""
    cache_write: float = 1.0
    long_prompt: LongPrompt | None = None
    line: str = ""
    """Such as "opus", "gpt" or "o". Empty where the name does not say."""
    version: tuple[int, int] = (0, 0)

    def with_long_cache(self) -> "Model":
        """As it is for a request with a one-hour cache mark."""
        return replace(self, cache_seconds=_HOUR, cache_write=2.0)


# input price, output price, cache read, min cacheable, max output
_CLAUDE = {
    ("fable", 5, 2): (8, 40, 0.025, 512, 128_000),
    ("fable", 5, 1): (10, 50, 0.025, 512, 128_000),
    ("fable", 5, 0): (10, 50, 0.1, 512, 128_000),
    ("opus", 5, 6): (4, 20, 0.05, 512, 128_000),
    ("opus", 5, 5): (4, 20, 0.05, 512, 128_000),
    ("opus", 5, 0): (5, 25, 0.1, 512, 128_000),
    ("opus", 4, 8): (5, 25, 0.1, 1_024, 128_000),
    ("opus", 4, 7): (5, 25, 0.1, 2_048, 128_000),
    ("opus", 4, 6): (5, 25, 0.1, 4_096, 128_000),
    ("opus", 4, 5): (5, 25, 0.1, 4_096, 64_000),
    ("opus", 4, 1): (15, 75, 0.1, 1_024, 32_000),
    ("opus", 4, 0): (15, 75, 0.1, 1_024, 32_000),
    ("opus", 3, 0): (15, 75, 0.1, 1_024, 4_096),
    ("sonnet", 5, 6): (2, 10, 0.05, 512, 128_000),
    ("sonnet", 5, 5): (2, 10, 0.05, 512, 128_000),
    ("sonnet", 5, 0): (2, 10, 0.1, 1_024, 128_000),
    ("sonnet", 4, 6): (3, 15, 0.1, 1_024, 128_000),
    ("sonnet", 4, 5): (3, 15, 0.1, 1_024, 64_000),
    ("sonnet", 4, 0): (3, 15, 0.1, 1_024, 64_000),
    ("sonnet", 3, 7): (3, 15, 0.1, 1_024, 64_000),
    ("sonnet", 3, 5): (3, 15, 0.1, 1_024, 8_192),
    ("haiku", 5, 5): (0.1, 0.5, 0.1, 512, 128_000),
    ("haiku", 4, 5): (1, 5, 0.1, 4_096, 64_000),
    ("haiku", 3, 5): (0.8, 4, 0.1, 2_048, 8_192),
    ("haiku", 3, 0): (0.25, 1.25, 0.12, 2_048, 4_096),
}

# input price, output price, cache read, window, max output
_GPT = {
    "gpt-6.3-astra": (8, 40, 0.05, 922_000, 128_000),
    "gpt-6.2-astra": (8, 40, 0.05, 922_000, 128_000),
    "gpt-6.2-sol": (2, 10, 0.05, 922_000, 128_000),
    "gpt-6.1-sol": (2, 10, 0.05, 922_000, 128_000),
    "gpt-6.1-terra": (1, 5, 0.05, 922_000, 128_000),
    "gpt-6-astra": (10, 50, 0.1, 922_000, 128_000),
    "gpt-6-sol": (2, 10, 0.1, 922_000, 128_000),
    "gpt-6-luna": (0.1, 0.5, 0.1, 922_000, 128_000),
    "gpt-5.6-sol": (5, 30, 0.1, 922_000, 128_000),
    "gpt-5.6-terra": (2, 12, 0.1, 922_000, 128_000),
    "gpt-5.6-luna": (0.2, 1.2, 0.1, 922_000, 128_000),
    "gpt-5.5": (5, 30, 0.1, 922_000, 128_000),
    "gpt-5.5-pro": (30, 180, 1, 922_000, 128_000),
    "gpt-5.4": (2.5, 15, 0.1, 922_000, 128_000),
    "gpt-5.4-pro": (30, 180, 1, 922_000, 128_000),
    "gpt-5.4-mini": (0.75, 4.5, 0.1, 272_000, 128_000),
    "gpt-5.4-nano": (0.2, 1.25, 0.1, 272_000, 128_000),
    "gpt-5.3-codex": (1.75, 14, 0.1, 272_000, 128_000),
    "gpt-5.2": (1.75, 14, 0.1, 272_000, 128_000),
    "gpt-5.2-pro": (21, 168, 1, 272_000, 128_000),
    "gpt-5.1": (1.25, 10, 0.1, 272_000, 128_000),
    "gpt-5.1-codex-mini": (0.25, 2, 0.1, 272_000, 128_000),
    "gpt-5": (1.25, 10, 0.1, 272_000, 128_000),
    "gpt-5-mini": (0.25, 2, 0.1, 272_000, 128_000),
    "gpt-5-nano": (0.05, 0.4, 0.1, 272_000, 128_000),
    "gpt-4.1": (2, 8, 0.25, 1_000_000, 32_768),
    "gpt-4.1-mini": (0.4, 1.6, 0.25, 1_000_000, 32_768),
    "gpt-4.1-nano": (0.1, 0.4, 0.25, 1_000_000, 32_768),
    "gpt-4o": (2.5, 10, 0.5, 128_000, 16_384),
    "gpt-4o-mini": (0.15, 0.6, 0.5, 128_000, 16_384),
    "gpt-4-turbo": (10, 30, 1, 128_000, 4_096),
    "gpt-4": (30, 60, 1, 8_192, 4_096),
    "gpt-3.5-turbo": (0.5, 1.5, 1, 16_385, 4_096),
    "o4-mini": (1.1, 4.4, 0.25, 200_000, 100_000),
    "o3": (2, 8, 0.25, 200_000, 100_000),
    "o3-mini": (1.1, 4.4, 0.5, 200_000, 100_000),
    "o3-pro": (20, 80, 1, 200_000, 100_000),
    "o1": (15, 60, 0.5, 200_000, 100_000),
}

_VERSION = r"(?P<major>\d{1,2})(?:[-.](?P<minor>\d{1,2}))?(?!\d)"
_CLAUDE_NAME = re.compile(rf"claude-(?P<line>[a-z]+)-{_VERSION}")
_OLDER_CLAUDE_NAME = re.compile(rf"claude-{_VERSION}-(?P<line>[a-z]+)")
_GPT_NAME = re.compile(r"(?:^|[/:.])(?P<id>(?P<line>gpt|o)-?(?P<major>\d)(?:\.(?P<minor>\d))?[\w.-]*)")
_SNAPSHOT = re.compile(r"-(?:\d{4}-\d\d-\d\d|\d{8}|\d{4}|latest)$")


@lru_cache(maxsize=1_024)
def model_named(name: str) -> Model:
    """The model that a request names, whichever platform's prefix or date the name carries."""
    lowered = name.lower()
    if "claude" in lowered:
        return _claude(name, lowered)
    if match := _GPT_NAME.search(lowered):
        return _gpt(name, match)
    return Model(name)


def price(
    model: Model, *, uncached: int = 0, read: int = 0, written: int = 0, output: int = 0
) -> float | None:
    """One request's list price in dollars, or None if the model's prices are unknown."""
    if model.input_price is None or model.output_price is None:
        return None
    prompt = model.input_price * (uncached + read * model.cache_read + written * model.cache_write)
    reply = model.output_price * output
    if (tier := model.long_prompt) and uncached + read + written > tier.above:
        prompt, reply = prompt * tier.input, reply * tier.output
    return (prompt + reply) / 1_000_000


def _version(match: re.Match[str]) -> tuple[int, int]:
    return int(match["major"]), int(match["minor"] or 0)


def _claude(name: str, lowered: str) -> Model:
    on_bedrock = "anthropic.claude" in lowered or lowered.startswith("arn:aws")
    on_vertex = "@" in lowered or "publishers/" in lowered
    unknown = Model(
        name,
        "claude",
        window=200_000,
        max_output=64_000,
        ratio=1.55,
        per_call=90,
        prefix_bound=True,
        keeps_thinking=True,
        cache_seconds=300,
        max_bytes=(20 if on_bedrock else 30 if on_vertex else 32) * _MB,
        cache_write=1.25,
    )
    match = _CLAUDE_NAME.search(lowered) or _OLDER_CLAUDE_NAME.search(lowered)
    if not match:
        return unknown
    line, version = match["line"], _version(match)
    row = _CLAUDE.get(("fable" if line == "mythos" else line, *version))
    if not row:
        return replace(unknown, line=line, version=version)
    input_price, output_price, cache_read, min_cacheable, max_output = row
    return replace(
        unknown,
        known=True,
        window=1_000_000 if version >= (4, 6) else 200_000,
        max_output=max_output,
        ratio=1.55 if version >= (4, 7) else 1.1,
        prefix_bound=version > (5, 0),
        keeps_thinking=version >= ((4, 5) if line == "opus" else (4, 6)),
        min_cacheable=min_cacheable,
        max_images=600 if version >= (4, 6) else 100,
        input_price=input_price,
        output_price=output_price,
        cache_read=cache_read,
        long_prompt=LongPrompt(100_000, 5, 5) if (line, version) == ("haiku", (5, 5)) else None,
        line=line,
        version=version,
    )


def _gpt(name: str, match: re.Match[str]) -> Model:
    line, version = match["line"], _version(match)
    undated = _SNAPSHOT.sub("", match["id"])
    row = _GPT.get(undated) or _GPT.get(undated.removesuffix("-max").removesuffix("-codex"))
    # From GPT-4.1 on, an organization's default is to retain cached prefixes for up to a day.
    cache_seconds = 24 * _HOUR if line == "gpt" and version >= (4, 1) else _HOUR
    unknown = Model(name, "gpt", cache_seconds=cache_seconds, line=line, version=version)
    if not row:
        return unknown
    input_price, output_price, cache_read, window, max_output = row
    return replace(
        unknown,
        known=True,
        window=window,
        max_output=max_output,
        ratio=1.0,
        keeps_thinking=version >= (5, 6),
        max_bytes=50 * _MB,
        max_images=500,
        input_price=input_price,
        output_price=output_price,
        cache_read=cache_read,
        cache_write=1.25 if version >= (5, 6) else 1.0,
        long_prompt=LongPrompt(272_000, 2, 1.5) if version >= (5, 4) else None,
    )
