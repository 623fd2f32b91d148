"""Tells an ordinary call, which a host can run at once, from one that belongs in a thread."""

from collections.abc import Sequence

from compactd import wire
from compactd_service.engine.commands import Outcome, run
from compactd_service.engine.session import Session

_QUICK_BYTES = 32_000


class _NeedsBodies(Exception):
    pass


def _no_bodies(_: Sequence[bytes]) -> Sequence[bytes]:
    raise _NeedsBodies


def run_if_quick(session: Session, request: wire.Request, now: float, has_model: bool) -> Outcome | None:
    """None if the request is large, or would read stored messages, as every rewrite does."""
    command = request.command
    if isinstance(command, wire.Prepare):
        if sum(map(len, command.added)) + len(command.frame or b"") > _QUICK_BYTES:
            return None
    elif not isinstance(command, wire.Wait):
        return None
    try:
        return run(session, request, _no_bodies, now, has_model)
    except _NeedsBodies:
        return None
