"""What is kept of each batch run. Nothing here holds conversation text."""

import os
from typing import Any, Literal

from msgspec import Struct, convert, json

from compactd_service.store.catalog import Selection
from compactd_service.store.members import SILENT_SECONDS, redis_time

RUNS = "compactd:runs"
KEPT_SECONDS = 30 * 86_400  # a provider keeps a Message Batch's results for 29 days
MOST_ROWS = 100

State = Literal["running", "paused", "stopped", "cancelled", "done"]
"""The same command resumes a run that is paused (its command has gone) or stopped (see `reason`)."""

# KEYS: those of the run. A script, since a full Redis refuses a transaction even if it only reads.
_READ = """#!lua flags=no-writes
return {redis.call('HGETALL', KEYS[1]), redis.call('HLEN', KEYS[2]), redis.call('TIME')[1]}
"""

# KEYS: run. ARGV: state, reason, then the states that it may be in now.
_MOVE = """#!lua flags=allow-oom
local state = redis.call('HGET', KEYS[1], 'state')
for i = 3, #ARGV do
  if state == ARGV[i] then redis.call('HSET', KEYS[1], 'state', ARGV[1], 'reason', ARGV[2]) return 1 end
end
return 0
"""


class Order(Struct, frozen=True):
    """What was asked for. An unfinished run is resumed by an equal order."""

    selection: Selection
    policy: dict[str, Any] = {}
    """The fields that replace those of each session's own policy."""
    summarizer: str = ""
    summarizer_window: int | None = None
    batch_api: bool = False
    dry_run: bool = False
    sample: int | None = None


class Run(Struct, kw_only=True):
    id: str
    order: Order
    state: State
    reason: str = ""
    started: float
    seen: float
    """When its command last looked in. Both times are Redis's."""
    total: int
    rebuilt: int = 0
    unchanged: int = 0
    deleted: int = 0
    """Sessions that had gone when their turn came."""
    failed: int = 0
    history_tokens: int = 0
    tokens_before: int = 0
    tokens_after: int = 0
    summaries: int = 0
    prompt_tokens: int = 0
    output_tokens: int = 0
    usd: float = 0.0
    """In a dry run, this and the three before it are estimates."""
    unconfirmed_usd: float = 0.0
    """The most that calls with no answer can have cost. It counts towards `max_usd`."""
    max_usd: float | None = None
    cursor: str = ""
    """The name of the last session that was put in a lot."""
    open_lots: int = 0

    @property
    def finished(self) -> int:
        """Sessions, out of `total`."""
        return self.rebuilt + self.unchanged + self.deleted + self.failed


class Row(Struct, frozen=True, omit_defaults=True):
    """What became of one session."""

    namespace: str
    id: str
    outcome: Literal["rebuilt", "unchanged", "deleted", "failed"]
    history: int = 0
    before: int = 0
    after: int = 0
    ceiling: int = 0
    summaries: int = 0
    error: str = ""

    @property
    def badness(self) -> float:
        """Failures are worst, then the views that come nearest to their ceiling."""
        return 2.0 if self.error else self.after / (self.ceiling or 1)


def run_keys(id: str) -> list[str]:
    """The run's figures, its open lots, the money that they hold, and its worst rows."""
    return [f"compactd:run:{id}{part}" for part in ("", ":lots", ":held", ":worst")]


async def create_run(redis: Any, order: Order, total: int) -> str:
    id, now = os.urandom(4).hex(), await redis_time(redis)
    fields = {"order": json.encode(order), "state": "paused", "started": now, "seen": now, "total": total}
    pipeline = redis.pipeline().hset(run_keys(id)[0], mapping=fields).expire(run_keys(id)[0], KEPT_SECONDS)
    await pipeline.zadd(RUNS, {id: now}).expire(RUNS, KEPT_SECONDS).execute()
    return id


async def get_run(redis: Any, id: str) -> Run | None:
    stored, open_lots, now = await redis.eval(_READ, 4, *run_keys(id))
    fields = {name.decode(): value.decode() for name, value in zip(stored[::2], stored[1::2], strict=True)}
    if "order" not in fields:
        return None
    fields |= {"id": id, "open_lots": open_lots, "order": json.decode(fields["order"])}
    run = convert(fields, Run, strict=False)
    if run.state == "running" and int(now) - run.seen > SILENT_SECONDS:
        run.state = "paused"
    return run


async def list_runs(redis: Any, most: int = 200) -> list[Run]:
    """Newest first."""
    runs = []
    for id in await redis.zrevrange(RUNS, 0, most - 1):
        if run := await get_run(redis, id.decode()):
            runs.append(run)
        else:
            await redis.zrem(RUNS, id)
    return runs


async def worst_rows(redis: Any, id: str) -> list[Row]:
    """Up to MOST_ROWS, the worst first."""
    return [json.decode(row, type=Row) for row in await redis.zrevrange(run_keys(id)[3], 0, -1)]


async def move_run(redis: Any, id: str, state: State, reason: str = "", *, only: tuple[State, ...]) -> bool:
    return bool(await redis.eval(_MOVE, 1, run_keys(id)[0], state, reason, *only))


async def stop_run(redis: Any, id: str, reason: str) -> None:
    await move_run(redis, id, "stopped", reason, only=("running",))


async def cancel_run(redis: Any, id: str) -> bool:
    """Nothing more is paid for, and what is staged stays. False if the run is unknown or already over."""
    return await move_run(redis, id, "cancelled", only=("running", "paused", "stopped"))
