"""What the sync and the async classes have in common."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Generic, TypeVar

from compactd._flows import Flows, Outcome
from compactd._hosts import Hosts, OnReport, Summarizer
from compactd._requests import usage_of
from compactd.policy import Policy

SUMMARY_TIMEOUT_SECONDS = 60.0

R = TypeVar("R")


class BaseClient(ABC, Generic[R]):
    def __init__(
        self,
        url: str | None = None,
        *,
        summarizer: Summarizer | None = None,
        on_report: OnReport | None = None,
    ) -> None:
        """With no `url` it uses COMPACTD_URL, or else does all the work in this process.

        Only then does it take a `summarizer`: "anthropic:MODEL", "openai:MODEL", or a callable from a prompt
        to its summary. `on_report` is called with the report of every call.
        """
        self._hosts = Hosts(url, summarizer, on_report)
        self._remote = None if self._hosts.url is None else self._connect(self._hosts.url)

    @abstractmethod
    def _connect(self, url: str) -> R: ...


class BaseSession:
    def __init__(self, client: BaseClient[Any], id: str, policy: Policy | None, namespace: str) -> None:
        self._flows = Flows(client._hosts, namespace, id, policy)
        self.id, self.namespace, self.policy = id, namespace, self._flows.policy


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
