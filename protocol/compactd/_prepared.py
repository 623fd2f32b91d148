"""What both clients return from `prepare`."""

from collections.abc import Mapping
from typing import Any

from compactd._flows import Outcome
from compactd._requests import usage_of

SUMMARY_TIMEOUT_SECONDS = 60.0


class BasePrepared:
    """`request` is ready for the SDK's `create`; `report` says what was done to it."""

    def __init__(self, request: Mapping[str, Any], outcome: Outcome) -> None:
        self.request, self.report = outcome.request, outcome.report
        self._given, self._outcome = request, outcome

    def observe(self, response: object) -> "Observed":
        """Notes the provider's own count, from an SDK response or its dict. It travels with the next call."""
        self._outcome.snapshot.usage = usage_of(response)
        return _OBSERVED


class Observed:
    """Nothing is left to wait for, but async code that awaits `observe` like its neighbours is right too."""

    def __await__(self) -> Any:
        return iter(())


_OBSERVED = Observed()
