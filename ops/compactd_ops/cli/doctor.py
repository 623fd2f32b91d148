"""`compactd doctor`: what is wrong, and how to mend it."""

from collections.abc import Iterator
from contextlib import aclosing
from typing import Annotated

import anyio
from cyclopts import Parameter
from msgspec import Struct

from compactd import Client
from compactd.connection import connect_async
from compactd.errors import CompactdError
from compactd_ops.cli.exits import Exit
from compactd_ops.cli.options import Json, Url
from compactd_ops.cli.starting import required
from compactd_ops.cli.terminal import print_json, safe
from compactd_ops.dashboard.health import VOCABULARY_FIX, Check, State, checks, read_state, unreachable
from compactd_service.store.reconnect import REDIS_OPTIONS, REDIS_TROUBLE
from compactd_service.tokens import load_vocabulary
from compactd_workers.summarizers import summarizer_named

_VOCABULARY_SECONDS = 10
_SUMMARIZER_SECONDS = 30


class Diagnosis(Struct):
    healthy: bool
    checks: list[Check]


def doctor(
    *,
    url: Url = None,
    summarizer: Annotated[
        str | None, Parameter(help="Also try this one, with this host's keys and one fixed sentence.")
    ] = None,
    json: Json = False,
) -> Exit:
    """Check Redis, the replicas, the workers, the vocabulary and the summarizer, and name each fix.

    Exits with 1 after a warning or a fault, and with 3 if Redis does not answer.

    For example:

    ```
    compactd doctor --url redis://localhost:6379
    compactd doctor --summarizer anthropic:claude-haiku-5-5
    ```
    """
    url = required(url)
    try:
        state = anyio.run(_state, url)
    except REDIS_TROUBLE as error:
        found, failure = [unreachable(url, error)], Exit.UNAVAILABLE
    else:
        found, failure = [*checks(state), *_round_trip(url, state)], Exit.FAILED
    found.append(_vocabulary())
    if summarizer:
        found.append(anyio.run(_test_call, summarizer))
    healthy = all(check.status in ("ok", "note") for check in found)
    if json:
        print_json(Diagnosis(healthy, found))
    else:
        for check in found:
            print(f"{check.status:<8} {check.name:<12} {safe(check.finding)}")
            if check.fix:
                print(f"{'':<21} Fix: {check.fix}")
    return Exit.OK if healthy else failure


async def _state(url: str) -> State:
    redis = connect_async(url, **REDIS_OPTIONS)
    try:
        return await read_state(redis)
    finally:
        await redis.connection_pool.disconnect()


def _round_trip(url: str, state: State) -> Iterator[Check]:
    if not state.alive("replica"):
        return
    try:
        with Client(url) as client:
            client.session("round-trip", namespace="compactd-doctor").history()  # which stores nothing
    except CompactdError as error:
        fix = "Mend any fault above. With none, read the replicas' logs, and check the ACL rules."
        yield Check("Round trip", "fault", f"{error}.", fix)
    else:
        yield Check("Round trip", "ok", "A replica answered a request.")


def _vocabulary() -> Check:
    if load_vocabulary(_VOCABULARY_SECONDS):
        return Check("This host", "ok", "It has the vocabulary.")
    return Check("This host", "note", "It has no vocabulary, so tokens are estimated.", VOCABULARY_FIX)


async def _test_call(name: str) -> Check:
    try:
        async with aclosing(summarizer_named(name, timeout=_SUMMARIZER_SECONDS)) as summarizer:
            await summarizer.complete("This is a test of the connection.", "Answer with the word OK.", 16)
    except CompactdError as error:
        fix = "Check the model's name, and its SDK's variables for the key and the base URL."
        return Check("Test call", "warning", f"It failed: {error}.", fix)
    return Check("Test call", "ok", f"{name} answered.")
