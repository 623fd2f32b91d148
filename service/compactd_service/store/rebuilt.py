"""The view that a batch run rebuilt. It lies in its session's hash, and no agent's call ever reads it."""

from typing import Any

from msgspec import Raw, Struct, json

from compactd.fingerprint import hashed
from compactd.report import Report
from compactd_service.store.sessions import StoredSession

_FIELD = hashed(b"rebuilt view")  # among the bodies; each run's view replaces the last


class Rebuilt(Struct, frozen=True):
    inputs: bytes
    """A hash of all that it was made from."""
    of: bytes
    """The hash of the session's own view at the time."""
    messages: list[Raw]
    """For each, its JSON, or else its index in the history."""
    report: Report


async def load_rebuilt(redis: Any, stored: StoredSession) -> Rebuilt | None:
    """None also if the session has moved on since."""
    body, steps = await redis.hget(stored.key, _FIELD), stored.session.steps
    rebuilt = json.decode(body, type=Rebuilt) if body else None
    return rebuilt if rebuilt and steps and rebuilt.of == steps[-1].hash else None


async def stage_rebuilt(stored: StoredSession, rebuilt: Rebuilt) -> bool:
    return await stored.stage([], {_FIELD: json.encode(rebuilt)})
