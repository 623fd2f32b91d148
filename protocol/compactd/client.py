"""The client for programs that do not use asyncio."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self, TypeVar

from compactd import wire
from compactd._asking import Flow
from compactd._bases import SUMMARY_TIMEOUT_SECONDS, BaseClient, BasePrepared, BaseSession
from compactd._flows import Outcome
from compactd.errors import Unavailable
from compactd.policy import FormatName, Policy
from compactd.report import Hit, Report

if TYPE_CHECKING:
    from compactd._remote import Remote
    from compactd.recall_tool import RecallTool

T = TypeVar("T")


class Client(BaseClient["Remote"]):
    """One for the whole program. It is safe to share between threads and to carry across a fork."""

    def _connect(self, url: str) -> "Remote":
        from compactd._remote import Remote  # redis is most of the time that an import would take

        return Remote(url)

    def session(
        self, id: str, policy: Policy | None = None, *, namespace: str = wire.DEFAULT_NAMESPACE
    ) -> "Session":
        """Costs nothing, so it can be called for each web request."""
        return Session(self, id, policy, namespace)

    def close(self) -> None:
        if self._remote:
            self._remote.close()
        self._hosts.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run(self, flow: Flow[T]) -> T:
        try:
            ask = next(flow)
            while True:
                try:
                    if self._remote and ask.deadline:
                        reply = self._remote.call(ask.request, ask.deadline, ask.meanwhile)
                    else:
                        reply = self._hosts.local().call(ask.request)
                except Unavailable as error:
                    reply = wire.Failure.of(error)
                ask = flow.send(reply)
        except StopIteration as stop:
            result: T = stop.value
            return result


class Session(BaseSession):
    """One conversation."""

    def __init__(self, client: Client, id: str, policy: Policy | None, namespace: str) -> None:
        super().__init__(client, id, policy, namespace)
        self._run = client._run

    def prepare(
        self, request: Mapping[str, Any], *, now: float | None = None, format: FormatName | None = None
    ) -> "Prepared":
        """Takes the arguments for the SDK's `create`, with the whole history. Never waits for a model."""
        return Prepared(self, request, self._run(self._flows.prepare(request, now, format)))

    def wrap(self, sdk: T) -> T:
        """An Anthropic or OpenAI client that prepares, observes and recovers by itself."""
        from compactd._wrap import wrap

        return wrap(self, sdk)

    def compact(self, focus: str = "", *, timeout: float = SUMMARY_TIMEOUT_SECONDS) -> Report:
        """Rewrites the view now, waiting up to `timeout` seconds for a summary that attends to `focus`."""
        return self._run(self._flows.compact(focus, timeout))

    def undo(self) -> Report:
        """Takes back the last rewrite, if the earlier view still fits."""
        return self._run(self._flows.amend(wire.Undo(), 0))

    def pin(self, message: object) -> None:
        """Keeps a message verbatim in every view. Takes the message, its index or its handle."""
        self._run(self._flows.pin(message))

    def unpin(self, message: object) -> None:
        """Lets the next rewrite treat the message like any other."""
        self._run(self._flows.unpin(message))

    def history(self) -> list[dict[str, Any]]:
        """The originals of the branch last used, without cache marks."""
        return self._run(self._flows.messages(wire.History()))

    def recall(self, handle: str) -> str:
        """The original text behind a handle."""
        return self._run(self._flows.recall(handle))

    def recall_messages(self, handle: str) -> list[dict[str, Any]]:
        """The whole original messages behind a handle, media included."""
        return self._run(self._flows.recall_messages(handle))

    def search(self, text: str, limit: int = 20) -> list[Hit]:
        """Finds `text` in the originals, ignoring case, newest first."""
        return self._run(self._flows.search(text, limit))

    def recall_tool(self) -> "RecallTool":
        """A tool with which the agent can fetch or search what left its view."""
        from compactd.recall_tool import RecallTool

        return RecallTool(self)

    def wait(self, timeout: float = SUMMARY_TIMEOUT_SECONDS) -> bool:
        """Returns once the session's jobs are done, or False after `timeout` seconds."""
        return self._run(self._flows.wait(timeout))

    def delete(self) -> None:
        """Removes the originals, views and summaries."""
        self._run(self._flows.delete())


class Prepared(BasePrepared):
    def __init__(self, session: Session, request: Mapping[str, Any], outcome: Outcome) -> None:
        super().__init__(request, outcome)
        self._session = session

    def recover(self, error: object, *, timeout: float = SUMMARY_TIMEOUT_SECONDS) -> "Prepared":
        """A smaller request, after the provider refused this one with `error`: an exception or its text."""
        flow = self._session._flows.recover(self._outcome, self._given, error, timeout)
        return Prepared(self._session, self._given, self._session._run(flow))
