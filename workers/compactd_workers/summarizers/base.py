"""What every summarizer offers, returns and raises."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from math import ceil
from typing import Any, Literal, Protocol, runtime_checkable

import anyio
from msgspec import Struct

from compactd.errors import CompactdError
from compactd.overflow import classify
from compactd_service.models import Model, price

Stop = Literal["end", "length", "refusal", "tool", "window"]

DEFAULT_TIMEOUT = 180.0
THINKING_ALLOWANCE = 4_000
DEEP_THINKING_ALLOWANCE = 16_000
"""For a call whose thinking cannot be turned down."""
_LARGEST_PROMPT = 200_000  # beyond it a call is slow, and a retry repeats too much
_LONGEST_RETRY_AFTER = 3_600.0
_OUT_OF_FUNDS = ("insufficient_quota", "enforced_spend_limit_reached")
_ERROR_CODE = re.compile(r"[a-z]{1,20}(?:_[a-z]{1,20}){1,5}")


class Usage(Struct, frozen=True):
    """Tokens as the provider billed them. The first three do not overlap."""

    uncached: int = 0
    read: int = 0
    written: int = 0
    output: int = 0

    @property
    def prompt(self) -> int:
        return self.uncached + self.read + self.written


class Completion(Struct, frozen=True):
    text: str
    finished: bool
    usage: Usage = Usage()
    usd: float | None = None
    """None where the model's prices are unknown."""
    stop: Stop = "end"


class SummaryFailed(CompactdError):
    """No summary came of the attempt. The message holds no conversation text and no credential."""

    def __init__(
        self,
        reason: str,
        *,
        permanent: bool = False,
        retry_after: float | None = None,
        too_long: bool = False,
        status: int | None = None,
    ) -> None:
        super().__init__(reason)
        self.permanent = permanent
        """Repeating the attempt would fail alike."""
        self.retry_after = retry_after
        """Seconds that the provider asked for."""
        self.too_long = too_long
        """A smaller prompt may succeed."""
        self.status = status
        """The provider's HTTP status, if it answered with an error. Such a call is not billed."""


class Summarizer(Protocol):
    """`window` and `max_tokens` are in the tokens of `tokens.count`; each summarizer scales to its own."""

    name: str
    window: int

    async def complete(self, system: str, prompt: str, max_tokens: int) -> Completion: ...

    async def aclose(self) -> None: ...


@runtime_checkable
class ForkingSummarizer(Protocol):
    """One that can continue an agent's own request, and so read it from the prompt cache."""

    def can_fork(self, request: dict[str, Any]) -> bool: ...

    async def fork(self, request: dict[str, Any], instruction: str, max_tokens: int) -> Completion: ...


def window_of(model: Model) -> int:
    """The most to put in one call. It stays under the size at which the model's price jumps."""
    cheap = model.long_prompt.above if model.long_prompt else model.window
    return int(min(model.window, cheap, _LARGEST_PROMPT) / model.ratio)


def allowance(model: Model, max_tokens: int, thinking: int) -> int:
    """The provider's output limit for a summary of `max_tokens`, which thinking spends too."""
    return min(model.max_output, ceil(max_tokens * model.ratio) + thinking)


def priced(model: Model, text: str, stop: Stop, usage: Usage, share: float = 1) -> Completion:
    usd = price(model, uncached=usage.uncached, read=usage.read, written=usage.written, output=usage.output)
    return Completion(text, stop == "end", usage, None if usd is None else usd * share, stop)


def body_of(request: dict[str, Any], without: tuple[str, ...]) -> dict[str, Any]:
    """What an SDK would send for these keyword arguments, as one unstreamed call."""
    dropped = ("extra_body", "extra_headers", "extra_query", "timeout", "stream", "stream_options", *without)
    fields = request | (request.get("extra_body") or {})
    return {name: value for name, value in fields.items() if name not in dropped}


@contextmanager
def guarded_call(timeout: float) -> Iterator[None]:
    """Holds a call to its deadline, and turns whatever it raises into `SummaryFailed`."""
    try:
        with anyio.fail_after(timeout):
            yield
    except SummaryFailed:
        raise
    except TimeoutError:
        raise SummaryFailed(f"the summarizer did not answer within {timeout:g} seconds") from None
    except Exception as error:
        # Not chained: providers quote the prompt and the key in their errors, and tracebacks are logged.
        raise _failure(error) from None


def _failure(error: Exception) -> SummaryFailed:
    if (rejection := classify(error)) and rejection.cause != "thinking":
        return SummaryFailed("the prompt is too long for the summarizer", permanent=True, too_long=True)
    status = getattr(error, "status_code", None)
    if not isinstance(status, int):
        return SummaryFailed(f"the summarizer raised {type(error).__name__}")

    labels = [str(getattr(error, field, "")) for field in ("error_code", "code", "type")]
    code = next((f" ({label})" for label in labels if _ERROR_CODE.fullmatch(label)), "")
    transient = status in (408, 409, 429) or not 400 <= status < 500
    permanent = not transient or any(sign in labels or sign in str(error) for sign in _OUT_OF_FUNDS)
    retry_after = None
    with suppress(AttributeError, KeyError, ValueError):
        seconds = float(error.response.headers["retry-after"])  # type: ignore[attr-defined]
        retry_after = min(max(0.0, seconds), _LONGEST_RETRY_AFTER)
    return SummaryFailed(
        f"the summarizer answered {status}{code}", permanent=permanent, retry_after=retry_after, status=status
    )
