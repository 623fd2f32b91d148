"""What workers share through Redis about money: each namespace's spend, and calls already paid for."""

from typing import Any

from compactd.fingerprint import hashed
from compactd_service.store import keys
from compactd_service.store.members import redis_time
from compactd_service.store.sessions import StoredSession

_DAY_SECONDS = 86_400


class RedisPurse:
    def __init__(self, redis: Any) -> None:
        self._redis = redis

    async def spent_today(self, namespace: str) -> float:
        return float(await self._redis.get(await self._key(namespace)) or 0)

    async def spend(self, namespace: str, usd: float) -> None:
        key = await self._key(namespace)
        await self._redis.pipeline().incrbyfloat(key, usd).expire(key, 2 * _DAY_SECONDS).execute()

    async def _key(self, namespace: str) -> str:
        return keys.daily_spend(namespace, int(await redis_time(self._redis) // _DAY_SECONDS))


class PaidCalls:
    """Finished summarizer calls, for a job's next try. They live in the session, and are deleted with it."""

    def __init__(self, redis: Any, stored: StoredSession) -> None:
        self._redis, self._stored = redis, stored

    async def get(self, key: str) -> str | None:
        summary: bytes | None = await self._redis.hget(self._stored.key, hashed(key.encode()))
        return summary.decode() if summary else None

    async def put(self, key: str, summary: str) -> None:
        await self._stored.stage([], {hashed(key.encode()): summary.encode(errors="replace")})
