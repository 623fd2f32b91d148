"""Times the peers, in their own environment: histories on standard input, milliseconds on standard output.

Each peer is given the whole history on each call, with its trigger out of reach, so it only has to look.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from typing import Any

os.environ.update(
    HEADROOM_OFFLINE="1", HEADROOM_BEACON="off", HF_HUB_OFFLINE="1", LITELLM_LOCAL_MODEL_COST_MAP="True"
)

import headroom
import tiktoken
from cliffcompaction.config import Config
from cliffcompaction.dialects.anthropic import DIALECT
from cliffcompaction.engine import Engine
from langchain.agents.middleware import (
    ClearToolUsesEdit,
    ContextEditingMiddleware,
    ModelRequest,
    SummarizationMiddleware,
)
from langchain_core.language_models.fake_chat_models import FakeListChatModel
from langchain_core.messages import convert_to_messages, convert_to_openai_messages

OUT_OF_REACH = 10**8
MODEL = FakeListChatModel(responses=["unused"])
Call = Callable[[list[Any]], object]


def as_langchain(messages: list[Any]) -> list[Any]:
    return convert_to_messages(convert_to_openai_messages(messages))


def summarization(**options: Any) -> Call:
    middleware = SummarizationMiddleware(MODEL, trigger=("tokens", OUT_OF_REACH), **options)
    return lambda messages: middleware.before_model({"messages": messages}, None)


def by_tiktoken(messages: list[Any]) -> int:
    encode = tiktoken.get_encoding("o200k_base").encode_ordinary
    return sum(len(encode(m.text + str(getattr(m, "tool_calls", "")))) for m in messages)


def context_editing() -> Call:
    middleware = ContextEditingMiddleware(edits=[ClearToolUsesEdit(trigger=OUT_OF_REACH)])
    return lambda messages: middleware.wrap_model_call(
        ModelRequest(model=MODEL, messages=messages), lambda r: r
    )


def cliff() -> Call:
    engine = Engine(Config(threshold_tokens=OUT_OF_REACH))
    return lambda messages: engine.prepare({"messages": messages}, DIALECT).outgoing_body()


def frozen_headroom() -> Call:
    return lambda messages: headroom.compress(
        messages, model_limit=OUT_OF_REACH, frozen_message_count=len(messages) - 2, kompress_model="disabled"
    )


PEERS: dict[str, tuple[Callable[[], Call], Callable[[list[Any]], list[Any]]]] = {
    "LangChain summarization, characters ÷ 4": (summarization, as_langchain),
    "LangChain summarization, tiktoken": (lambda: summarization(token_counter=by_tiktoken), as_langchain),
    "LangChain context editing": (context_editing, as_langchain),
    "CliffCompaction": (cliff, list),
    "Headroom": (frozen_headroom, list),
}


def main() -> None:
    timings: dict[str, dict[str, list[float]]] = {name: {} for name in PEERS}
    for size, history, rounds in json.load(sys.stdin):
        for name, (make, convert) in PEERS.items():
            call, messages = make(), convert(history)
            call(messages)
            for added in rounds:
                messages += convert(added)
                start = time.perf_counter()
                call(messages)
                timings[name].setdefault(size, []).append((time.perf_counter() - start) * 1000)
    print(json.dumps(timings))


if __name__ == "__main__":
    main()
