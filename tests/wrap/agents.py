"""A scripted model that reads files, and an agent loop for each SDK call that can drive it."""

import inspect
import json
import random
from functools import cache, partial

import anthropic
import openai

from tests.standin import Reply, ToolCall

KEY = "sk-test-never-stored"
CLAUDE, GPT = "claude-opus-5-6", "gpt-5"
CONSTRAINT = "Never touch migrations/0042_ledger.sql, whatever the tests say."
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}
CALLS_A_TURN = 40

SDKS = {
    "Anthropic": (anthropic.Anthropic, "", {"api_key": KEY}),
    "AsyncAnthropic": (anthropic.AsyncAnthropic, "", {"api_key": KEY}),
    "Bedrock": (anthropic.AnthropicBedrock, "", {"api_key": KEY, "aws_region": "us-east-1"}),
    "AsyncBedrock": (anthropic.AsyncAnthropicBedrock, "", {"api_key": KEY, "aws_region": "us-east-1"}),
    "Vertex": (anthropic.AnthropicVertex, "/v1", {"access_token": KEY, "project_id": "p", "region": "r"}),
    "AsyncVertex": (
        anthropic.AsyncAnthropicVertex,
        "/v1",
        {"access_token": KEY, "project_id": "p", "region": "r"},
    ),
    "OpenAI": (openai.OpenAI, "/v1", {"api_key": KEY}),
    "AsyncOpenAI": (openai.AsyncOpenAI, "/v1", {"api_key": KEY}),
}


async def settled(value):
    return await value if inspect.isawaitable(value) else value


@cache
def read(path: str) -> str:
    """Reads a file."""
    rng = random.Random(path)
    return "\n".join(f"def step_{rng.randrange(10**6)}(rows): return rows[{n}:] or None" for n in range(24))


class Reader:
    """Ends its first turn at once, then reads a file on each call, ending a turn now and then."""

    def __init__(self, calls):
        self.left, self.made = calls, 0

    def __call__(self, call):
        self.left, self.made = self.left - 1, self.made + 1
        if self.left <= 0 or self.made % CALLS_A_TURN == 1:
            return Reply(f"Done up to {self.made}.", thinking="That will do.")
        return Reply(tools=[ToolCall("read", {"path": f"src/part_{self.made}.py"})], thinking="Next file.")

    def turns(self):
        yield "Review this repository."
        yield CONSTRAINT
        while self.left > 0:
            yield f"Go on from part {self.made}."


def run_tool_runner(claude, reader, stream=False):
    """Returns the history. Threads are left at their default, which is on."""
    history, tools = [], [anthropic.beta_tool(read.__wrapped__)]
    for words in reader.turns():
        history.append({"role": "user", "content": words})
        runner = claude.beta.messages.tool_runner(
            model=CLAUDE,
            max_tokens=1_000,
            thinking={"type": "adaptive"},
            cache_control={"type": "ephemeral"},
            tools=tools,
            messages=list(history),
            stream=stream,
        )
        for step in runner:
            message = step.get_final_message() if stream else step
            history.append({"role": "assistant", "content": message.to_dict()["content"]})
            if results := runner.generate_tool_call_response():
                history.append(results)
    return history


async def _reply(resource, final, stream, **request):
    if not stream:
        return await settled(resource.create(**request))
    manager = resource.stream(**request)
    if hasattr(manager, "__aenter__"):
        async with manager as events:
            return await getattr(events, final)()
    with manager as events:
        return getattr(events, final)()


async def messages_step(sdk, history, stream=False, beta=False):
    """One model call, with the results of the tools it called. Returns whether there were any."""
    tools = [{"name": "read", "input_schema": SCHEMA}]
    request = {"model": CLAUDE, "max_tokens": 1_000, "tools": tools, "messages": history}
    reply = await _reply(sdk.beta.messages if beta else sdk.messages, "get_final_message", stream, **request)
    history.append({"role": "assistant", "content": reply.content})
    results = [
        {"type": "tool_result", "tool_use_id": block.id, "content": read(**block.input)}
        for block in reply.content
        if block.type == "tool_use"
    ]
    history += [{"role": "user", "content": results}] if results else []
    return bool(results)


async def chat_step(sdk, history, stream=False):
    tools = [{"type": "function", "function": {"name": "read", "parameters": SCHEMA}}]
    request = {"model": GPT, "max_completion_tokens": 1_000, "tools": tools, "messages": history}
    message = (
        (await _reply(sdk.chat.completions, "get_final_completion", stream, **request)).choices[0].message
    )
    history.append(message.to_dict())
    for call in message.tool_calls or []:
        content = read(**json.loads(call.function.arguments))
        history.append({"role": "tool", "tool_call_id": call.id, "content": content})
    return bool(message.tool_calls)


async def responses_step(sdk, history, stream=False):
    tools = [{"type": "function", "name": "read", "parameters": SCHEMA}]
    request = {"model": GPT, "max_output_tokens": 1_000, "tools": tools, "input": history}
    output = (await _reply(sdk.responses, "get_final_response", stream, **request)).output
    history += output
    calls = [item for item in output if item.type == "function_call"]
    for call in calls:
        content = read(**json.loads(call.arguments))
        history.append({"type": "function_call_output", "call_id": call.call_id, "output": content})
    return bool(calls)


STEPS = {
    "messages": messages_step,
    "beta": partial(messages_step, beta=True),
    "chat": chat_step,
    "responses": responses_step,
}


async def run_loop(sdk, api, reader, stream=False):
    """Returns the history."""
    history = []
    for words in reader.turns():
        history.append({"role": "user", "content": words})
        while await STEPS[api](sdk, history, stream):
            pass
    return history
