import asyncio
import json

import anyio
import pytest

from compactd import Policy
from compactd.connection import connect_async
from compactd_ops.roles import in_background
from compactd_service.store.catalog import Selection
from compactd_workers.batch import feeding, lots
from compactd_workers.batch.runs import Order, cancel_run, list_runs
from compactd_workers.summarizers import summarizer_named
from compactd_workers.worker import Worker
from tests.standin import Failure, Reply
from tests.stored.samples import HAIKU, SUMMARY, agent_after, contents, lines

both_ways = pytest.mark.parametrize("way", [[], ["--batch-api"]], ids=["direct", "batch-api"])


def prompts(provider):
    return [call.body["messages"][0]["content"] for call in provider.calls]


def cancel_newest(url):
    async def cancel():
        async with connect_async(url) as redis:
            return await cancel_run(redis, (await list_runs(redis))[0].id)

    assert anyio.run(cancel)


def test_with_no_worker_it_says_so(recompact, stock):
    stock(1, rounds=1)
    code, _, err = recompact()
    assert code == 3
    assert "no worker is running" in err


def test_the_table_has_the_worst_sessions_first(run, stock, worker):
    stock(1, "--prefix", "small-", rounds=1)
    stock(1, "--prefix", "tight-", rounds=12)
    code, out, _ = run("recompact", "--ceiling", 30_000)
    assert code == 0
    assert [line.split()[0] for line in out.splitlines()[1:4]] == ["tight-agent-1", "small-agent-1", "All"]


@both_ways
def test_a_second_run_changes_nothing_and_pays_nothing(run, recompact, redis, stock, provider, worker, way):
    stock(2)
    code, first, _ = recompact("--summarizer", HAIKU, *way)
    assert (code, first["rebuilt"], first["summaries"]) == (0, 2, len(provider.calls))
    assert first["tokens_after"] < first["tokens_before"]
    assert all("says the summarizer" in line for line in run("export", "--requests")[1].splitlines())
    before = contents(redis)
    second = recompact("--summarizer", HAIKU, *way)[1]
    assert (second["unchanged"], second["usd"], contents(redis)) == (2, 0, before)
    assert recompact("--summarizer", HAIKU, "--policy", '{"target": 5000}', *way)[1]["rebuilt"] == 2
    assert len(provider.calls) == first["summaries"]


def test_message_batches_pool_sessions_and_cost_half(recompact, stock, provider, worker):
    stock(2, "--namespace", "direct")
    stock(2, "--namespace", "batched")
    direct = recompact("--summarizer", HAIKU, "--namespace", "direct")[1]
    provider.batch_polls = 2
    batched = recompact("--summarizer", HAIKU, "--namespace", "batched", "--batch-api")[1]
    assert batched["usd"] == pytest.approx(direct["usd"] / 2)
    assert [len(batch.requests) for batch in provider.batches.values()] == [direct["summaries"]]


def test_no_text_goes_to_the_workers_own_summarizer_unasked(recompact, redis_url, stock, provider):
    stock(1)
    with in_background(Worker(redis_url, summarizer_named(HAIKU))):
        assert recompact()[1]["rebuilt"] == 1
        assert not provider.calls
        assert recompact("--summarizer", HAIKU)[1]["summaries"] == len(provider.calls) > 0


def test_a_live_session_takes_up_the_summaries_only_at_its_next_rewrite(
    run, recompact, redis, worker, client
):
    agent, session = agent_after(14), client.session("live", Policy(ceiling=20_000))
    sent = session.prepare(agent.request()).request
    session.wait()
    redis.zadd("compactd:sessions:by-use", {"default:live": 5})
    assert recompact("--summarizer", HAIKU)[0] == 0
    assert redis.zscore("compactd:sessions:by-use", "default:live") == 5
    assert json.loads(run("sessions", "show", "live", "--json")[1])["calls"] == 1
    assert session.prepare(agent.request()).request == sent
    for _ in range(60):
        agent.step()
        prepared = session.prepare(agent.request())
        if "says the summarizer" in str(prepared.request):
            break
    assert prepared.report.rewritten
    assert (prepared.report.ceiling, "says the summarizer" in str(prepared.request)) == (20_000, True)


