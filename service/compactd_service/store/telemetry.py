"""Counts for operators, summed over every replica and worker. The set of names is fixed and holds no ids."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping
from itertools import chain
from typing import Any, NamedTuple

from compactd import wire
from compactd.report import Report
from compactd_service.models import model_named
from compactd_service.store.queues import QUEUES

TOTALS = "compactd:stats:total"
LATENCY_BOUNDS = (0.001, 0.002, 0.003, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.0)
LATENCY_NAMES = tuple(f"latency:{bound}" for bound in (*LATENCY_BOUNDS, "inf"))

Counts = defaultdict[str, float]


class Period(NamedTuple):
    """The last `seconds`, kept as one hash for each `step`."""

    seconds: int
    step: int

    def key(self, at: float) -> str:
        return f"compactd:stats:{self.step}:{int(at // self.step)}"


HOUR, DAY = Period(3_600, 30), Period(86_400, 900)

# KEYS: the totals, the hour's bucket, the day's, then the queues.
# ARGV: how long each bucket lasts, a field for each queue's greatest depth, then names and amounts.
_FLUSH = """#!lua
local queues = #KEYS - 3
for k = 1, 3 do
  for i = 3 + queues, #ARGV, 2 do redis.call('HINCRBYFLOAT', KEYS[k], ARGV[i], ARGV[i + 1]) end
end
for k = 2, 3 do
  for q = 1, queues do
    local depth = redis.call('ZCARD', KEYS[3 + q])
    if depth > tonumber(redis.call('HGET', KEYS[k], ARGV[2 + q]) or -1) then
      redis.call('HSET', KEYS[k], ARGV[2 + q], depth)
    end
  end
  redis.call('EXPIRE', KEYS[k], ARGV[k - 1])
end
"""


class Telemetry:
    """Counts in memory, and writes to Redis once a beat."""

    def __init__(self, redis: Any) -> None:
        self._flush = redis.register_script(_FLUSH)
        self._counts: Counts = defaultdict(float)

    def count(self, name: str, amount: float = 1) -> None:
        self._counts[name] += amount

    def served(self, request: wire.Request, reply: wire.Reply, seconds: float) -> None:
        """Called for each request, after its reply has gone. `seconds` includes its wait in the stream."""
        counts, command = self._counts, request.command
        if isinstance(reply, wire.Failure):
            counts["failed" if reply.error == "Unavailable" else "refused"] += 1
        elif isinstance(command, wire.Adopt):
            counts["adopted"] += isinstance(reply, wire.Done)
        elif isinstance(reply, wire.Patch):
            report = reply.report
            if report.reason:
                counts[f"rewrites:{report.reason}"] += 1
            for level, freed in report.levels.items():
                counts[f"freed:{level}"] += max(freed, 0)
            if isinstance(command, wire.Prepare):
                counts["calls"] += 1
                counts["call_seconds"] += seconds
                counts[LATENCY_NAMES[bisect_left(LATENCY_BOUNDS, seconds)]] += 1
                counts["tokens_sent"] += report.size
                if report.history_size > report.size:
                    self._count_savings(command.call, report)

    def _count_savings(self, call: wire.Call, report: Report) -> None:
        """A cautious estimate: what was left out would have been a cache read, and had to fit the window."""
        counts, model = self._counts, model_named(call.model)
        counts["tokens_saved"] += report.history_size - report.size
        if model.input_price is None:
            return
        usd = model.input_price / 1e6
        left_out = max(min(report.history_size, model.window) - report.size, 0)
        counts["usd_avoided"] += left_out * usd * model.cache_read
        if report.cache_forfeited:
            written = min(report.cache_forfeited, report.size)
            write = (model.with_long_cache() if call.long_cache else model).cache_write
            counts["usd_forfeited"] += written * usd * (write - model.cache_read)

    async def flush(self, now: float) -> None:
        counts, self._counts = self._counts, defaultdict(float)
        await self._flush(
            [TOTALS, HOUR.key(now), DAY.key(now), *QUEUES.values()],
            [
                *(period.seconds + period.step for period in (HOUR, DAY)),
                *(f"depth:{queue}" for queue in QUEUES),
                *chain.from_iterable(counts.items()),
            ],
        )


async def totals(redis: Any) -> Counts:
    return _decoded(await redis.hgetall(TOTALS))


async def buckets(redis: Any, period: Period, now: float) -> dict[int, Counts]:
    """By start time, oldest first. The last is still filling, and one is empty if nothing ran then."""
    last = int(now // period.step) * period.step
    starts = range(last - period.seconds + period.step, last + 1, period.step)
    pipeline = redis.pipeline(transaction=False)
    for start in starts:
        pipeline.hgetall(period.key(start))
    return dict(zip(starts, map(_decoded, await pipeline.execute()), strict=True))


def _decoded(fields: Mapping[bytes, bytes]) -> Counts:
    return defaultdict(float, {name.decode(): float(value) for name, value in fields.items()})


def latency(counts: Counts, quantile: float) -> float | None:
    """Seconds, interpolated within a bucket as Prometheus does it. None if there was no call."""
    rank, lower = quantile * counts.get("calls", 0), 0.0
    if not rank:
        return None
    for name, upper in zip(LATENCY_NAMES, LATENCY_BOUNDS, strict=False):
        if (calls := counts.get(name, 0)) >= rank:
            return lower + (upper - lower) * rank / calls
        rank, lower = rank - calls, upper
    return lower
