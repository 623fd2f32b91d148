"""`/metrics`. Counts are summed in Redis, so any one dashboard speaks for every replica and worker."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate
from typing import Any, get_args

from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

from compactd.report import REASONS, Level
from compactd_ops.dashboard.health import State, read_state
from compactd_service.store.reconnect import REDIS_TROUBLE
from compactd_service.store.telemetry import LATENCY_BOUNDS, LATENCY_NAMES, Counts, totals

_COUNTERS = {
    "failed": ("requests_failed", "Requests that the service could not answer in time, or at all."),
    "refused": ("requests_refused", "Requests answered with an error for the caller."),
    "adopted": ("views_adopted", "Views taken over from clients, as after an outage."),
    "tokens_sent": ("sent_tokens", "Tokens in prepared requests."),
    "tokens_saved": ("saved_tokens", "Tokens of history left out of prepared requests."),
    "usd_avoided": ("avoided_dollars", "What the tokens left out would have cost as cache reads."),
    "usd_forfeited": ("forfeited_dollars", "What rewrites cost in prompt cache."),
    "usd_summaries": ("summarizer_dollars", "What live sessions' summaries cost."),
    "job_seconds": ("job_seconds", "Time that workers spent on live jobs."),
}
_LABELLED_COUNTERS: dict[str, tuple[str, str, str, Iterable[str]]] = {
    "rewrites": ("rewrites", "Rewrites of a view.", "reason", REASONS),
    "freed": ("freed_tokens", "Tokens that each level freed.", "level", get_args(Level)),
    "jobs": ("job_attempts", "Attempts at live jobs.", "outcome", ("done", "failed", "retried")),
}


class _Collected:
    def __init__(self, families: Iterable[Metric]) -> None:
        self._families = families

    def collect(self) -> Iterable[Metric]:
        return self._families


async def exposition(redis: Any) -> bytes:
    try:
        families = [*_gauges(await read_state(redis)), *_counters(await totals(redis))]
    except REDIS_TROUBLE:
        families = []
    up = _gauge("redis_up", "Whether Redis answers. If not, there are no other metrics.", bool(families))
    return generate_latest(_Collected([up, *families]))


def _gauge(name: str, help: str, value: float) -> Metric:
    return GaugeMetricFamily(f"compactd_{name}", help, value)


def _gauge_by(name: str, help: str, labels: str, values: Mapping[tuple[str, ...], float]) -> Metric:
    family = GaugeMetricFamily(f"compactd_{name}", help, labels=labels.split())
    for label_values, value in values.items():
        family.add_metric(label_values, value)
    return family


def _gauges(state: State) -> Iterator[Metric]:
    redis, queues, workers = state.redis, state.queues, state.alive("worker")
    members: dict[tuple[str, ...], float] = {}
    for role in ("replica", "worker"):
        members[role, "alive"] = len(state.alive(role))
        members[role, "silent"] = sum(m.role == role and not m.is_alive(state.now) for m in state.members)
    yield _gauge_by("members", "Replicas and workers.", "role state", members)
    yield _gauge_by(
        "jobs",
        "Jobs in a queue, and ended ones that are on record.",
        "queue state",
        {(queue.name, name): count for queue in queues for name, count in queue.counts.items()},
    )
    yield _gauge_by(
        "queue_oldest_seconds",
        "How long the first waiting job has been due.",
        "queue",
        {(queue.name,): queue.oldest_seconds for queue in queues},
    )
    yield _gauge_by("queue_paused", "Whether it is paused.", "queue", {(q.name,): q.paused for q in queues})
    yield _gauge(
        "breakers_open", "Workers that doubt their summarizer.", sum(w.breaker != "closed" for w in workers)
    )
    yield _gauge("request_oldest_seconds", "The age of the oldest request.", state.oldest_request_seconds)
    yield _gauge("sessions", "Stored sessions.", state.sessions)
    yield _gauge("redis_used_bytes", "Redis's used_memory.", redis.used_memory)
    yield _gauge("redis_max_bytes", "Redis's maxmemory, or 0 for none.", redis.maxmemory)
    yield _gauge("redis_evicts", "Whether Redis drops keys when it is full.", redis.policy != "noeviction")
    yield _gauge("redis_saves_fail", "Whether Redis failed to write to its disk.", redis.saves_fail)


def _counters(counts: Counts) -> Iterator[Metric]:
    bounds = [*map(str, LATENCY_BOUNDS), "+Inf"]
    yield HistogramMetricFamily(
        "compactd_call_seconds",
        "Calls to prepare, from entering the stream to the reply.",
        list(zip(bounds, accumulate(counts[name] for name in LATENCY_NAMES), strict=True)),
        counts["call_seconds"],
    )
    for field, (name, help) in _COUNTERS.items():
        yield CounterMetricFamily(f"compactd_{name}", help, counts[field])
    for field, (name, help, label, values) in _LABELLED_COUNTERS.items():
        family = CounterMetricFamily(f"compactd_{name}", help, labels=[label])
        for value in values:
            family.add_metric([value], counts[f"{field}:{value}"])
        yield family
