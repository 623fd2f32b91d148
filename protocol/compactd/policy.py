"""How a session is compacted."""

from collections.abc import Sequence
from typing import Literal, get_args

from msgspec import Struct
from msgspec.structs import force_setattr

from compactd.errors import InvalidPolicy

FormatName = Literal["anthropic", "chat", "responses"]
Clearing = Literal["compactd", "provider"]

SMALLEST_CEILING = 500
_LARGEST_NUMBER = 10**10


class Policy(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Sizes are in the provider's own tokens, system prompt and tools included."""

    ceiling: int | None = None
    """The size that a request may not pass. Default: the model's limit or 200,000, whichever is less."""
    target: int | None = None
    """Where a rewrite lands. Default: half the ceiling, or less after a pause or a new request."""
    window: int | None = None
    """The model's window, for a model that compactd does not know."""
    format: FormatName | None = None
    """The request's format. Default: told from the request."""
    protected_tools: Sequence[str] = ()
    """Tools whose calls and results are treated as pins."""
    max_result_chars: int = 50_000
    """A longer tool result is truncated before its first send."""
    cold_rewrites: bool = True
    """Rewrite early when a pause has let the prompt cache expire."""
    reply_budget: bool = False
    """Lower `max_tokens` as the window fills. This can cut replies short."""
    clearing: Clearing = "compactd"
    """With "provider", Anthropic's `context_management` clears old results, which keeps thinking valid."""

    def __post_init__(self) -> None:
        for name, least in (("ceiling", SMALLEST_CEILING), ("window", 2 * SMALLEST_CEILING), ("target", 1)):
            if getattr(self, name) is not None:
                self._check_number(name, least)
        self._check_number("max_result_chars", 1_000)
        if self.target and self.ceiling and self.target >= self.ceiling:
            raise InvalidPolicy(f"target ({self.target:,}) must be below ceiling ({self.ceiling:,})")
        self._check_choice("format", (None, *get_args(FormatName)))
        self._check_choice("clearing", get_args(Clearing))
        self._check_choice("cold_rewrites", (True, False))
        self._check_choice("reply_budget", (True, False))
        tools: object = self.protected_tools
        if not isinstance(tools, list | tuple | set | frozenset) or any(type(t) is not str for t in tools):
            raise InvalidPolicy(f"protected_tools must be a list of tool names, not {tools!r:.80}")
        force_setattr(self, "protected_tools", tuple(sorted(tools)))

    def _check_number(self, name: str, least: int) -> None:
        value = getattr(self, name)
        if type(value) is not int or not least <= value <= _LARGEST_NUMBER:
            raise InvalidPolicy(
                f"{name} must be a whole number from {least:,} to {_LARGEST_NUMBER:,}, not {value!r:.80}"
            )

    def _check_choice(self, name: str, choices: tuple[object, ...]) -> None:
        value = getattr(self, name)
        if not any(type(value) is type(choice) and value == choice for choice in choices):
            raise InvalidPolicy(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r:.80}")


DEFAULT_POLICY = Policy()
"""This very object is left out of a request, so neither side has to check it again."""
