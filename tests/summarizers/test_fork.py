import copy

import anthropic
import openai
import pytest

from compactd_workers.summarizers import SummaryFailed, can_fork, from_callable, summarize_by_fork
from tests.standin import Reply, ToolCall
from tests.summarizers.samples import SUMMARY, transcript

ASKED = {"role": "user", "content": transcript(200)}
CLAUDE = {
    "model": "claude-opus-5-6",
    "max_tokens": 500,
    "system": "You fix parsers.",
    "thinking": {"type": "adaptive"},
    "tools": [{"name": "read", "input_schema": {"type": "object"}}],
    "messages": [ASKED],
}
CHAT = {"model": "gpt-6-sol", "messages": [ASKED], "max_completion_tokens": 5}
RESPONSES = {"model": "gpt-6-sol", "instructions": "You fix parsers.", "input": [ASKED]}


def name_for(request):
    return ("anthropic:" if "claude" in request["model"] else "openai:") + request["model"]


async def fork(summarizer, request, spend):
    return await summarize_by_fork(
        summarizer, request, keep_rounds=2, budget=200, focus="tests", on_spend=spend
    )


async def test_a_claude_fork_reads_the_warm_cache_and_keeps_thinking_valid(named, provider, spend):
    provider.script = lambda call: Reply(thinking="Read it.", tools=[ToolCall("read", {})])
    with anthropic.Anthropic() as agent:
        reply = agent.messages.create(**CLAUDE, cache_control={"type": "ephemeral"})
    result = {"type": "tool_result", "tool_use_id": reply.content[-1].id, "content": "x = 1"}
    turns = [
        {"role": "assistant", "content": reply.to_dict()["content"]},
        {"role": "user", "content": [result]},
    ]
    request = CLAUDE | {"messages": [ASKED, *turns], "stream": True, "betas": ["a-beta"]}
    before = copy.deepcopy(request)

    provider.script = lambda call: Reply(SUMMARY, thinking="Sum up.")
    assert await fork(named(name_for(request)), request, spend) == SUMMARY
    first, forked = provider.calls
    assert spend[0].usage.read == first.tokens and forked.headers["anthropic-beta"] == "a-beta"
    assert forked.body["messages"][:-1] == request["messages"] and request == before
    instruction = forked.body["messages"][-1]["content"][0]["text"]
    assert "last 2 turns" in instruction and instruction.endswith("tests")


@pytest.mark.parametrize("body", [CHAT, RESPONSES])
async def test_an_openai_fork_reads_the_warm_cache(body, named, provider, spend):
    with openai.OpenAI() as agent:
        (agent.chat.completions if body is CHAT else agent.responses).create(**body)
    assert await fork(named(name_for(body)), body, spend) == SUMMARY
    assert spend[0].usage.read > 0.9 * provider.calls[0].tokens


async def test_the_instruction_goes_before_a_closing_system_message(named, spend):
    request = CLAUDE | {"messages": [ASKED, {"role": "system", "content": "Be brief."}]}
    assert await fork(named(name_for(request)), request, spend) == SUMMARY


@pytest.mark.parametrize("body", [CLAUDE, CHAT, RESPONSES])
async def test_a_tool_call_in_reply_fails(body, named, provider, spend):
    provider.script = lambda call: Reply("Reading on.", tools=[ToolCall("read", {})])
    with pytest.raises(SummaryFailed, match="called a tool"):
        await fork(named(name_for(body)), body, spend)
    assert len(spend) == 1


@pytest.mark.parametrize(
    ("body", "change"),
    [
        (CLAUDE, {"model": "us.anthropic.claude-opus-5-6"}),
        (CLAUDE, {"tool_choice": {"type": "any"}}),
        (CLAUDE, {"extra_body": {"mcp_servers": [{"name": "tickets"}]}}),
        (CHAT, {"response_format": {"type": "json_object"}}),
        (RESPONSES, {"conversation": "conv_1"}),
    ],
)
async def test_a_request_that_cannot_be_continued_safely_is_not_sent(body, change, named, provider, spend):
    summarizer = named(name_for(body))
    assert can_fork(summarizer, body) and not can_fork(summarizer, body | change)
    with pytest.raises(SummaryFailed, match="cannot continue"):
        await fork(summarizer, body | change, spend)
    assert not provider.calls


def test_a_callable_cannot_fork():
    assert not can_fork(from_callable(str), CLAUDE)
