"""A view's size in the provider's tokens: what it last reported, plus a guess at what is new since.

A guess starts as a weight, made from tiktoken's count and what is known of the model. The meter learns
from each report how weights relate to this session's real tokens.
"""

from msgspec import Struct

_PRIOR = 2_000.0  # tokens' worth of trust in the model's usual ratio
_MEMORY = 0.95
_DOUBT = 0.1  # of whatever is only guessed
_LEAST_SCALE, _MOST_SCALE = 0.5, 4.0


class Meter(Struct, frozen=True, array_like=True, gc=False):
    tokens: float = 0.0
    guessed: float = 0.0
    """The part of `tokens` that no report has confirmed."""
    grown: float = 0.0
    """The weight added since the last report."""
    anchored: bool = False
    seen: float = 0.0
    weighed: float = 0.0

    @property
    def growth(self) -> float:
        """Real tokens for one of weight, in new messages."""
        return (self.seen + _PRIOR) / (self.weighed + _PRIOR)

    @property
    def at_most(self) -> float:
        return self.tokens + _DOUBT * abs(self.guessed)

    def added(self, weight: float, hidden: int = 0) -> "Meter":
        guess = weight * self.growth
        tokens = max(self.tokens + guess + hidden, 0.0)
        return Meter(
            tokens, self.guessed + guess, self.grown + weight, self.anchored, self.seen, self.weighed
        )

    def observed(self, prompt: int) -> "Meter":
        seen, weighed = self.seen, self.weighed
        real = prompt - (self.tokens - self.guessed)
        if self.grown > 0 and real > 0:
            # Without an earlier report, the difference also holds overhead that will not grow.
            weight = self.grown if self.anchored else min(self.grown, _PRIOR)
            ratio = _clamped(real / self.grown) if self.anchored else min(_clamped(real / self.grown), 1.5)
            seen, weighed = seen * _MEMORY + ratio * weight, weighed * _MEMORY + weight
        return Meter(prompt, 0.0, 0.0, True, seen, weighed)

    def scale(self, weight: float, hidden: int) -> float:
        """Real tokens for one of weight, over a whole view of this weight.

        It has no upper bound: a document that the provider fetches can cost far more than was guessed.
        """
        return max((self.tokens - hidden) / weight, _LEAST_SCALE) if weight > 0 else self.growth

    def rewritten(self, tokens: float) -> "Meter":
        return Meter(tokens, tokens, 0.0, False, self.seen, self.weighed)


def _clamped(scale: float) -> float:
    return min(max(scale, _LEAST_SCALE), _MOST_SCALE)