def test_pins_stay_in_a_rebuilt_view(run, recompact, stock, worker, client):
    (request,) = stock(1)
    client.session("agent-1").pin(2)
    recompact()
    assert request["messages"][2] in lines(run("export", "--requests")[1])[0]["request"]["messages"]


def test_a_dry_run_estimates_and_changes_nothing(recompact, redis, stock, provider, worker):
    stock(2)
    before, estimate = contents(redis), recompact("--summarizer", HAIKU, "--dry-run")[1]
    assert (contents(redis), provider.calls) == (before, [])
    real = recompact("--summarizer", HAIKU)[1]
    assert estimate["prompt_tokens"] == pytest.approx(real["prompt_tokens"], rel=0.25)
    assert real["usd"] < estimate["usd"] < 3 * real["usd"]


def test_a_sample_is_not_paid_for_again(recompact, stock, provider, worker):
    stock(3)
    assert recompact("--summarizer", HAIKU, "--sample", 2)[1]["rebuilt"] == 2
    rest = recompact("--summarizer", HAIKU)[1]
    assert (rest["rebuilt"], rest["unchanged"]) == (1, 2)


@both_ways
def test_max_usd_holds_across_workers_and_a_higher_one_resumes(
    recompact, redis_url, stock, provider, worker, monkeypatch, way
):
    monkeypatch.setattr(feeding, "_SESSIONS_A_MESSAGE_BATCH", 2)
    stock(3)
    provider.script = lambda call: Reply(SUMMARY, delay=0.02 * (not way))
    limit = recompact("--summarizer", HAIKU, "--dry-run", *way)[1]["usd"] / 3
    with in_background(Worker(redis_url)):
        code, stopped, err = recompact("--summarizer", HAIKU, "--max-usd", limit, *way)
    assert (code, stopped["state"]) == (1, "stopped")
    assert "--max-usd" in err
    assert 0 < stopped["usd"] <= limit
    assert stopped["prompt_tokens"] == sum(call.usage.prompt for call in provider.calls)

    resumed = recompact("--summarizer", HAIKU, *way)[1]
    assert (resumed["id"], resumed["state"], resumed["rebuilt"]) == (stopped["id"], "done", 3)
    assert len(set(prompts(provider))) == len(provider.calls)


@both_ways
def test_a_failed_summary_is_reported_and_alone_is_tried_again(recompact, stock, provider, worker, way):
    stock(1)
    provider.script = lambda call: Failure(400, "No") if len(provider.calls) == 1 else SUMMARY
    code, run, err = recompact("--summarizer", HAIKU, *way)
    assert (code, run["failed"], run["unconfirmed_usd"]) == (1, 1, 0)
    assert "agent-1: digests stand in" in err
    calls = len(provider.calls)
    assert recompact("--summarizer", HAIKU, *way)[0] == 0
    assert prompts(provider)[calls:] == prompts(provider)[:1]


def test_an_overloaded_summarizer_is_asked_again_at_no_charge(recompact, stock, provider, worker):
    stock(1)
    overloaded = Failure(529, "Overloaded", headers={"retry-after": "0.01"})
    provider.script = lambda call: overloaded if len(provider.calls) == 1 else SUMMARY
    code, run, _ = recompact("--summarizer", HAIKU)
    assert (code, run["unconfirmed_usd"]) == (0, 0)


def test_a_summarizer_that_keeps_failing_stops_the_run(recompact, stock, provider, worker):
    stock(lots.FAILURES_TO_STOP + 1, rounds=8)
    provider.script = lambda call: Failure(401, "Wrong key", "authentication_error")
    code, run, err = recompact("--summarizer", HAIKU, "--policy", '{"ceiling": 3000}')
    assert (code, run["state"]) == (1, "stopped")
    assert "answered 401" in err


def test_a_worker_without_the_key_stops_the_run(recompact, stock, worker, monkeypatch):
    stock(1)
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    code, _, err = recompact("--summarizer", "openai:gpt-4o")
    assert code == 1
    assert "OPENAI_API_KEY" in err


