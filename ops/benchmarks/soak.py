"""Fifteen minutes of 1,000 agents, each calling every five seconds, on two replicas and two workers."""

import asyncio
import gc
import os
import random
import subprocess
import sys
import time
from contextlib import ExitStack
from statistics import median
from typing import Any

import uvloop

from benchmarks import echo, histories, stack
from benchmarks.figures import percentile, print_table
from compactd import AsyncClient
from compactd.connection import connect, connect_async
from compactd.jobs import LIVE_QUEUE
from compactd_ops.demo.agent import CodingAgent
from compactd_service.store import keys

_AGENTS, _EVERY_SECONDS, _MINUTES = 1_000, 5, 15
_SHORTEST, _LONGEST = 20, 140  # calls in a session, after which its agent begins another


class _Minute:
    def __init__(self) -> None:
        self.latencies: list[float] = []
        self.echoes: list[float] = []
        self.rewrites = self.degraded = 0


class _Soak:
    def __init__(self, client: AsyncClient) -> None:
        self._client = client
        self.minute = _Minute()
        self.calls = 0

    async def agent(self, number: int) -> None:
        choose = random.Random(number)
        due = time.monotonic() + choose.uniform(0, _EVERY_SECONDS)
        while True:
            seed = choose.randrange(2**60)
            agent, session = CodingAgent(seed), self._client.session(f"{seed:x}")
            agent.rounds = choose.randrange(100)  # or every agent would get its next task in the same second
            for _ in range(choose.randint(_SHORTEST, _LONGEST)):
                await asyncio.sleep(due - time.monotonic())
                due += _EVERY_SECONDS
                agent.step()
                start = time.perf_counter()
                prepared = await session.prepare(agent.request())
                self.minute.latencies.append((time.perf_counter() - start) * 1000)
                self.minute.rewrites += prepared.report.rewritten
                self.minute.degraded += prepared.report.degraded
                self.calls += 1
                prepared.observe(histories.response(prepared.report.size))

    async def control(self, url: str) -> None:
        """Bare round trips among the calls, to tell a drift of the machine from one of the service."""
        redis, payload = connect_async(url), next(histories.rounds())
        while True:
            await asyncio.sleep(0.1)
            start = time.perf_counter()
            await echo.round_trip(redis, payload).execute()
            self.minute.echoes.append((time.perf_counter() - start) * 1000)


def _ps(field: str, pid: int) -> int:
    return int(subprocess.check_output(["ps", "-o", f"{field}=", "-p", str(pid)]))


async def _run(url: str, pids: dict[str, list[int]]) -> None:
    redis: Any = connect(url)
    rows = []
    async with AsyncClient(url) as client:
        soak = _Soak(client)
        agents = [asyncio.create_task(soak.agent(number)) for number in range(_AGENTS)]
        agents.append(asyncio.create_task(soak.control(url)))
        for number in range(1, _MINUTES + 1):
            ended, _ = await asyncio.wait(agents, timeout=60, return_when=asyncio.FIRST_EXCEPTION)
            for agent in ended:
                agent.result()
            minute, soak.minute = soak.minute, _Minute()
            latency = f"{median(minute.latencies):.1f} ({percentile(minute.latencies, 0.99):.0f})"
            counts = len(minute.latencies), minute.rewrites, minute.degraded, redis.zcard(LIVE_QUEUE)
            memory = (", ".join(str(_ps("rss", pid) // 1024) for pid in group) for group in pids.values())
            rows.append(
                [
                    str(number),
                    latency,
                    f"{median(minute.echoes):.1f}",
                    *(f"{count:,}" for count in counts),
                    *memory,
                ]
            )
            print(*rows[-1], file=sys.stderr)
        for agent in agents:
            agent.cancel()
        await asyncio.wait(agents)
    header = [
        "Minute",
        "Median ms (p99)",
        "Bare echo",
        "Calls",
        "Rewrites",
        "Degraded",
        "Queued",
        *(f"{name} MB" for name in pids),
    ]
    print_table(header, rows)
    server = redis.info()
    seconds = {name: sum(_ps("times", pid) for pid in group) for name, group in pids.items()}
    seconds["Redis"] = server["used_cpu_sys"] + server["used_cpu_user"]
    costs = [
        [f"{name}: CPU ms for a call", f"{1000 * spent / soak.calls:.2f}"] for name, spent in seconds.items()
    ]
    sessions, stored = redis.zcard(keys.SESSIONS_BY_NAME), server["used_memory"]
    costs.append(["Redis bytes for a call", f"{stored / soak.calls:,.0f}"])
    costs.append(
        [f"Redis bytes for a session ({soak.calls / sessions:.0f} calls)", f"{stored / sessions:,.0f}"]
    )
    print_table(["Over the whole run", ""], costs)


def main() -> None:
    with ExitStack() as running:
        url = running.enter_context(stack.private_redis())
        replicas = [running.enter_context(stack.role(url, "serve")) for _ in range(2)]
        workers = [running.enter_context(stack.role(url, "worker")) for _ in range(2)]
        running.enter_context(stack.echo_service(url))
        pids = {
            "Replicas": [p.pid for p in replicas],
            "Workers": [p.pid for p in workers],
            "Agents": [os.getpid()],
        }
        # Real agents are not a thousand to a process. Here a full collection would stop them all for seconds.
        gc.set_threshold(50_000, 20, 10**6)
        uvloop.run(_run(url, pids))
