"""The figures of a replay."""

from collections.abc import Sequence

from msgspec import Struct

AS_RECORDED = "as recorded"


class Score(Struct):
    """One policy on one session, or on all of them."""

    policy: str
    calls: int = 0
    tokens: int = 0
    """The sizes of all requests, added up."""
    cached_tokens: int = 0
    peak: int = 0
    usd: float | None = None
    rewrites: int = 0
    lines_quoted: int = 0
    lines_missed: int = 0
    names_quoted: int = 0
    names_missed: int = 0
    sizes: list[int] = []
    """Each request's size. Empty in a total."""


class Replayed(Struct):
    id: str
    name: str
    source: str
    model: str
    scores: list[Score]
    """The recording first, then each policy."""


def totals(sessions: Sequence[Replayed]) -> list[Score]:
    return [_total(scores) for scores in zip(*(session.scores for session in sessions), strict=True)]


def _total(scores: Sequence[Score]) -> Score:
    prices = [score.usd for score in scores if score.usd is not None]
    return Score(
        scores[0].policy,
        calls=sum(score.calls for score in scores),
        tokens=sum(score.tokens for score in scores),
        cached_tokens=sum(score.cached_tokens for score in scores),
        peak=max(score.peak for score in scores),
        usd=sum(prices) if prices else None,
        rewrites=sum(score.rewrites for score in scores),
        lines_quoted=sum(score.lines_quoted for score in scores),
        lines_missed=sum(score.lines_missed for score in scores),
        names_quoted=sum(score.names_quoted for score in scores),
        names_missed=sum(score.names_missed for score in scores),
    )
