"""Agents that outgrow their window many times over, on the real SDKs."""

import json

import pytest

from compactd import Client, Policy
from tests.standin.billing import count
from tests.wrap.agents import CONSTRAINT, Reader, read, run_loop, run_tool_runner

WINDOW = 16_000


def assert_500_calls_went_well(provider):
    last = provider.calls[-1]
    assert provider.rejections == []
    assert len(provider.calls) == 500
    assert CONSTRAINT in json.dumps(last.body)
    assert 480 * count({"text": read("a.py")}, last.body["model"]) > 10 * WINDOW
    # Most calls only append, so most of what they send is read from the cache.
    assert sum(call.usage.cache_read for call in provider.calls) > 0.75 * sum(
        c.tokens for c in provider.calls
    )


@pytest.mark.parametrize("stream", [False, True])
def test_a_thinking_tool_runner_makes_500_calls_in_a_tenth_of_the_room(provider, connect, client, stream):
    provider.window, provider.script = WINDOW, Reader(500)
    claude = client.session("long", Policy(window=WINDOW)).wrap(connect("Anthropic"))
    run_tool_runner(claude, provider.script, stream)
    assert_500_calls_went_well(provider)
    assert sum('"signature"' in json.dumps(call.body) for call in provider.calls) > 400


@pytest.mark.parametrize(("api", "stream"), [("chat", True), ("responses", False)])
async def test_an_openai_agent_makes_500_calls_through_the_service(provider, connect, stack_url, api, stream):
    provider.window, provider.script = WINDOW, Reader(500)
    reports = []
    with Client(stack_url, on_report=reports.append) as client:
        session = client.session(f"long-{api}", Policy(window=WINDOW))
        await run_loop(session.wrap(connect("OpenAI")), api, provider.script, stream)
        assert session.wait(10)
    assert_500_calls_went_well(provider)
    assert not any(report.degraded for report in reports)


@pytest.mark.parametrize("stream", [False, True])
def test_a_tool_runner_learns_a_window_half_of_what_it_believed(provider, connect, client, stream):
    provider.window, provider.script = WINDOW // 2, Reader(80)
    claude = client.session("half", Policy(window=WINDOW)).wrap(connect("Anthropic"))
    run_tool_runner(claude, provider.script, stream)
    assert provider.rejections == provider.overflows
    assert 1 <= len(provider.overflows) <= 2
    assert CONSTRAINT in json.dumps(provider.calls[-1].body)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("sdk", "api"),
    [
        ("AsyncAnthropic", "beta"),
        ("Bedrock", "messages"),
        ("AsyncBedrock", "beta"),
        ("Vertex", "beta"),
        ("AsyncVertex", "messages"),
        ("OpenAI", "chat"),
        ("AsyncOpenAI", "chat"),
        ("OpenAI", "responses"),
        ("AsyncOpenAI", "responses"),
    ],
)
async def test_every_client_learns_a_window_half_of_what_it_believed(
    provider, connect, client, sdk, api, stream
):
    if "Bedrock" in sdk and stream:
        pytest.importorskip("botocore", reason="the SDK decodes Bedrock's streams with it")
    provider.window, provider.script = WINDOW // 2, Reader(45)
    wrapped = client.session("half", Policy(window=WINDOW)).wrap(connect(sdk))
    await run_loop(wrapped, api, provider.script, stream)
    assert provider.rejections == provider.overflows
    assert 1 <= len(provider.overflows) <= 2
