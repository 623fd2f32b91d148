import socket
import sys
import traceback

import pytest

from compactd.errors import InvalidSetting
from compactd_service.models import price
from compactd_workers.summarizers import SummaryFailed, summarize_segment, summarizer_named
from tests.standin import Failure, Reply, ToolCall
from tests.summarizers.samples import KEY, SUMMARY, transcript

HAIKU, CHAT, RESPONSES = "anthropic:claude-haiku-5-5", "openai:gpt-5.6-luna", "openai:gpt-5.1-codex-mini"
every_api = pytest.mark.parametrize("name", [HAIKU, CHAT, RESPONSES])


async def failure_of(summarizer, spend):
    with pytest.raises(SummaryFailed) as raised:
        await summarize_segment(summarizer, transcript(40), budget=100, on_spend=spend)
    return raised.value


@every_api
async def test_a_summary_comes_with_its_usage_and_price(name, named, provider, spend):
    summarizer = named(name)
    assert await summarize_segment(summarizer, transcript(40), budget=100, on_spend=spend) == SUMMARY
    (call,), (paid,) = provider.calls, spend
    assert (paid.usage.prompt, paid.usage.output) == (call.usage.prompt, call.usage.output)
    assert paid.usd >= price(summarizer.model, uncached=call.usage.prompt, output=call.usage.output) > 0


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        (HAIKU, {"thinking": {"type": "disabled"}}),
        ("anthropic:claude-haiku-4-5", {}),
        ("anthropic:claude-opus-5-6", {"output_config": {"effort": "low"}}),
        ("openai:gpt-4o-mini", {}),
        ("openai:gpt-5-nano", {"reasoning_effort": "minimal"}),
        (CHAT, {"reasoning_effort": "none"}),
        ("openai:qwen3:8b", {}),
    ],
)
async def test_each_model_gets_only_parameters_that_it_accepts(name, parameters, named, provider):
    await named(name).complete("Summarize.", "Text.", 100)
    body = provider.calls[0].body
    limit = "max_completion_tokens" if "gpt" in name else "max_tokens"
    assert body.pop("model") == name.partition(":")[2] and body.pop(limit) >= 100
    assert {field: body[field] for field in body.keys() - {"system", "messages"}} == parameters


@every_api
@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (Reply(SUMMARY, stop="length"), "cut off"),
        (Reply(SUMMARY, stop="refusal"), "refused"),
        (Reply(SUMMARY, tools=[ToolCall("read", {})]), "called a tool"),
        (Reply(""), "empty"),
    ],
)
async def test_an_unfinished_reply_fails_and_is_still_paid_for(name, reply, reason, named, provider, spend):
    provider.script = lambda call: reply
    failure = await failure_of(named(name), spend)
    assert reason in str(failure) and failure.permanent and spend[0].usd > 0


@pytest.mark.parametrize("name", [HAIKU, CHAT])
@pytest.mark.parametrize(
    ("status", "code", "permanent"),
    [(429, None, False), (529, None, False), (401, None, True), (429, "insufficient_quota", True)],
)
async def test_an_error_is_sorted_tried_once_and_quotes_nothing(
    name, status, code, permanent, named, provider, spend
):
    provider.script = lambda call: Failure(
        status, f"{KEY} sent step 3", code=code, headers={"retry-after": "7"}
    )
    failure = await failure_of(named(name), spend)
    assert (failure.permanent, failure.retry_after, len(provider.calls)) == (permanent, 7, 1)
    logged = "".join(traceback.format_exception(failure))
    assert str(status) in str(failure) and KEY not in logged and "step 3" not in logged


@every_api
async def test_a_slow_provider_meets_the_deadline(name, named, provider, spend):
    provider.script = lambda call: Reply(SUMMARY, delay=30)
    assert not (await failure_of(named(name, timeout=0.1), spend)).permanent


async def test_a_refused_connection_is_transient(named, monkeypatch, spend):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("ANTHROPIC_BASE_URL", f"http://127.0.0.1:{closed.getsockname()[1]}")
        assert not (await failure_of(named(HAIKU), spend)).permanent


@every_api
async def test_chunks_halve_until_they_fit_the_real_window(name, named, provider, spend):
    provider.window = 4_000
    assert await summarize_segment(named(name), transcript(600), budget=100, on_spend=spend) == SUMMARY
    read = str([call.body for call in provider.calls if call.usage])
    assert all(f"step {step}:" in read for step in range(600)) and 1 <= len(provider.overflows) <= 3


async def test_a_server_that_silently_drops_input_gets_smaller_chunks(named, provider, spend, monkeypatch):
    monkeypatch.setattr("tests.standin.billing.bill", lambda *request: (0, 0))  # such servers bill no cache

    def truncating(call):
        call.tokens = min(call.tokens, 3_000)
        return SUMMARY

    provider.script = truncating
    await summarize_segment(named("openai:llama3"), transcript(600), budget=100, on_spend=spend)
    assert spend[0].stop == "window" and spend[-1].finished


async def test_a_batch_entry_is_built_and_read_like_a_call_at_half_price(named):
    summarizer = named(HAIKU)
    batches = summarizer.client.messages.batches
    batch = await batches.create(
        requests=[{"custom_id": "a", "params": summarizer.params("Sum.", "Text.", 99)}]
    )
    (entry,) = [entry async for entry in await batches.results(batch.id)]
    batched = summarizer.read(entry.result.message, batched=True)
    direct = await summarizer.complete("Sum.", "Text.", 99)
    assert (batched.text, batched.usd) == (SUMMARY, direct.usd / 2)


async def test_haiku_is_kept_below_its_dearer_tier(named):
    summarizer = named(HAIKU)
    assert summarizer.window * summarizer.model.ratio <= 100_000


@pytest.mark.parametrize("name", ["", "claude-haiku-5-5", "anthropic:", "gemini:pro"])
def test_a_bad_name_is_refused(name):
    with pytest.raises(InvalidSetting, match="anthropic:MODEL or openai:MODEL"):
        summarizer_named(name)


@pytest.mark.parametrize(("name", "variable"), [(HAIKU, "ANTHROPIC_API_KEY"), (CHAT, "OPENAI_API_KEY")])
def test_a_missing_key_is_named(name, variable, provider, monkeypatch, tmp_path):
    monkeypatch.setattr("os.environ", {"HOME": str(tmp_path)})
    with pytest.raises(InvalidSetting, match=variable):
        summarizer_named(name)


def test_a_missing_sdk_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "openai", None)
    monkeypatch.delitem(sys.modules, "compactd_workers.summarizers.openai", raising=False)
    with pytest.raises(InvalidSetting, match=r"compactd\[server\]"):
        summarizer_named(CHAT)
