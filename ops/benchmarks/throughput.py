"""One replica under 1,000 active sessions of 20K tokens, beside the echo service under the same callers."""

import asyncio
import time
from collections.abc import Awaitable, Callable

import uvloop
from msgspec import msgpack

from benchmarks import echo, histories, stack
from benchmarks.figures import print_table
from compactd import AsyncClient
from compactd.connection import connect_async

_SESSIONS = 1_000
_AT_ONCE = 50
_CALLS_EACH = 8


async def _calls_a_second(call: Callable[[int], Awaitable[None]], calls_each: int) -> float:
    async def caller(first: int) -> None:
        for _ in range(calls_each):
            for number in range(first, _SESSIONS, _AT_ONCE):
                await call(number)

    start = time.perf_counter()
    await asyncio.gather(*map(caller, range(_AT_ONCE)))
    return _SESSIONS * calls_each / (time.perf_counter() - start)


async def _measure(url: str) -> None:
    starts = [histories.history(16_000) for _ in range(20)]
    held = [list(starts[number % len(starts)]) for number in range(_SESSIONS)]
    rounds, redis = histories.rounds(), connect_async(url)
    ready = [next(rounds) for _ in range(_SESSIONS * (_CALLS_EACH + 1))]

    async def bare(number: int) -> None:
        msgpack.decode((await echo.round_trip(redis, ready[number]).execute())[-1][1])

    async with AsyncClient(url) as client:

        async def prepare(number: int) -> None:
            held[number] += ready.pop()
            prepared = await client.session(str(number)).prepare(histories.request(held[number]))
            prepared.observe(histories.response(prepared.report.size))
            assert not prepared.report.degraded

        for number in range(_SESSIONS):
            await prepare(number)
        echoed = await _calls_a_second(bare, _CALLS_EACH)
        served = await _calls_a_second(prepare, _CALLS_EACH)
    await redis.connection_pool.disconnect()
    row = ["1,000 sessions, 50 calls at once", f"{echoed:,.0f}", f"{served:,.0f}", f"{served / echoed:.2f}"]
    print_table(["Calls a second", "Bare echo", "One replica", "Ratio"], [row])


def main() -> None:
    with stack.private_redis() as url, stack.role(url, "serve"), stack.echo_service(url):
        uvloop.run(_measure(url))
