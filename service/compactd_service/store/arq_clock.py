"""Sets arq's clock by Redis's.

arq scores a job with its sender's clock and starts it by its worker's, so with clocks an hour apart jobs
would wait an hour. It reads the time in one place, and offers no setting for it.
"""

import time

import arq.utils


def follow(redis_now: float) -> None:
    offset = redis_now - time.monotonic()
    arq.utils.time = lambda: time.monotonic() + offset  # type: ignore[attr-defined]
