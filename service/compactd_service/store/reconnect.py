"""Keeps a role's loops alive while Redis is away."""

from collections.abc import Awaitable, Callable
from typing import Any

import anyio
from redis import RedisError

REDIS_TROUBLE = (RedisError, OSError)
# Longer than any blocking read, so that only a stalled connection runs into it.
REDIS_OPTIONS: dict[str, Any] = {"socket_timeout": 3, "socket_connect_timeout": 3}
_PAUSE_SECONDS = 0.25


async def persistently(
    work: Callable[[], Awaitable[None]], log: Any, stopping: Callable[[], bool] = lambda: False
) -> None:
    """Runs `work` again until it returns. An outage is logged once in a while, not on each try."""
    logged = float("-inf")
    while not stopping():
        try:
            return await work()
        except REDIS_TROUBLE as error:
            if anyio.current_time() - logged > 30:
                logged = anyio.current_time()
                log.warning("redis_unavailable", error=type(error).__name__)
            await anyio.sleep(_PAUSE_SECONDS)
    return None
