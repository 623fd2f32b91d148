"""Stops calling a summarizer that keeps failing, and finds out when it works again."""

from collections.abc import Callable
from typing import Literal

_FAILURES_TO_OPEN = 3


class Breaker:
    """Ask `allow` before each attempt, then report how it went."""

    def __init__(self, clock: Callable[[], float], *, pause: float = 60) -> None:
        self.failures = 0
        """In a row."""
        self._clock = clock
        self._pause = pause
        self._probe_at = 0.0
        self._probing = False

    @property
    def state(self) -> Literal["closed", "open", "probing"]:
        if self.failures < _FAILURES_TO_OPEN:
            return "closed"
        return "probing" if self._probing else "open"

    @property
    def retry_after(self) -> float:
        """Seconds until `allow` says yes."""
        return 0 if self.state == "closed" else max(0, self._probe_at - self._clock())

    def allow(self) -> bool:
        if self.retry_after > 0:
            return False
        if self.state != "closed":
            # A probe that never reports back holds up the next for one pause only.
            self._probing, self._probe_at = True, self._clock() + self._pause
        return True

    def succeeded(self) -> None:
        self.failures, self._probing = 0, False

    def failed(self) -> None:
        self.failures += 1
        self._probing, self._probe_at = False, self._clock() + self._pause
