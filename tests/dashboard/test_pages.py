import json
from collections import defaultdict

import pytest

from compactd import Report, wire
from compactd.connection import connect, connect_async
from compactd_ops.demo.agent import RULE
from compactd_service.store import keys, telemetry
from compactd_service.store.catalog import Selection
from compactd_service.store.members import Member
from compactd_workers.batch import runs
from tests.dashboard.helpers import converse, visiting
from tests.waiting import eventually


def test_the_overview_adds_up_what_agents_were_told(visitor, client):
    session, reports = converse(client, "ticket", 20)
    session.wait()
    visitor.await_jobs()
    jobs = visitor.counts()["done"]

    def counted():
        page = visitor.api("overview", period="day")
        return page["counts"].get("calls") == 20 and page["counts"].get("jobs:done") == jobs and page

    page = eventually(counted)
    assert page["status"] == "ok"
    assert page["counts"]["tokens_sent"] == sum(report.size for report in reports)
    assert page["counts"]["tokens_saved"] == sum(max(r.history_size - r.size, 0) for r in reports) > 0
    spent = visitor.api("session", namespace="default", id="ticket")["usd"]
    assert page["counts"]["usd_summaries"] == pytest.approx(spent)
    assert 0 < page["median_seconds"] <= page["p99_seconds"]


async def test_a_wait_is_no_call_and_a_rewrite_pays_for_its_cache(redis_url):
    redis = connect_async(redis_url)
    counting = telemetry.Telemetry(redis)
    prepare = wire.Prepare(0, [], wire.Call("anthropic", "claude-sonnet-4-5"))  # $3, and a 200,000 window
    report = Report(50_000, 110_000, 900_000, 100_000, 50_000, reason="ceiling", cache_forfeited=100_000)
    counting.served(wire.Request("one", "n", "s", prepare), wire.Patch(b"", 0, [], b"", report), 0.004)
    counting.served(wire.Request("two", "n", "s", wire.Wait(1)), wire.Done(), 0.5)
    await counting.flush(0)
    counts = await telemetry.totals(redis)
    await redis.connection_pool.disconnect()
    assert (counts["calls"], counts["rewrites:ceiling"], counts["call_seconds"]) == (1, 1, 0.004)
    assert counts["usd_avoided"] == pytest.approx(0.15 * 0.30)
    assert counts["usd_forfeited"] == pytest.approx(0.05 * (3.75 - 0.30))


def test_latency_is_interpolated_within_its_bucket():
    counts = defaultdict(float, {"calls": 100, "latency:0.002": 90, "latency:0.1": 10})
    assert telemetry.latency(counts, 0.45) == pytest.approx(0.0015)
    assert telemetry.latency(counts, 0.95) == pytest.approx(0.075)
    assert telemetry.latency(defaultdict(float), 0.5) is None


def test_conversation_text_is_shown_only_when_turned_on(redis_url, visitor, client):
    session, reports = converse(client, "ticket", 20)
    session.wait()
    query = "namespace=default&id=ticket"
    paths = [f"/session?{query}"]
    paths += [f"/rewrite?{query}&call={n}" for n, report in enumerate(reports, 1) if report.rewritten]
    paths += [f"/api{path}" for path in paths] + [
        "/",
        "/jobs?state=done",
        "/workers",
        "/sessions",
        "/metrics",
    ]
    quotes = ("shipping/", "raised the limits", "Returns the")

    hidden = "".join(visitor.send(path).text for path in paths)
    assert not [quote for quote in (*quotes, RULE) if quote in hidden]
    with visiting(redis_url, show_text=True) as reader:
        answers = {path: reader.send(path) for path in paths}
    assert {answer.status for answer in answers.values()} == {200}
    shown = "".join(answer.text for path, answer in answers.items() if not path.startswith("/api"))
    assert all(quote in shown for quote in quotes)
    assert "&lt;compactd:" in shown
    assert "<compactd:" not in shown

    detail = visitor.api("session", namespace="default", id="ticket")
    assert sum(share["tokens"] for share in detail["filling"]) == pytest.approx(reports[-1].size, abs=5)
    assert detail["chart"]["series"][1]["values"] == [report.size for report in reports]
    session.delete()
    assert visitor.send(paths[0]).status == 404


def test_a_session_with_no_call_yet_says_so(visitor, client):
    client.session("early").pin({"role": "user", "content": "Keep this."})
    assert "No call yet" in visitor.send("/sessions").text
    assert "no call yet" in visitor.send("/session?namespace=default&id=early").text


def test_search_pages_through_one_namespace_or_all(redis_url, visitor):
    sessions = [
        (namespace, f"{kind}:{n}") for namespace in ("a", "a-b", "é") for kind in "xy" for n in range(30)
    ]
    with connect(redis_url) as redis:
        for index in (keys.SESSIONS_BY_NAME, keys.SESSIONS_BY_USE):
            redis.zadd(index, {keys.session_name(*session): 0 for session in sessions})

    def found(**query):
        page = visitor.api("sessions", **query)
        rest = found(**query | page["next_page"]) if page["next_page"] else []
        return sorted([(row["namespace"], row["id"]) for row in page["sessions"]] + rest)

    assert found() == sorted(sessions)
    assert found(namespace="a") == sorted(session for session in sessions if session[0] == "a")
    assert found(id="y:") == sorted(session for session in sessions if session[1][0] == "y")
    assert found(namespace="é", id="x:29") == [("é", "x:29")]
    assert found(id="*") == []


def test_a_silent_worker_is_named(redis_url, visitor):
    with connect(redis_url) as redis:
        member = Member(role="worker", id="lost-1", seen=redis.time()[0] - 60.0)
        redis.hset(
            keys.MEMBERS, member.id, json.dumps({"role": "worker", "id": "lost-1", "seen": member.seen})
        )
    assert "Silent for" in visitor.send("/workers").text
    assert "The worker lost-1 went silent" in visitor.send("/").text


async def test_a_batch_run_shows_its_progress_and_can_be_cancelled(redis_url, visitor):
    redis = connect_async(redis_url)
    id = await runs.create_run(redis, runs.Order(Selection("<b>")), 400)
    started = (await runs.get_run(redis, id)).seen - 100
    await redis.hset(runs.run_keys(id)[0], mapping={"state": "running", "rebuilt": 100, "started": started})
    await redis.connection_pool.disconnect()
    text = visitor.send("/runs").text
    assert all(part in text for part in ("100 of 400", "about 5 min", "&lt;b&gt;"))
    assert visitor.act("cancel-run", id=id) == 1
    assert visitor.api("runs")["runs"][0]["run"]["state"] == "cancelled"
