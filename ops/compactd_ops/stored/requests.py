"""A stored session as the compacted request that it comes to."""

from typing import Any, Literal

from msgspec import Raw, Struct, json

from compactd.policy import FormatName
from compactd_service.formats import FORMATS
from compactd_service.store.rebuilt import load_rebuilt
from compactd_service.store.sessions import Store
from compactd_workers.batch.rebuilding import Rebuilding

_REPLY_FIELDS = {"anthropic": "max_tokens", "chat": "max_completion_tokens", "responses": "max_output_tokens"}


class Compacted(Struct):
    namespace: str
    id: str
    format: FormatName
    view: Literal["rebuilt", "current"]
    size: int
    ceiling: int
    request: dict[str, Any]


async def compacted_request(store: Store, namespace: str, id: str) -> Compacted | None:
    """With the view that `recompact` rebuilt, unless the session has moved on. None if it has no history."""
    stored = store.open(namespace, id)
    await stored.refresh()
    session = stored.session
    if not session.steps:
        return None
    step, state = session.steps[-1], session.state(len(session.steps) - 1)
    rebuilt = await load_rebuilt(store.redis, stored)
    if rebuilt is None and step.report.size > step.report.ceiling:  # imported, and never compacted
        rebuilt = await stored.read(Rebuilding(session, {}, "").view)
    messages: list[Raw]
    if rebuilt:
        sources = [json.decode(message, type=int | dict[str, Raw]) for message in rebuilt.messages]
        originals = iter(await stored.fetch([state.history[s] for s in sources if isinstance(s, int)]))
        pairs = zip(sources, rebuilt.messages, strict=True)
        messages = [Raw(next(originals)) if isinstance(source, int) else written for source, written in pairs]
    else:
        messages = [Raw(body) for body in await stored.fetch([entry.key for entry in state.view])]
    call, (frame,) = step.memo.call, await stored.fetch([step.memo.frame])
    settings = {"model": call.model, _REPLY_FIELDS[call.format]: call.max_tokens}
    request: dict[str, Any] = {name: value for name, value in settings.items() if value}
    request |= {**json.decode(frame), FORMATS[call.format].field: messages}
    report = (rebuilt or step).report
    return Compacted(
        namespace, id, call.format, "rebuilt" if rebuilt else "current", report.size, report.ceiling, request
    )
