"""One replica under far more first calls than it can take, as when Redis comes back empty."""

import asyncio
import time
from contextlib import suppress
from statistics import median

import uvloop
from msgspec import json

from benchmarks import histories, stack
from benchmarks.figures import percentile, print_table
from compactd import AsyncClient, Unavailable, wire
from compactd._asking import PATIENCE_SECONDS, new_id
from compactd._remote import AsyncRemote

_SIZE = 100_000
_RATES = (10, 60, 180)  # first calls a second
_SECONDS = 12


async def _first_calls(url: str, rate: int, bodies: list[bytes]) -> list[bool]:
    """Whether each was served. They are sent bare, since a client would compact on these cores if not."""
    remote, command = AsyncRemote(url), wire.Prepare(0, bodies, wire.Call("anthropic", "claude-opus-5-6"))

    async def call(delay: float) -> bool:
        await asyncio.sleep(delay)
        request = wire.Request(new_id(), "default", new_id(), command, policy=histories.ROOMY)
        with suppress(Unavailable):
            return isinstance(
                await remote.call(request, time.monotonic() + PATIENCE_SECONDS, None), wire.Patch
            )
        return False

    served = await asyncio.gather(*(call(number / rate) for number in range(rate * _SECONDS)))
    await remote.close()
    return served


async def _measure(url: str, rate: int) -> list[str]:
    bodies = [json.encode(message) for message in histories.history(_SIZE)]
    messages, rounds = histories.history(20_000), histories.rounds()
    latencies, degraded = [], 0
    async with AsyncClient(url) as client:
        session = client.session(new_id(), histories.ROOMY)
        await session.prepare(histories.request(messages))
        load = asyncio.create_task(_first_calls(url, rate, bodies))
        while not (await asyncio.wait([load], timeout=0.1))[0]:
            messages += next(rounds)
            start = time.perf_counter()
            degraded += (await session.prepare(histories.request(messages))).report.degraded
            latencies.append((time.perf_counter() - start) * 1000)
    ordinary = f"{median(latencies):.1f} ({percentile(latencies, 0.99):.0f})"
    return [str(rate), f"{sum(load.result()) / _SECONDS:.1f}", ordinary, f"{degraded} of {len(latencies)}"]


def main() -> None:
    rows = []
    for rate in _RATES:
        with stack.private_redis() as url, stack.role(url, "serve"):
            rows.append(uvloop.run(_measure(url, rate)))
    print_table(["First calls offered a second", "Served", "Ordinary calls, ms", "Of those, degraded"], rows)
