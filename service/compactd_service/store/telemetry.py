"""What replicas and workers record for operators. Nothing here holds conversation text."""

from redis.asyncio import Redis

from compactd import wire


class Telemetry:
    """Counts in memory, and writes to Redis once a beat."""

    def __init__(self, redis: Redis) -> None:
        self._redis = redis

    def served(self, request: wire.Request, reply: wire.Reply, seconds: float) -> None:
        """Called for each request, after its reply has gone. `seconds` includes its wait in the stream."""

    async def flush(self, now: float) -> None:
        pass
