"""The client for asyncio. It mirrors `compactd.client`, where each method is described."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self, TypeVar

from anyio import to_thread

from compactd import wire
from compactd._asking import Flow
from compactd._bases import SUMMARY_TIMEOUT_SECONDS, BaseClient, BasePrepared, BaseSession
from compactd._flows import Outcome
from compactd.errors import Unavailable
from compactd.policy import FormatName, Policy
from compactd.report import Hit, Report

if TYPE_CHECKING:
    from compactd._remote import AsyncRemote
    from compactd.recall_tool import AsyncRecallTool

T = TypeVar("T")


class AsyncClient(BaseClient["AsyncRemote"]):
    """`Client` for asyncio. Use it from one event loop at a time."""

    def _connect(self, url: str) -> "AsyncRemote":
        from compactd._remote import AsyncRemote

        return AsyncRemote(url)

    def session(
        self, id: str, policy: Policy | None = None, *, namespace: str = wire.DEFAULT_NAMESPACE
    ) -> "AsyncSession":
        return AsyncSession(self, id, policy, namespace)

    async def close(self) -> None:
        if self._remote:
            await self._remote.close()
        await to_thread.run_sync(self._hosts.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _run(self, flow: Flow[T]) -> T:
        try:
            ask = next(flow)
            while True:
                try:
                    if self._remote and ask.deadline:
                        reply = await self._remote.call(ask.request, ask.deadline, ask.meanwhile)
                    else:
                        reply = await self._ask_locally(ask.request)
                except Unavailable as error:
                    reply = wire.Failure.of(error)
                ask = flow.send(reply)
        except StopIteration as stop:
            result: T = stop.value
            return result

    async def _ask_locally(self, request: wire.Request) -> wire.Reply:
        """An append is quicker than a hop to a thread; anything more must not hold up the loop."""
        reply = self._hosts.local().call_if_quick(request) if self._hosts.has_local else None
        return reply or await to_thread.run_sync(lambda: self._hosts.local().call(request))


class AsyncSession(BaseSession):
    def __init__(self, client: AsyncClient, id: str, policy: Policy | None, namespace: str) -> None:
        super().__init__(client, id, policy, namespace)
        self._run = client._run

    async def prepare(
        self, request: Mapping[str, Any], *, now: float | None = None, format: FormatName | None = None
    ) -> "AsyncPrepared":
        return AsyncPrepared(self, request, await self._run(self._flows.prepare(request, now, format)))

    def wrap(self, sdk: T) -> T:
        from compactd._wrap import wrap

        return wrap(self, sdk)

    async def compact(self, focus: str = "", *, timeout: float = SUMMARY_TIMEOUT_SECONDS) -> Report:
        return await self._run(self._flows.compact(focus, timeout))

    async def undo(self) -> Report:
        return await self._run(self._flows.amend(wire.Undo(), 0))

    async def pin(self, message: object) -> None:
        await self._run(self._flows.pin(message))

    async def unpin(self, message: object) -> None:
        await self._run(self._flows.unpin(message))

    async def history(self) -> list[dict[str, Any]]:
        return await self._run(self._flows.messages(wire.History()))

    async def recall(self, handle: str) -> str:
        return await self._run(self._flows.recall(handle))

    async def recall_messages(self, handle: str) -> list[dict[str, Any]]:
        return await self._run(self._flows.recall_messages(handle))

    async def search(self, text: str, limit: int = 20) -> list[Hit]:
        return await self._run(self._flows.search(text, limit))

    def recall_tool(self) -> "AsyncRecallTool":
        from compactd.recall_tool import AsyncRecallTool

        return AsyncRecallTool(self)

    async def wait(self, timeout: float = SUMMARY_TIMEOUT_SECONDS) -> bool:
        return await self._run(self._flows.wait(timeout))

    async def delete(self) -> None:
        await self._run(self._flows.delete())


class AsyncPrepared(BasePrepared):
    def __init__(self, session: AsyncSession, request: Mapping[str, Any], outcome: Outcome) -> None:
        super().__init__(request, outcome)
        self._session = session

    async def recover(self, error: object, *, timeout: float = SUMMARY_TIMEOUT_SECONDS) -> "AsyncPrepared":
        flow = self._session._flows.recover(self._outcome, self._given, error, timeout)
        return AsyncPrepared(self._session, self._given, await self._session._run(flow))
