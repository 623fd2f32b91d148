"""The state of the whole system and what is wrong with it, for the overview, the metrics and `doctor`."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Literal

from msgspec import Struct

from compactd import wire
from compactd.connection import trouble
from compactd_ops.figures import counted, duration, megabytes
from compactd_service.store import keys, telemetry
from compactd_service.store.job_lists import JobLists, QueueStatus
from compactd_service.store.members import Member, members, redis_time
from compactd_service.store.queues import QUEUES
from compactd_service.store.scripts import OLDEST_REDIS
from compactd_service.store.telemetry import HOUR, Counts

Status = Literal["ok", "note", "warning", "fault"]
"""A fault means that agents are not served. A note is about a choice, and is no trouble."""

VOCABULARY_FIX = "Set `TIKTOKEN_CACHE_DIR` to a folder that holds o200k_base."
_LATE_JOB_SECONDS = 60
_LATE_REQUEST_SECONDS = 2
_SLOW_SECONDS = 0.5
_NEWLY_SILENT_SECONDS = 300
_NEARLY_FULL, _FULL = 0.85, 0.99


class RedisState(Struct):
    version: str
    used_memory: int
    maxmemory: int
    policy: str
    append_only: bool
    saves_fail: bool


class State(Struct):
    now: float
    redis: RedisState
    members: list[Member]
    queues: list[QueueStatus]
    sessions: int
    oldest_request_seconds: float
    recent: Counts
    recent_seconds: float
    """How far back `recent` goes: from 30 to 60."""

    def alive(self, role: str) -> list[Member]:
        return [member for member in self.members if member.role == role and member.is_alive(self.now)]


class Check(Struct, omit_defaults=True):
    name: str
    status: Status
    finding: str
    fix: str = ""


async def read_state(redis: Any) -> State:
    now, info = await redis_time(redis), await redis.info()
    everyone = sorted(await members(redis, now), key=lambda member: (member.started, member.id))
    oldest = await redis.xrange(wire.STREAM, count=1)
    recent = await telemetry.buckets(redis, HOUR._replace(seconds=2 * HOUR.step), now)
    return State(
        now,
        RedisState(
            str(info["redis_version"]),
            info["used_memory"],
            info.get("maxmemory", 0),
            info.get("maxmemory_policy", "noeviction"),
            bool(info.get("aof_enabled")),
            "err" in (info.get("rdb_last_bgsave_status"), info.get("aof_last_write_status")),
        ),
        everyone,
        [await JobLists(redis, queue, now, everyone).status() for queue in QUEUES],
        await redis.zcard(keys.SESSIONS_BY_USE),
        max(now - int(oldest[0][0].partition(b"-")[0]) / 1000, 0.0) if oldest else 0.0,
        summed(*recent.values()),
        now - min(recent),
    )


def summed(*buckets: Counts) -> Counts:
    total: Counts = defaultdict(float)
    for bucket in buckets:
        for name, amount in bucket.items():
            total[name] += amount
    return total


def unreachable(url: str, error: Exception) -> Check:
    return Check(
        "Redis",
        "fault",
        f"{trouble(url, error)}.",
        "Check that it is running, and the URL's host, port, user, password and TLS settings.",
    )


def checks(state: State) -> list[Check]:
    return [*_redis(state.redis), *_service(state), *_workers(state), *_summarizer(state)]


def _redis(redis: RedisState) -> Iterator[Check]:
    if int(redis.version.partition(".")[0]) < OLDEST_REDIS:
        fix = f"Upgrade to Redis {OLDEST_REDIS} or Valkey."
        yield Check("Redis", "fault", f"Redis {redis.version} is too old.", fix)
    else:
        yield Check("Redis", "ok", f"Version {redis.version} answers.")

    if redis.policy == "noeviction":
        yield Check("Eviction", "ok", "Redis never evicts.")
    else:
        finding = f"With the policy {redis.policy}, a full Redis drops sessions or jobs."
        fix = "Set `maxmemory-policy noeviction`."
        yield Check("Eviction", "warning" if redis.maxmemory else "note", finding, fix)

    if redis.saves_fail:
        fix = "Free space on its disk, and read its log."
        yield Check("Persistence", "fault", "Redis cannot write to its disk.", fix)
    elif redis.append_only:
        yield Check("Persistence", "ok", "The append-only file is on.")
    else:
        finding = "A restart of Redis loses whatever came after its last snapshot."
        yield Check("Persistence", "note", finding, "Set `appendonly yes`.")

    used = f"Redis uses {megabytes(redis.used_memory)}"
    if not redis.maxmemory:
        fix = "Set `maxmemory`, so that Redis refuses writes before its host runs out."
        yield Check("Memory", "note", f"{used}, and has no limit.", fix)
    elif (share := redis.used_memory / redis.maxmemory) < _NEARLY_FULL:
        yield Check("Memory", "ok", f"{used} of {megabytes(redis.maxmemory)}.")
    else:
        yield Check(
            "Memory",
            "fault" if share >= _FULL and redis.policy == "noeviction" else "warning",
            f"{used} of {megabytes(redis.maxmemory)}. A full Redis is an outage.",
            "Raise `maxmemory`, delete sessions, or start replicas with `--retention-days`.",
        )


def _service(state: State) -> Iterator[Check]:
    replicas, more = state.alive("replica"), "Start more replicas with `compactd serve`."
    slowest = telemetry.latency(state.recent, 0.99) or 0
    if not replicas:
        finding = "No replica is alive, so agents compact by themselves, degraded."
        yield Check("Replicas", "fault", finding, "Start one with `compactd serve`.")
    elif state.oldest_request_seconds > _LATE_REQUEST_SECONDS:
        finding = f"A request has gone unanswered for {duration(state.oldest_request_seconds)}."
        yield Check("Replicas", "warning", finding, more)
    elif failed := state.recent.get("failed"):
        finding = f"{counted(failed, 'request')} failed or came too late in the last minute."
        yield Check("Replicas", "warning", finding, f"Read the replicas' logs. {more}")
    elif slowest > _SLOW_SECONDS and state.recent["calls"] >= 100:
        yield Check("Replicas", "warning", f"One call in a hundred takes over {duration(slowest)}.", more)
    else:
        yield Check("Replicas", "ok", f"{counted(len(replicas), 'replica')} alive.")

    for member in state.members:
        if not member.is_alive(state.now) and state.now - member.seen < _NEWLY_SILENT_SECONDS:
            finding = f"The {member.role} {member.id} went silent {duration(state.now - member.seen)} ago."
            yield Check("Silence", "warning", finding, "See whether it was killed, or lost its way to Redis.")

    alive = replicas + state.alive("worker")
    if estimating := [member.id for member in alive if not member.vocabulary]:
        finding = f"Tokens are estimated, with no vocabulary, by {', '.join(estimating[:3])}."
        yield Check("Vocabulary", "note", finding, VOCABULARY_FIX)
    elif alive:
        yield Check("Vocabulary", "ok", "Every replica and worker has it.")


def _workers(state: State) -> Iterator[Check]:
    if workers := state.alive("worker"):
        yield Check("Workers", "ok", f"{counted(len(workers), 'worker')} alive.")
    else:
        finding = "No worker is alive, so rewrites use digests and batch runs stand still."
        yield Check("Workers", "warning", finding, "Start one with `compactd worker`.")
    for queue in state.queues:
        waiting = counted(queue.counts["queued"], "job")
        if queue.paused:
            finding = f"The {queue.name} queue is paused, with {waiting} waiting."
            yield Check("Queues", "warning", finding, "Resume it on the dashboard's overview.")
        elif workers and queue.name == "live" and queue.oldest_seconds > _LATE_JOB_SECONDS:
            finding = f"Workers are {duration(queue.oldest_seconds)} behind, with {waiting} waiting."
            yield Check("Queues", "warning", finding, "Start more workers, or raise their `--jobs`.")


def _summarizer(state: State) -> Iterator[Check]:
    workers = state.alive("worker")
    names = ", ".join(sorted({worker.summarizer for worker in workers} - {""}))
    fix = "Read the errors under Jobs, mend the key, the model's name or the budget, and retry them."
    if broken := [worker for worker in workers if worker.breaker != "closed"]:
        finding = f"The breaker has opened on {counted(len(broken), 'worker')}, so digests stand in."
        yield Check("Summarizer", "warning", finding, fix)
    elif failed := state.recent.get("jobs:failed"):
        yield Check("Summarizer", "warning", f"{counted(failed, 'job')} failed in the last minute.", fix)
    elif names:
        yield Check("Summarizer", "ok", f"Workers use {names}, and the breaker is closed.")
    elif workers:
        finding = "None is named, so code makes the summaries and no text goes to a model."
        yield Check("Summarizer", "note", finding, "For a model's, start workers with `--summarizer`.")
