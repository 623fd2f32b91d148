"""Who is running. Times are Redis's own, so the hosts' clocks need not agree."""

import os
import socket
from typing import Any, Literal

from msgspec import Struct, json
from redis.asyncio import Redis

from compactd_service.store import arq_clock, keys
from compactd_service.store.queues import QueueName, is_paused

BEAT_SECONDS = 1.0
SILENT_SECONDS = 10.0
_FORGOTTEN_SECONDS = 3_600.0


class InHand(Struct, frozen=True):
    """A job that a worker is running."""

    queue: QueueName
    id: str
    seconds: float


class Member(Struct, kw_only=True):
    role: Literal["replica", "worker"]
    id: str
    started: float = 0.0
    seen: float = 0.0
    busy: int = 0
    """Requests or jobs in hand."""
    vocabulary: bool = False
    summarizer: str = ""
    breaker: str = "closed"
    slots: int = 0
    """Jobs at once, for each queue."""
    jobs: list[InHand] = []
    stopping: bool = False

    def is_alive(self, now: float) -> bool:
        return now - self.seen < SILENT_SECONDS


def new_member(role: Literal["replica", "worker"]) -> Member:
    return Member(role=role, id=f"{socket.gethostname()}-{os.getpid()}-{os.urandom(2).hex()}")


async def redis_time(redis: Redis) -> float:
    seconds, microseconds = await redis.time()
    return float(seconds + microseconds / 1e6)


async def beat(redis: Any, member: Member) -> float:
    """Says that the member is alive, and returns Redis's time."""
    member.seen = await redis_time(redis)
    arq_clock.follow(member.seen)
    member.started = member.started or member.seen
    await redis.hset(keys.MEMBERS, member.id, json.encode(member))
    return member.seen


async def leave(redis: Any, member: Member) -> None:
    await redis.hdel(keys.MEMBERS, member.id)


async def members(redis: Any, now: float) -> list[Member]:
    """Those alive, and those that went silent within the hour."""
    found = [json.decode(value, type=Member) for value in await redis.hvals(keys.MEMBERS)]
    if gone := [member.id for member in found if now - member.seen > _FORGOTTEN_SECONDS]:
        await redis.hdel(keys.MEMBERS, *gone)
    return [member for member in found if member.id not in gone]


async def has_model(redis: Redis, now: float) -> bool:
    """Whether a summary is worth waiting for."""
    ready = [m.summarizer and m.breaker != "open" and m.is_alive(now) for m in await members(redis, now)]
    return any(ready) and not await is_paused(redis, "live")
