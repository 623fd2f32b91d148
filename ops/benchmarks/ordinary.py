"""An ordinary call: one new round, through each interface, beside the echo service and the peers."""

import asyncio
import json
import subprocess
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any

import anthropic
import httpx2
from msgspec import msgpack

from benchmarks import echo, histories, stack
from benchmarks.figures import Timings, print_table
from benchmarks.histories import ROOMY, SIZES
from compactd import AsyncClient, Client
from compactd.connection import connect, connect_async
from compactd.wire import IN_PROCESS

_PASSES = 5
_CALLS = 40  # for each size in each pass
_CALLS_ON_A_SMALL_HISTORY = 5  # then another is begun, so that it stays small
_PEERS_PYTHON = Path(".cache/peers/bin/python")
_REPLY = {"id": "msg", "type": "message", "role": "assistant", "content": [], "usage": {"output_tokens": 1}}

Sample = tuple[str, list[Any], list[list[Any]]]


def _samples() -> list[Sample]:
    """Sizes take turns, so that a noisy moment does not fall on one alone."""
    samples, rounds = [], histories.rounds()
    for _ in range(_PASSES):
        for name, size in SIZES.items():
            calls = _CALLS if size > 100_000 else _CALLS_ON_A_SMALL_HISTORY
            for _ in range(_CALLS // calls):
                samples.append((name, histories.history(size - calls * 500), list(islice(rounds, calls))))
    return samples


async def _time_session(timings: Timings, row: str, session: Any, sample: Sample) -> None:
    size, messages, rounds = sample[0], list(sample[1]), sample[2]
    is_async = asyncio.iscoroutinefunction(session.prepare)
    for added in [[], *rounds]:
        messages += added
        request = histories.request(messages)
        with (timings if added else Timings()).of(row, size):
            prepared = await session.prepare(request) if is_async else session.prepare(request)
            prepared.observe(histories.response(prepared.report.size))
        assert not prepared.report.degraded
    await session.delete() if is_async else session.delete()


async def _time_echo(timings: Timings, row: str, redis: Any, sample: Sample) -> None:
    for added in sample[2]:
        with timings.of(row, sample[0]):
            results = echo.round_trip(redis, added).execute()
            msgpack.decode((await results if asyncio.iscoroutine(results) else results)[-1][1])


def _time_sdk(timings: Timings, row: str, wrap: Callable[[Any], Any], sample: Sample) -> None:
    transport = httpx2.MockTransport(lambda _: httpx2.Response(200, json=_REPLY))
    sdk = wrap(anthropic.Anthropic(api_key="unused", http_client=httpx2.Client(transport=transport)))
    messages = list(sample[1])
    for added in [[], *sample[2][:5]]:
        messages += added
        with (timings if added else Timings()).of(row, sample[0]):
            sdk.messages.create(**histories.request(messages))


async def _time_ours(timings: Timings, url: str, samples: list[Sample]) -> None:
    redis, async_redis = connect(url), connect_async(url)
    async with AsyncClient(url) as async_client:
        with Client(url) as client, Client(IN_PROCESS) as local:
            for number, sample in enumerate(samples):
                await _time_echo(timings, "Bare echo, sync", redis, sample)
                await _time_session(timings, "Sync client", client.session("sync", ROOMY), sample)
                await _time_echo(timings, "Bare echo, async", async_redis, sample)
                await _time_session(timings, "Async client", async_client.session("async", ROOMY), sample)
                await _time_session(timings, "In process", local.session("local", ROOMY), sample)
                await _time_session(timings, "Sync client, default policy", client.session("default"), sample)
                _time_sdk(timings, "Anthropic SDK alone", lambda sdk: sdk, sample)
                _time_sdk(
                    timings, "Anthropic SDK, wrapped", client.session(f"sdk-{number}", ROOMY).wrap, sample
                )
    await async_redis.connection_pool.disconnect()


def _time_peers(timings: Timings, samples: list[Sample]) -> list[str]:
    job = json.dumps([(size, history, rounds[:5]) for size, history, rounds in samples])
    script = Path(__file__).with_name("peers.py")
    done = subprocess.run(
        [_PEERS_PYTHON, "-P", script], input=job, stdout=subprocess.PIPE, text=True, check=True
    )
    peers: dict[str, dict[str, list[float]]] = json.loads(done.stdout.splitlines()[-1])
    timings.samples.update(peers)
    return list(peers)


def main(with_peers: bool = True) -> None:
    timings, samples = Timings(), _samples()
    with (
        stack.private_redis() as url,
        stack.role(url, "serve"),
        stack.role(url, "worker"),
        stack.echo_service(url),
    ):
        asyncio.run(_time_ours(timings, url, samples))
    peers = _time_peers(timings, samples) if with_peers else []
    timings.print("One ordinary call")
    pairs = [("Sync client", "Bare echo, sync"), ("Async client", "Bare echo, async")]
    pairs += [(peer, ours) for ours in ("Sync client", "In process") for peer in peers]
    rows = [
        [f"{a} ÷ {b}", *(f"{timings.median(a, s) / timings.median(b, s):.2f}" for s in SIZES)]
        for a, b in pairs
    ]
    print_table(["Ratio of medians", *SIZES], rows)
