import gc
import logging
import subprocess
import sys
import threading

import anthropic
import openai
import pytest
import redis

from compactd import AsyncClient, Client, ContextOverflow, InvalidRequest, InvalidSetting, Policy
from compactd._wrap.exchange import MAX_RECOVERIES
from tests.standin import Failure
from tests.wrap.agents import CLAUDE, GPT, KEY, STEPS, Reader, run_loop, settled

HELLO = [{"role": "user", "content": "Hello"}]
ASK = {"model": CLAUDE, "max_tokens": 100, "messages": HELLO}
EACH_API = [
    ("Anthropic", "messages"),
    ("AsyncAnthropic", "beta"),
    ("OpenAI", "chat"),
    ("AsyncOpenAI", "chat"),
    ("OpenAI", "responses"),
    ("AsyncOpenAI", "responses"),
]
each_api = pytest.mark.parametrize(("sdk", "api"), EACH_API)
streamed_or_not = pytest.mark.parametrize("stream", [False, True])


@each_api
@streamed_or_not
async def test_the_providers_count_anchors_the_next_size(
    provider, connect, client, reports, sdk, api, stream
):
    # The stand-in counts this text very differently from any estimate.
    history = [{"role": "user", "content": "A" + " responsibilities" * 5_000}]
    wrapped = client.session("s").wrap(connect(sdk))
    await STEPS[api](wrapped, history, stream)
    await STEPS[api](wrapped, [*history, *HELLO], stream)
    assert reports[0].size != pytest.approx(provider.calls[0].tokens, rel=0.05)
    assert reports[1].size == pytest.approx(provider.calls[1].tokens, rel=0.01)


@each_api
@streamed_or_not
async def test_other_errors_reach_the_caller_as_the_sdk_raises_them(
    provider, connect, client, sdk, api, stream
):
    provider.script = lambda call: Failure(400, "Your credit balance is too low", "invalid_request_error")
    with pytest.raises((anthropic.BadRequestError, openai.BadRequestError), match="credit balance"):
        await STEPS[api](client.session("s").wrap(connect(sdk)), list(HELLO), stream)
    assert len(provider.calls) == 1


@each_api
async def test_other_errors_in_a_stream_reach_the_caller(provider, connect, client, sdk, api):
    provider.script = lambda call: Failure(529, "Overloaded", "overloaded_error", in_stream=True)
    with pytest.raises((anthropic.APIError, openai.APIError), match="Overloaded"):
        await STEPS[api](client.session("s").wrap(connect(sdk)), list(HELLO), stream=True)


@each_api
async def test_the_sdk_still_retries_with_the_same_view(provider, connect, client, sdk, api):
    script = iter([Failure(503, "Busy", headers={"retry-after-ms": "1"}), "OK"])
    provider.script = lambda call: next(script)
    await STEPS[api](client.session("s").wrap(connect(sdk)), list(HELLO))
    assert provider.calls[0].body == provider.calls[1].body


@each_api
@streamed_or_not
async def test_a_request_that_cannot_fit_raises_context_overflow(provider, connect, client, sdk, api, stream):
    provider.window = 2_000
    history = [{"role": "user", "content": "Keep every word. " * 2_000}]
    with pytest.raises(ContextOverflow):
        await STEPS[api](client.session("s").wrap(connect(sdk)), history, stream)
    assert len(provider.calls) == 1


async def test_recovery_ends_when_the_provider_refuses_every_view(provider, connect, client):
    provider.script = Reader(60)
    claude = client.session("s").wrap(connect("Anthropic"))
    history = await run_loop(claude, "messages", provider.script)
    provider.calls.clear()
    provider.script = lambda call: Failure(413, "Prompt is too long", "invalid_request_error")
    with pytest.raises(ContextOverflow):
        await STEPS["messages"](claude, history + HELLO)
    assert 1 < len(provider.calls) <= MAX_RECOVERIES + 1


async def test_thinking_bound_to_another_conversation_is_mended(provider, connect, client):
    provider.script = Reader(5)
    history = await run_loop(connect("Anthropic"), "messages", provider.script)
    history[0] = {"role": "user", "content": "Edited before compactd saw it."}
    await STEPS["messages"](client.session("s").wrap(connect("Anthropic")), history + HELLO)
    assert ["bound to a different" in rejection.message for rejection in provider.rejections] == [True]


