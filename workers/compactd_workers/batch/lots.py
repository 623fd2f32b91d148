"""A lot is the sessions of one job. It stays open in Redis until each of them has its row."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from msgspec import Struct, json

from compactd_workers.batch.runs import KEPT_SECONDS, MOST_ROWS, Row, run_keys

FAILURES_TO_STOP = 10

# KEYS: those of the run. ARGV: the cursor that the caller saw, the lot's id, the lot.
_OPEN = f"""#!lua
if (redis.call('HGET', KEYS[1], 'cursor') or '') ~= ARGV[1] then return 0 end
redis.call('HSET', KEYS[1], 'cursor', ARGV[2])
redis.call('HSET', KEYS[2], ARGV[2], ARGV[3])
redis.call('EXPIRE', KEYS[2], {KEPT_SECONDS})
return 1
"""

# KEYS: those of the run. ARGV: the lot's id, the lot as it was read, the lot as it is to be, what to add
# to the run's figures, rows with their badness, and the dollars that settle its hold, if any do.
_ADVANCE = f"""#!lua flags=allow-oom
if redis.call('HGET', KEYS[2], ARGV[1]) ~= ARGV[2] then return 0 end
if ARGV[3] == '' then redis.call('HDEL', KEYS[2], ARGV[1])
else redis.call('HSET', KEYS[2], ARGV[1], ARGV[3]) end
local figures = cjson.decode(ARGV[4])
for name, amount in pairs(figures) do redis.call('HINCRBY', KEYS[1], name, amount) end
for row, badness in pairs(cjson.decode(ARGV[5])) do redis.call('ZADD', KEYS[4], badness, row) end
redis.call('ZREMRANGEBYRANK', KEYS[4], 0, -{MOST_ROWS + 1})
redis.call('EXPIRE', KEYS[4], {KEPT_SECONDS})
if ARGV[6] ~= '' then
  redis.call('HDEL', KEYS[3], ARGV[1])
  redis.call('HINCRBYFLOAT', KEYS[1], 'usd', ARGV[6])
end
if figures.summaries then redis.call('HDEL', KEYS[1], 'streak')
elseif figures.unsummarized and redis.call('HGET', KEYS[1], 'state') == 'running'
  and redis.call('HINCRBY', KEYS[1], 'streak', figures.unsummarized) >= {FAILURES_TO_STOP} then
  redis.call('HSET', KEYS[1], 'state', 'stopped', 'streak', 0,
    'reason', 'the summarizer failed for {FAILURES_TO_STOP} sessions in a row')
end
return 1
"""


class Overtaken(Exception):
    """Another worker took the job over, as it does from one that seems dead."""


class Submission(Struct, frozen=True):
    """Written before a Message Batch is sent, so that it can be found if its id never arrives."""

    requests: int
    newest_before: str
    """The id of the provider's newest batch at the time."""
    batches: tuple[str, ...] = ()


class Lot(Struct, frozen=True, omit_defaults=True):
    names: list[str]
    submission: Submission | None = None
    needs_usd: float = 0.0
    """What its next call can cost, while other lots hold the run's money."""


class Bill(Struct):
    usd: float = 0.0
    prompt_tokens: int = 0
    output_tokens: int = 0


async def open_lot(redis: Any, run: str, cursor: str, names: list[str]) -> bool:
    """Its id is its last name. False if another command has moved the run's cursor."""
    return bool(await redis.eval(_OPEN, 4, *run_keys(run), cursor, names[-1], json.encode(Lot(names))))


class OpenLot:
    def __init__(self, redis: Any, run: str, id: str, stored: bytes) -> None:
        self.redis, self.run, self.id, self._stored = redis, run, id, stored
        self.lot = json.decode(stored, type=Lot)

    @classmethod
    async def load(cls, redis: Any, run: str, id: str) -> "OpenLot | None":
        stored = await redis.hget(run_keys(run)[1], id)
        return cls(redis, run, id, stored) if stored else None

    async def advance(self, lot: Lot, rows: Sequence[Row] = (), bill: Bill | None = None) -> None:
        """All in one step, so that nothing counts twice. A lot with no names left is closed."""
        figures: Counter[str] = Counter(row.outcome for row in rows)
        for row in rows:
            figures.update(history_tokens=row.history, tokens_before=row.before, tokens_after=row.after)
            # A session that failed and yet has a view is one whose summarizer failed.
            figures.update(summaries=row.summaries, unsummarized=int(bool(row.error and row.after)))
        if bill:
            figures.update(prompt_tokens=bill.prompt_tokens, output_tokens=bill.output_tokens)
        stored = json.encode(lot) if lot.names else b""
        arguments = (
            json.encode({name: str(amount) for name, amount in figures.items() if amount}),
            json.encode({json.encode(row).decode(): row.badness for row in rows if row.outcome != "deleted"}),
            bill.usd if bill else "",
        )
        if not await self.redis.eval(
            _ADVANCE, 4, *run_keys(self.run), self.id, self._stored, stored, *arguments
        ):
            raise Overtaken
        self.lot, self._stored = lot, stored
