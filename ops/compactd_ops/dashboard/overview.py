"""The overview: a verdict, the figures behind it, and their history."""

from collections import defaultdict
from collections.abc import Callable
from itertools import accumulate
from typing import Any, Literal

from msgspec import Struct

from compactd_ops.dashboard.charts import Chart, Series
from compactd_ops.dashboard.health import Check, State, checks, read_state, summed
from compactd_service.store import telemetry
from compactd_service.store.queues import QUEUES
from compactd_service.store.telemetry import DAY, HOUR, Counts, latency

PeriodName = Literal["hour", "day"]
_FEWEST_POINTS = 10


class Overview(Struct):
    status: Literal["ok", "warning", "fault"]
    verdict: str
    checks: list[Check]
    state: State
    calls_a_second: float
    median_seconds: float | None
    p99_seconds: float | None
    period: PeriodName
    counts: Counts
    """Over the period, as is `usd_saved`, which is before what summaries cost."""
    usd_saved: float
    charts: list[Chart]


async def overview(redis: Any, period: PeriodName) -> Overview:
    state, span = await read_state(redis), HOUR if period == "hour" else DAY
    found, buckets = checks(state), await telemetry.buckets(redis, span, state.now)
    counts = summed(*buckets.values())
    return Overview(
        *_verdict({check.status for check in found}),
        found,
        state,
        state.recent.get("calls", 0) / state.recent_seconds,
        latency(state.recent, 0.5),
        latency(state.recent, 0.99),
        period,
        defaultdict(float, {name: sum for name, sum in counts.items() if not name.startswith("depth:")}),
        _usd_saved(counts),
        _charts(_since_the_start(buckets), span.step, state.now),
    )


def _verdict(statuses: set[str]) -> tuple[Literal["ok", "warning", "fault"], str]:
    if "fault" in statuses:
        return "fault", "Agents are not being served"
    if "warning" in statuses:
        return "warning", "Agents are served, but something needs attention"
    return "ok", "Agents are served, and workers keep up"


def _usd_saved(counts: Counts) -> float:
    return counts.get("usd_avoided", 0) - counts.get("usd_forfeited", 0)


def _since_the_start(buckets: dict[int, Counts]) -> dict[int, Counts]:
    """A new installation's few minutes fill the chart."""
    first = next((at for at, bucket in enumerate(buckets.values()) if bucket), len(buckets))
    return dict(list(buckets.items())[min(first, len(buckets) - _FEWEST_POINTS) :])


def _charts(buckets: dict[int, Counts], step: int, now: float) -> list[Chart]:
    def line(value: Callable[[Counts], float | None]) -> list[float | None]:
        """With a gap wherever no replica or worker was running."""
        return [value(bucket) if bucket else None for bucket in buckets.values()]

    def milliseconds(quantile: float) -> list[float | None]:
        return line(lambda bucket: (seconds := latency(bucket, quantile)) and seconds * 1000)

    def depth(queue: str) -> list[float | None]:
        return line(lambda bucket: bucket.get(f"depth:{queue}", 0))

    def running_sum(value: Callable[[Counts], float]) -> list[float | None]:
        return list(accumulate(map(value, buckets.values())))

    x = list(buckets)
    rates = [
        bucket.get("calls", 0) / max(min(step, now - start), 1) if bucket else None
        for start, bucket in buckets.items()
    ]
    speeds = [Series("Median", "blue", milliseconds(0.5)), Series("p99", "violet", milliseconds(0.99))]
    depths = [
        Series(queue.title(), colour, depth(queue), "area")
        for queue, colour in zip(QUEUES, ("blue", "amber"), strict=True)
    ]
    money = [
        Series("Saved", "green", running_sum(_usd_saved), "area"),
        Series("Summaries", "amber", running_sum(lambda bucket: bucket.get("usd_summaries", 0))),
    ]
    return [
        Chart("Calls a second", "count", x, [Series("Calls", "blue", rates, "area")]),
        Chart("Latency", "ms", x, speeds),
        Chart("Queue depth", "count", x, depths),
        Chart("Saved against spent", "usd", x, money),
    ]
