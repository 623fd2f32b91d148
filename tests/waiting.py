"""Waits for another process or thread. The deadline only keeps a broken test from hanging."""

import time
from contextlib import suppress

from redis import RedisError


def eventually(condition, what="the condition", seconds=60):
    """Returns the first true result. A Redis that does not answer counts as not yet."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(RedisError):
            if result := condition():
                return result
        time.sleep(0.03)
    raise AssertionError(f"waited {seconds} seconds for {what}")
