"""What an operator can do. Each action is logged, and returns how many things it changed."""

import asyncio
from typing import Literal

import structlog
from msgspec import Struct, to_builtins

from compactd_service.store import job_actions, queues
from compactd_service.store.queues import QueueName
from compactd_service.store.sessions import Store
from compactd_workers.batch.runs import cancel_run

_PATIENCE_SECONDS = 2

log = structlog.get_logger("compactd.dashboard")


class Action(Struct, tag_field="action", omit_defaults=True):
    pass


class Pause(Action, tag="pause"):
    queue: QueueName


class Resume(Action, tag="resume"):
    queue: QueueName


class Retry(Action, tag="retry"):
    id: str


class RetryAll(Action, tag="retry-all"):
    q: str = ""


class Cancel(Action, tag="cancel"):
    id: str


class CancelAll(Action, tag="cancel-all"):
    state: Literal["queued", "running", "retrying"]
    q: str = ""


class CancelRun(Action, tag="cancel-run"):
    id: str


AnyAction = Pause | Resume | Retry | RetryAll | Cancel | CancelAll | CancelRun


class Actions:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._going_on: set[asyncio.Task[int]] = set()

    async def take(self, action: AnyAction) -> int | None:
        """None if it is long, and goes on in the background."""
        task = asyncio.create_task(self._logged(action))
        self._going_on.add(task)
        task.add_done_callback(self._going_on.discard)
        await asyncio.wait([task], timeout=_PATIENCE_SECONDS)
        return task.result() if task.done() else None

    async def finish(self, seconds: float) -> None:
        if self._going_on:
            for task in (await asyncio.wait(self._going_on, timeout=seconds))[1]:
                task.cancel()

    async def _logged(self, action: AnyAction) -> int:
        changed = await self._do(action)
        log.info("operator_acted", **to_builtins(action), changed=changed)
        return changed

    async def _do(self, action: AnyAction) -> int:
        store = self._store
        match action:
            case Pause():
                return await queues.pause(store.redis, action.queue)
            case Resume():
                return await queues.resume(store.redis, action.queue)
            case Retry():
                return await job_actions.act_on_one(store, "failed", action.id)
            case Cancel():
                return await job_actions.act_on_one(store, "queued", action.id)
            case RetryAll():
                return await job_actions.act_on_all(store, "failed", action.q)
            case CancelAll():
                return await job_actions.act_on_all(store, action.state, action.q)
            case CancelRun():
                return int(await cancel_run(store.redis, action.id))
