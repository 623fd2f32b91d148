"""Generated histories of a given size, and rounds of about 1,000 tokens to add to them."""

import itertools
import json
from collections.abc import Iterator
from functools import cache
from typing import Any

from compactd import Policy
from compactd_ops.demo.agent import CodingAgent, Message
from compactd_service import tokens
from compactd_service.engine.desk import flattened

SIZES = {"20K": 20_000, "150K": 150_000, "800K": 800_000}
ROOMY = Policy(ceiling=4_000_000, window=5_000_000)
"""Nothing is due under it, as nothing is for the peers."""

_seeds = itertools.count(1)


def texts_of(messages: list[Message]) -> list[str]:
    return [flattened(message["content"]) for message in messages]


def count(messages: list[Message]) -> int:
    return sum(map(tokens.count, texts_of(messages)))


def history(size: int) -> list[Message]:
    """Of about `size` o200k_base tokens, and unlike any other of this run."""
    agent, total = CodingAgent(next(_seeds)), 0
    while total < size:
        agent.step()
        total += count(agent.messages[-2:])
    return agent.messages


@cache
def _round_texts() -> list[str]:
    agent, found = CodingAgent(0), []
    while len(found) < 100:
        agent.step()
        if 900 <= count(agent.messages[-2:]) <= 1_100:
            found.append(json.dumps(agent.messages[-2:]).replace(f"toolu_{agent.rounds:06}", "CALL_ID"))
    return found


def rounds() -> Iterator[list[Message]]:
    for text in itertools.cycle(_round_texts()):
        yield json.loads(text.replace("CALL_ID", f"toolu_new_{next(_seeds)}"))


@cache
def _envelope() -> dict[str, Any]:
    return CodingAgent().request()


def request(messages: list[Message]) -> dict[str, Any]:
    return {**_envelope(), "messages": messages}


def response(size: int) -> dict[str, Any]:
    return {"usage": {"input_tokens": size, "output_tokens": 100}}