@pytest.mark.parametrize("field", ["previous_response_id", "conversation"])
def test_a_history_kept_at_the_provider_is_refused_with_the_remedy(provider, connect, client, field):
    gpt = client.session("s").wrap(connect("OpenAI"))
    with pytest.raises(InvalidRequest, match="send the whole history"):
        gpt.responses.create(model=GPT, input="Hello", **{field: "id"})
    assert provider.calls == []


def test_a_stored_prompt_with_no_input_is_left_to_the_provider(provider, connect, client):
    with pytest.raises(openai.BadRequestError):  # the stand-in stores no prompts
        client.session("s").wrap(connect("OpenAI")).responses.create(model=GPT, prompt={"id": "p"})
    assert provider.calls[0].body == {"model": GPT, "prompt": {"id": "p"}}


async def test_a_body_of_too_many_bytes_is_mended_once(provider, connect, client):
    provider.max_bytes, provider.script = 20_000, Reader(40)
    await run_loop(client.session("s").wrap(connect("Anthropic")), "messages", provider.script)
    assert [rejection.status for rejection in provider.rejections] == [413]


def test_an_explicit_thread_is_refused_with_the_remedy(provider, connect, client):
    thread = client.session("s").wrap(connect("Anthropic")).beta.messages.thread(**ASK)
    with pytest.raises(anthropic.BadRequestError, match="continue_unthreaded"):
        thread.send()
    assert provider.calls == []


@pytest.mark.parametrize(("options", "usages"), [({}, 0), ({"stream_options": {"include_usage": True}}, 1)])
def test_a_chat_stream_has_a_usage_chunk_only_if_the_caller_asked(connect, client, options, usages):
    gpt = client.session("s").wrap(connect("OpenAI"))
    chunks = list(gpt.chat.completions.create(model=GPT, messages=HELLO, stream=True, **options))
    assert sum(not chunk.choices for chunk in chunks) == usages
    assert chunks[0].choices[0].delta.content == "OK"


def test_a_server_that_does_not_know_stream_options_still_streams(provider, connect, client):
    refusal = Failure(422, "Extra inputs are not permitted: stream_options")
    provider.script = lambda call: refusal if "stream_options" in call.body else "OK"
    gpt = client.session("s").wrap(connect("OpenAI"))
    chunk = next(gpt.chat.completions.create(model=GPT, messages=HELLO, stream=True))
    assert chunk.choices[0].delta.content == "OK"


def test_raw_responses_and_parse_go_through_the_session(connect, client, reports):
    session = client.session("s")
    claude, gpt = session.wrap(connect("Anthropic")), session.wrap(connect("OpenAI"))
    assert claude.messages.with_raw_response.create(**ASK).parse().content[0].text == "OK"
    with claude.messages.with_streaming_response.create(**ASK, stream=True) as response:
        assert "event: message_stop" in list(response.iter_lines())
    assert gpt.responses.with_raw_response.create(model=GPT, input="Hi").parse().output_text == "OK"
    with gpt.responses.with_streaming_response.create(model=GPT, input="Hi") as response:
        assert response.parse().output_text == "OK"
    assert gpt.chat.completions.parse(model=GPT, messages=HELLO).choices[0].message.content == "OK"
    assert len(reports) == 5


def test_extra_body_is_sent_and_can_omit_a_field(provider, connect, client):
    gpt = client.session("s").wrap(connect("OpenAI"))
    gpt.chat.completions.create(model=GPT, messages=HELLO, n=1, extra_body={"top_k": 5, "n": openai.omit})
    assert provider.calls[0].body == {"model": GPT, "messages": HELLO, "top_k": 5}


@pytest.mark.parametrize("sdk", ["Anthropic", "Bedrock"])
def test_clearing_left_to_the_provider_joins_the_callers_betas(provider, connect, client, sdk):
    claude = client.session("s", Policy(clearing="provider")).wrap(connect(sdk))
    claude.beta.messages.create(**ASK, betas=["mine-2027"])
    (call,) = provider.calls
    betas = call.body.get("anthropic_beta") or call.headers["anthropic-beta"].split(",")
    assert betas == ["mine-2027", "context-management-2025-06-27"]
    assert call.body["context_management"]["edits"][0]["type"] == "clear_tool_uses_20250919"


def test_counting_and_batches_leave_the_session_alone(connect, client, reports):
    claude = client.session("s").wrap(connect("Anthropic"))
    assert claude.messages.count_tokens(model=CLAUDE, messages=HELLO).input_tokens > 0
    claude.messages.batches.create(requests=[{"custom_id": "a", "params": ASK}])
    assert reports == []


