import pytest

from compactd.connection import connect, connect_async
from compactd.jobs import Job, Span
from compactd_service.store import job_actions, job_records
from compactd_service.store.job_records import JobRecord
from compactd_service.store.members import redis_time
from compactd_service.store.queues import arq_on, enqueue
from compactd_service.store.sessions import Store
from tests.dashboard.helpers import converse
from tests.waiting import eventually


def job(session):
    return Job("default", session, Span(b"key", b"view", 1, 3, 100))


@pytest.fixture
async def redis(redis_url):
    redis = connect_async(redis_url)
    yield redis
    await redis.connection_pool.disconnect()


def pages(visitor, **query):
    offset = 0
    while offset is not None:
        page = visitor.api("jobs", offset=offset, **query)
        yield [row["job"]["session"] for row in page["jobs"]]
        offset = page["next_offset"]


def test_cancelled_jobs_leave_their_session_waiting_for_nothing(visitor, client):
    visitor.act("pause", queue="live")
    converse(client, "kept")
    kept = visitor.await_jobs()
    session, _ = converse(client, "dropped")
    visitor.await_jobs()

    assert visitor.act("cancel-all", state="queued", q="DROP") == kept
    assert visitor.api("session", namespace="default", id="dropped")["jobs"] == 0
    assert visitor.api("session", namespace="default", id="kept")["jobs"] == kept
    session.wait()

    assert visitor.act("retry-all") == kept
    visitor.act("resume", queue="live")
    eventually(lambda: visitor.counts()["done"] == 2 * kept)
    assert visitor.api("session", namespace="default", id="dropped")["summary_count"] == kept


def test_a_running_job_is_shown_with_its_worker_and_stops_when_cancelled(visitor, client, model):
    model.hangs = True
    converse(client, "slow")
    asked = visitor.await_jobs()
    eventually(lambda: visitor.counts()["running"] == model.in_hand == asked)
    running = visitor.api("jobs", state="running")["jobs"]
    assert len(running) == asked
    assert "slow" in visitor.send("/workers").text
    assert running[0]["worker"] in visitor.send("/jobs?state=running").text

    assert visitor.act("cancel", id=running[0]["id"]) == 1
    eventually(lambda: model.in_hand == len(running) - 1)
    assert [row["outcome"] for row in visitor.api("jobs", state="failed")["jobs"]] == ["cancelled"]


def test_a_job_that_is_put_off_shows_its_error_and_counts_its_attempts(visitor, client, model):
    visitor.act("pause", queue="live")
    converse(client, "limited")
    visitor.await_jobs()
    for row in visitor.api("jobs")["jobs"][1:]:
        visitor.act("cancel", id=row["id"])
    model.fail("rate limited", retry_after=1)
    visitor.act("resume", queue="live")

    [row] = eventually(lambda: visitor.api("jobs", state="retrying")["jobs"])
    assert row["error"] == "rate limited"
    model.failure = None
    [done] = eventually(lambda: visitor.api("jobs", state="done")["jobs"])
    assert (done["attempts"], done["error"], done["usd"]) == (row["attempts"] + 1, "", 0.01)


async def test_pages_and_bulk_actions_reach_every_match_once(visitor, redis):
    names = [f"{'even' if n % 2 == 0 else 'odd'}-{n}" for n in range(260)]
    for name in names:
        await enqueue(arq_on(redis), job(name))
    eventually(lambda: visitor.counts()["queued"] == 260)
    assert sorted(name for page in pages(visitor) for name in page) == sorted(names)
    assert [len(page) for page in pages(visitor, q="odd-")] == [50, 50, 30]

    assert await job_actions.act_on_all(Store(redis), "queued", "odd-") == 130
    assert sorted(name for page in pages(visitor) for name in page) == sorted(names[::2])
    assert await job_actions.act_on_all(Store(redis), "queued", "") == 130
    assert await job_actions.act_on_all(Store(redis), "failed", "") == 260
    assert visitor.counts()["failed"] == 0


async def test_a_job_that_expired_is_listed_and_can_be_cancelled(visitor, redis):
    await redis.zadd("compactd:queue:live", {"gone": 1})
    assert "expired" in visitor.send("/jobs").text
    assert visitor.act("cancel", id="gone") == 1


async def test_records_are_bounded_and_expire(redis, redis_url):
    now = await redis_time(redis)
    for n in range(1_020):
        await job_records.save(redis, JobRecord(job(str(n)), "digest", now + n))
    with connect(redis_url) as plain:
        names = plain.keys()
        assert len(names) == 1_000 + 1
        assert all(plain.ttl(name) > 0 for name in names)
    assert await job_records.load(redis, [job("19").id]) == [None]
