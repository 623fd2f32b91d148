import json
import re

import pytest

from compactd import AsyncClient, Policy
from compactd.recall_tool import PAGE_CHARACTERS, AsyncRecallTool
from tests.standin import Reply, ToolCall
from tests.wrap.agents import CLAUDE, GPT, settled

LOG = "".join(
    f"line {n}: {'the needle is 7731' if n == 700 else 'nothing to see'}\n" for n in range(1_400)
).strip()
REQUEST = {
    "model": CLAUDE,
    "max_tokens": 500,
    "messages": [
        {"role": "user", "content": "Read the log."},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "log", "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": LOG}]},
    ],
}
POLICY = Policy(max_result_chars=2_000)


@pytest.fixture
def session(client):
    return client.session("s", POLICY)


def test_the_pages_of_a_handle_add_up_to_the_original(session):
    handle = session.prepare(REQUEST).report.removed[0].handle
    pages = [session.recall_tool()({"handle": handle, "page": page}) for page in range(1, 6)]
    assert pages[0].startswith("[page 1 of 5; ask for page 2")
    assert max(map(len, pages)) < PAGE_CHARACTERS + 100
    assert "".join(page.partition("\n")[2] for page in pages) == LOG


def test_a_search_gives_a_handle_to_read(session):
    assert "needle" not in json.dumps(session.prepare(REQUEST).request)
    recall = session.recall_tool()
    handle = re.match(r"handle (\S+)", recall('{"query": "NEEDLE", "handle": null, "page": null}'))[1]
    assert "the needle is 7731" in recall({"handle": handle, "page": "3"})


@pytest.mark.parametrize(
    ("given", "answer"),
    [
        ({"handle": "nonsense"}, "Nothing is kept under that handle"),
        ({"query": "absent"}, "No original contains that text"),
        ({}, "give a `handle` or a `query`"),
        ({"query": "needle", "page": 0}, "from 1 to 1"),
        ({"handle": 7}, "Expected `str"),
        ('{"query": ', "cannot be used"),
        (None, "cannot be used"),
    ],
)
def test_a_miss_or_a_mistake_is_answered_in_words(session, given, answer):
    session.prepare(REQUEST)
    assert answer in session.recall_tool()(given)


def test_each_api_is_given_its_own_definition(session, provider, connect):
    recall, gpt = session.recall_tool(), session.wrap(connect("OpenAI"))
    gpt.chat.completions.create(
        model=GPT, messages=REQUEST["messages"][:1], tools=[recall.definition("chat")]
    )
    gpt.responses.create(model=GPT, input="Hello", tools=[recall.definition("responses")])
    chat, responses = (call.body["tools"][0] for call in provider.calls)
    assert chat["function"]["name"] == responses["name"] == "compactd_recall"
    assert chat["function"]["parameters"] == responses["parameters"] == recall.definition()["input_schema"]


async def assert_the_runner_finds_the_needle(provider, claude, recall):
    script = iter([Reply(tools=[ToolCall("compactd_recall", {"query": "needle"})]), "Found."])
    provider.script = lambda call: next(script)
    await settled(claude.beta.messages.tool_runner(**REQUEST, tools=[recall]).until_done())
    assert ["is 7731" in json.dumps(call.body) for call in provider.calls] == [False, True]


async def test_tool_runner_runs_it(session, provider, connect):
    claude = session.wrap(connect("Anthropic"))
    await assert_the_runner_finds_the_needle(provider, claude, session.recall_tool())


async def test_the_async_tool_runner_runs_it_on_a_sync_session(session, provider, connect):
    claude = session.wrap(connect("AsyncAnthropic"))
    await assert_the_runner_finds_the_needle(provider, claude, AsyncRecallTool(session))


async def test_the_async_tool_runner_runs_it_on_an_async_session(provider, connect):
    async with AsyncClient() as client:
        session = client.session("s", POLICY)
        claude = session.wrap(connect("AsyncAnthropic"))
        await assert_the_runner_finds_the_needle(provider, claude, session.recall_tool())