@each_api
async def test_closing_a_wrapped_client_leaves_the_shared_connection_open(
    provider, connect, client, sdk, api
):
    plain = connect(sdk)
    await STEPS[api](plain, list(HELLO))
    wrapped = client.session("s").wrap(plain)
    await STEPS[api](wrapped, list(HELLO))
    await settled(wrapped.with_options(timeout=5).close())
    await settled(wrapped.close())
    del wrapped
    gc.collect(1)
    await STEPS[api](plain, list(HELLO))
    assert len({call.connection for call in provider.calls}) == 1


@each_api
async def test_a_copy_stays_in_its_session_and_a_second_wrap_replaces_it(connect, client, reports, sdk, api):
    plain = connect(sdk)
    first, second = client.session("first"), client.session("second")
    wrapped = first.wrap(plain).with_options(max_retries=0)
    assert type(wrapped) is type(plain)
    await STEPS[api](wrapped, [{"role": "user", "content": "One"}])
    await STEPS[api](second.wrap(wrapped), [{"role": "user", "content": "Two"}])
    await STEPS[api](plain, list(HELLO))
    assert [session.history()[0]["content"] for session in (first, second)] == ["One", "Two"]
    assert len(reports) == 2


def test_the_callers_middleware_runs_first(connect, client):
    def redact(request, call_next):
        return call_next(request.copy(body=request.json | {"messages": [{"role": "user", "content": "***"}]}))

    session = client.session("s")
    session.wrap(connect("Anthropic")).with_middleware(redact).messages.create(**ASK)
    assert session.history() == [{"role": "user", "content": "***"}]


def test_a_stream_left_unread_gives_its_connection_back(connect, client):
    claude = client.session("s").wrap(connect("Anthropic"))
    with claude.messages.create(**ASK, stream=True) as stream:
        pass
    assert stream.response.is_closed


async def test_a_sync_session_does_not_run_on_the_event_loop(connect):
    threads = []
    with Client(on_report=lambda report: threads.append(threading.current_thread())) as client:
        await client.session("s").wrap(connect("AsyncAnthropic")).messages.create(**ASK)
    assert len(threads) == 1
    assert threads[0] is not threading.current_thread()


@pytest.mark.parametrize(("sdk", "api"), [("AsyncAnthropic", "messages"), ("AsyncOpenAI", "responses")])
async def test_an_async_session_recovers_a_stream(provider, connect, sdk, api):
    provider.window, provider.script = 8_000, Reader(30)
    async with AsyncClient() as client:
        await run_loop(client.session("s").wrap(connect(sdk)), api, provider.script, stream=True)
    assert provider.rejections == provider.overflows != []


async def test_what_cannot_be_wrapped_is_refused_with_the_remedy(connect):
    async with AsyncClient() as client:
        with pytest.raises(InvalidSetting, match="Wrap the SDK's async client"):
            client.session("s").wrap(connect("OpenAI"))
        for other in (object(), anthropic.AsyncAnthropic, connect("AsyncOpenAI").chat):
            with pytest.raises(InvalidSetting, match=r"call session\.prepare"):
                client.session("s").wrap(other)


def test_no_credential_reaches_redis_or_a_log(provider, connect, stack_url, caplog):
    caplog.set_level(logging.DEBUG)
    server = {"type": "url", "name": "m", "url": provider.url, "authorization_token": KEY}
    tool = {"type": "mcp", "server_label": "m", "authorization": KEY, "headers": {"x": KEY}}
    with redis.Redis.from_url(stack_url) as store, store.monitor() as monitor, Client(stack_url) as client:
        claude = client.session("secrets-claude").wrap(connect("Anthropic"))
        claude.beta.messages.create(**ASK, mcp_servers=[server])
        gpt = client.session("secrets-gpt").wrap(connect("OpenAI"))
        gpt.responses.create(model=GPT, input="Hello", tools=[tool])
        store.echo("the end")
        commands = b""
        while b"the end" not in commands:
            commands += monitor.connection.read_response(disable_decoding=True)
    assert all(KEY in call.headers["authorization"] for call in provider.calls)
    assert b"Hello" in commands
    assert KEY.encode() not in commands
    assert not any(KEY in line.getMessage() for line in caplog.records if line.name.startswith("compactd"))


def test_an_sdk_is_imported_only_for_its_own_client():
    check = (
        "import sys, compactd.recall_tool; sys.exit('anthropic' in sys.modules or 'openai' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
