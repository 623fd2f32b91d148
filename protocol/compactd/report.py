"""What one call did, and what a search found."""

from collections import Counter
from typing import Literal

from msgspec import Struct

Level = Literal["truncate", "snip", "microcompact", "collapse", "autocompact", "reactive", "thinking"]
Reason = Literal[
    "ceiling",
    "turn",
    "bytes",
    "cold",
    "asked",
    "overflow",
    "thinking",
    "prefix",
    "pin",
    "undo",
    "edit",
    "elsewhere",
]

REASONS: dict[Reason, str] = {
    "ceiling": "the request would have passed the ceiling",
    "turn": "the view had grown large, and a person had just spoken",
    "bytes": "the request held too many bytes or images",
    "cold": "the prompt cache had expired, so it was free",
    "asked": "it was asked for",
    "overflow": "the provider reported an overflow",
    "thinking": "the provider refused thinking bound to another prefix",
    "prefix": "the system prompt or the tools changed",
    "pin": "a pinned message had to come back",
    "undo": "the last rewrite was undone",
    "elsewhere": "a call that this client did not see had rewritten it",
    "edit": "the history changed in a part already sent",
}


class Removal(Struct, frozen=True, array_like=True):
    """Something that left the view. `session.recall(handle)` returns it."""

    level: Level
    what: str
    why: str
    handle: str
    tokens: int


class Report(Struct, frozen=True, omit_defaults=True):
    """Sizes are in the provider's tokens. `str(report)` is an account for a person."""

    size: int
    """The request as prepared."""
    size_before: int
    """What it would have been if this call had only appended."""
    history_size: int
    """What it would have been with no compaction at all."""
    ceiling: int
    target: int
    max_tokens: int | None = None
    """The suggested reply budget."""
    reason: Reason | None = None
    """Why the view was rewritten, if it was."""
    levels: dict[Level, int] = {}
    """The levels that did something, in order, with the tokens that each freed."""
    removed: tuple[Removal, ...] = ()
    carried: int = 0
    """Tokens of working set that the rewrite carried over."""
    repairs: tuple[str, ...] = ()
    cache_forfeited: int = 0
    """Tokens that a warm cache would have served without the rewrite."""
    summarizer_usd: float = 0.0
    """What the session's summaries have cost so far, failed attempts included."""
    degraded: bool = False
    """The service did not answer, so this process did the work."""

    @property
    def rewritten(self) -> bool:
        return self.reason is not None

    def __str__(self) -> str:
        lines = [f"{self.size:,} tokens of a {self.ceiling:,} ceiling; the history is {self.history_size:,}."]
        if self.reason:
            lines.append(f"Rewritten from {self.size_before:,} because {REASONS[self.reason]}.")
        for level, freed in self.levels.items():
            reasons = Counter(removal.why for removal in self.removed if removal.level == level)
            account = ", ".join(f"{why} ({count})" for why, count in reasons.items())
            lines.append(f"  {level} freed {freed:,}" + (f": {account}" if account else ""))
        if self.carried:
            lines.append(f"  the working set carried {self.carried:,} over")
        lines += [f"Repaired: {repair}." for repair in self.repairs]
        if self.cache_forfeited:
            lines.append(f"It forfeited {self.cache_forfeited:,} cached tokens.")
        if self.summarizer_usd:
            lines.append(f"Summaries have cost ${self.summarizer_usd:.4f} in this session.")
        if self.degraded:
            lines.append("Degraded: the service did not answer, so this process did the work.")
        return "\n".join(lines)


class Hit(Struct, frozen=True):
    """A match in an original."""

    handle: str
    index: int
    """The message's place in the history."""
    what: str
    excerpt: str
