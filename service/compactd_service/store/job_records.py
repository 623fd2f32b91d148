"""How the latest live jobs went. A record holds ids, figures and the kind of error, and never any text."""

from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct, msgpack

from compactd.jobs import Job

Ending = Literal["failed", "done"]
INDEXES: dict[Ending, str] = {"failed": "compactd:jobs:failed", "done": "compactd:jobs:done"}
MOST_KEPT: dict[Ending, int] = {"failed": 10_000, "done": 1_000}
KEPT_SECONDS = 7 * 86_400
_PREFIX = "compactd:job:"
_LONGEST_ERROR = 300

# KEYS: the record, both indexes, and the one to enter it in, if it has ended.
# ARGV: id, record, time, seconds to keep it, the prefix of records, and how many the index keeps.
_SAVE = """#!lua
redis.call('SET', KEYS[1], ARGV[2], 'EX', ARGV[4])
redis.call('ZREM', KEYS[2], ARGV[1])
redis.call('ZREM', KEYS[3], ARGV[1])
if not KEYS[4] then return end
redis.call('ZADD', KEYS[4], ARGV[3], ARGV[1])
redis.call('EXPIRE', KEYS[4], ARGV[4])
if redis.call('ZCARD', KEYS[4]) > tonumber(ARGV[6]) then
  redis.call('DEL', ARGV[5] .. redis.call('ZPOPMIN', KEYS[4])[1])
end
"""

_FORGET = """#!lua flags=allow-oom
if tonumber(redis.call('ZSCORE', KEYS[1], ARGV[1]) or 0) > tonumber(ARGV[2]) then return end
if redis.call('ZREM', KEYS[1], ARGV[1]) == 1 then redis.call('DEL', KEYS[2]) end
"""


class JobRecord(Struct):
    """`seconds` and `usd` are summed over its attempts."""

    job: Job
    outcome: Literal["summary", "digest", "abandoned", "unneeded", "retry", "cancelled"]
    at: float
    error: str = ""
    attempts: int = 0
    seconds: float = 0.0
    usd: float = 0.0
    worker: str = ""

    @property
    def ending(self) -> Ending | None:
        """A job that fell back to a digest has failed, though its session goes on."""
        if self.outcome == "retry":
            return None
        return "failed" if self.error else "done"


_decode = msgpack.Decoder(JobRecord).decode


async def save(redis: Any, record: JobRecord) -> None:
    record.error = record.error[:_LONGEST_ERROR].encode(errors="replace").decode()
    id, names = record.job.id, [*INDEXES.values()]
    arguments = [id, msgpack.encode(record), record.at, KEPT_SECONDS, _PREFIX]
    if ending := record.ending:
        names.append(INDEXES[ending])
        arguments.append(MOST_KEPT[ending])
    await redis.register_script(_SAVE)([_PREFIX + id, *names], arguments)


async def load(redis: Any, ids: Sequence[str]) -> list[JobRecord | None]:
    found = await redis.mget([_PREFIX + id for id in ids]) if ids else []
    return [_decode(value) if value else None for value in found]


async def forget_failure(redis: Any, id: str, until: float) -> None:
    """For a job that is queued again. If it has already failed once more, that record stays."""
    await redis.register_script(_FORGET)([INDEXES["failed"], _PREFIX + id], [id, until])
