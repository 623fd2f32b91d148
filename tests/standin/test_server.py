import anthropic
import openai
import pytest

from tests.standin import Failure, Reply, StandIn, ToolCall

LONG = [{"role": "user", "content": "word " * 1_000}]
REQUEST = {"model": "claude-opus-5-6", "max_tokens": 500, "messages": LONG}
REPLY = Reply("Reading.", [ToolCall("read", {"path": "a.py"})], thinking="Hm.")


@pytest.fixture
def provider():
    with StandIn(lambda call: REPLY) as provider:
        yield provider


@pytest.fixture
def claude(provider):
    with anthropic.Anthropic(base_url=provider.url, api_key="test", max_retries=0) as claude:
        yield claude


@pytest.fixture
def gpt(provider):
    with openai.OpenAI(base_url=provider.url + "/v1", api_key="test", max_retries=0) as gpt:
        yield gpt


def test_streamed_thinking_is_accepted_back_until_its_prefix_is_edited(claude):
    with claude.messages.stream(**REQUEST) as stream:
        content = stream.get_final_message().content
    result = {"type": "tool_result", "tool_use_id": content[-1].id, "content": "ok"}
    later = [{"role": "assistant", "content": content}, {"role": "user", "content": [result]}]
    assert claude.messages.create(**REQUEST | {"messages": LONG + later}).content[-1].input == {
        "path": "a.py"
    }
    with pytest.raises(anthropic.BadRequestError, match="bound to a different conversation"):
        claude.messages.create(**REQUEST | {"messages": LONG * 2 + later})


def test_openai_streams_add_up_to_the_reply(gpt):
    with gpt.chat.completions.stream(model="gpt-5", messages=LONG) as stream:
        assert stream.get_final_completion().choices[0].message.tool_calls[0].function.name == "read"
    with gpt.responses.stream(model="gpt-5", input=LONG) as stream:
        assert stream.get_final_response().output_text == "Reading."


def test_each_api_reports_an_overflow_in_its_own_words(provider, claude, gpt):
    provider.window = 500
    with pytest.raises(anthropic.BadRequestError, match=r"prompt is too long: 15\d\d tokens > 500 maximum"):
        claude.messages.create(**REQUEST)
    with pytest.raises(openai.BadRequestError, match=r"resulted in 10\d\d tokens"):
        gpt.chat.completions.create(model="gpt-5", messages=LONG)
    stream = gpt.responses.create(model="gpt-5", input=LONG, stream=True)
    with pytest.raises(openai.APIError, match="exceeds the context window"):
        list(stream)
    assert len(provider.overflows) == 3


@pytest.mark.parametrize(("appended", "hits"), [(19, True), (20, False)])
def test_a_breakpoint_looks_back_twenty_positions(claude, appended, hits):
    request = REQUEST | {"cache_control": {"type": "ephemeral"}}
    written = claude.messages.create(**request).usage.cache_creation_input_tokens
    usage = claude.messages.create(**request | {"messages": LONG * (1 + appended)}).usage
    assert written > 1_000
    assert usage.cache_read_input_tokens == (written if hits else 0)


def test_a_reply_is_cut_off_at_its_allowance(provider, claude):
    provider.script = lambda call: "word " * 1_000
    assert claude.messages.create(**REQUEST).stop_reason == "max_tokens"


def test_a_script_can_fail_or_be_slow(provider, claude):
    provider.script = lambda call: Failure(529, "Overloaded", "overloaded_error")
    with pytest.raises(anthropic.OverloadedError):
        claude.messages.create(**REQUEST)
    provider.script = lambda call: Reply("Late.", delay=30)
    with pytest.raises(anthropic.APITimeoutError):
        claude.messages.create(**REQUEST, timeout=0.05)


def test_a_batch_answers_each_request_unless_cancelled(claude):
    batches = claude.messages.batches
    requests = [
        {"custom_id": "a", "params": REQUEST},
        {"custom_id": "b", "params": REQUEST | {"messages": []}},
    ]
    done, cancelled = batches.create(requests=requests), batches.create(requests=requests)
    batches.cancel(cancelled.id)
    assert {r.custom_id: r.result.type for r in batches.results(done.id)} == {
        "a": "succeeded",
        "b": "errored",
    }
    assert {r.result.type for r in batches.results(cancelled.id)} == {"canceled"}
