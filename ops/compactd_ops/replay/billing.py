"""What a provider would charge for a run of calls, with its prompt cache."""

from compactd.marks import MARK, is_long, marks_in
from compactd_ops.transcripts import Transcript
from compactd_service.models import Model, price


def uses_long_cache(transcript: Transcript) -> bool:
    """Whether the session asked for Anthropic's one-hour cache, or was billed for it."""
    request = transcript.request
    marks = [request.get(MARK), *marks_in([request.get("system"), request.get("tools"), transcript.history])]
    writes = ((call.usage or {}).get("cache_creation") for call in transcript.calls)
    return any(map(is_long, marks)) or any(
        isinstance(written, dict) and written.get("ephemeral_1h_input_tokens") for written in writes
    )


class Bill:
    """A call reads the call before it from the cache if it extends it in time. A rewrite reads nothing."""

    def __init__(self, long_cache: bool) -> None:
        self.usd: float | None = 0.0
        self._long_cache = long_cache
        self._cached, self._model, self._expires = 0, "", 0.0

    def charge(self, model: Model, *, size: int, output: int, now: float, extends: bool) -> int:
        """Adds one call, and returns how many of its tokens the cache served."""
        if self._long_cache:
            model = model.with_long_cache()
        warm = extends and model.name == self._model and now <= self._expires
        read = min(self._cached, size) if warm else 0
        self._cached = size if size >= model.min_cacheable else 0
        self._model, self._expires = model.name, now + model.cache_seconds
        written = max(self._cached - read, 0)
        usd = price(model, uncached=size - read - written, read=read, written=written, output=output)
        self.usd = None if usd is None or self.usd is None else self.usd + usd
        return read
