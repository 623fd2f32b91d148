"""Bulk work leaves the last of Redis's memory to live sessions."""

from typing import Any

from compactd.errors import CompactdError

_BULK_SHARE = 0.9


class NoRoom(CompactdError):
    """Redis is near its `maxmemory`."""


async def check_room(redis: Any, size: int = 0) -> None:
    memory = await redis.info("memory")
    used, most = memory["used_memory"], memory["maxmemory"]
    if most and used + size > _BULK_SHARE * most:
        raise NoRoom(
            f"Redis uses {used / 2**20:,.1f} MB of its {most / 2**20:,.1f} MB maxmemory, and the last "
            f"{1 - _BULK_SHARE:.0%} is kept for live sessions; raise maxmemory or delete sessions"
        )