def test_a_session_that_cannot_fit_costs_nothing(recompact, run, tmp_path, provider, worker):
    request = agent_after(12).request() | {"system": "Obey this rule. " * 3_000}
    (tmp_path / "big.json").write_text(json.dumps(request))
    run("import", tmp_path / "big.json")
    code, _, err = recompact("--summarizer", HAIKU)
    assert (code, provider.calls) == (1, [])
    assert "big: the request needs" in err


@both_ways
def test_a_late_job_does_not_bring_a_deleted_session_back(recompact, redis, stock, provider, worker, way):
    stock(1)
    provider.script = lambda call: (redis.delete("compactd:session:default:agent-1"), SUMMARY)[1]
    assert recompact("--summarizer", HAIKU, *way)[1]["deleted"] == 1
    assert not contents(redis)
    assert len(provider.batches or provider.calls) == 1


def test_a_cancelled_run_makes_no_more_calls(recompact, redis_url, stock, provider, worker):
    stock(1)
    provider.script = lambda call: (cancel_newest(redis_url), SUMMARY)[1]
    code, run, _ = recompact("--summarizer", HAIKU)
    assert (code, run["state"], len(provider.calls)) == (1, "cancelled", 1)


def test_two_commands_at_once_share_one_run(redis_url, stock, provider, worker):
    stock(3)

    async def command():
        async with connect_async(redis_url) as redis:
            run = await feeding.begin(redis, Order(Selection(), {"ceiling": 8_000}, HAIKU), None)
            return await feeding.feed(redis, run.id, lambda run: None)

    async def both():
        return await asyncio.gather(command(), command())

    first, second = anyio.run(both)
    assert (first.id, first.rebuilt, first.summaries) == (second.id, 3, len(provider.calls))


def test_a_cancelled_run_is_not_resumed(run, recompact, stock, worker):
    stock(1)
    stopped = recompact("--summarizer", HAIKU, "--max-usd", 0)[1]
    assert [run("recompact", "--cancel", stopped["id"])[0] for _ in range(2)] == [0, 1]
    assert recompact("--summarizer", HAIKU, "--max-usd", 0)[1]["id"] != stopped["id"]


def test_a_run_can_be_found_and_cancelled_when_redis_is_full(recompact, redis, redis_url, stock, worker):
    stock(1)
    recompact("--summarizer", HAIKU, "--max-usd", 0)
    redis.config_set("maxmemory", 1)
    try:
        cancel_newest(redis_url)
    finally:
        redis.config_set("maxmemory", 0)


def test_an_old_part_with_no_room_gets_one_whole_summary(run, recompact, stock, provider, worker):
    stock(1, rounds=30)
    provider.script = lambda call: f"Done: {'raised a limit, ' * 20}in call {len(provider.calls)}."
    assert recompact("--summarizer", HAIKU, "--batch-api", "--policy", '{"target": 2500}')[0] == 0
    assert len(list(provider.batches.values())[1].requests) == 1
    assert f"in call {len(provider.calls)}." in run("export", "--requests")[1]


def test_cancelling_a_run_cancels_its_message_batch(recompact, redis_url, stock, provider, worker):
    stock(1)
    provider.batch_polls, poll = 99, provider.poll
    provider.poll = lambda batch: (batch.polls or cancel_newest(redis_url), poll(batch))
    run = recompact("--summarizer", HAIKU, "--batch-api")[1]
    assert (run["state"], run["usd"], provider.calls) == ("cancelled", 0, [])
    assert [batch.status for batch in provider.batches.values()] == ["ended"]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--batch-api"], "needs --summarizer anthropic"),
        (["--summarizer", "haiku"], "is named anthropic:MODEL"),
        (["--summarizer", "openai:llama", "--max-usd", 1], "cannot be kept"),
        (["--summarizer", HAIKU, "--max-usd", "nan"], "0 or more"),
        (["--policy", '{"target": 9000}'], "must be below ceiling"),
        (["--sample", 0], "--sample"),
    ],
)
def test_a_wrong_setting_starts_no_run(recompact, redis, arguments, complaint):
    code, _, err = recompact(*arguments)
    assert (code, redis.keys()) == (2, [])
    assert complaint in err
