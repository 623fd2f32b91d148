"""A few faults of each sort, untimed, and proof that the checks notice a product that is broken."""

import pytest

from compactd import Client
from compactd._view import View
from compactd.connection import connect
from compactd.wire import IN_PROCESS
from compactd_service.engine import branch, rewrite
from compactd_service.store import keys
from tests.chaos import faults
from tests.chaos.agents import Agent
from tests.chaos.run import run_faults
from tests.conversations import Conversation
from tests.standin import Rejected


def test_agents_carry_on_through_faults_and_nothing_is_lost(tmp_path):
    plan = [
        faults.restart_redis_empty,
        faults.lose_replies,
        faults.kill_replicas,
        faults.fill_redis,
        faults.double_requests_and_replies,
        faults.cancel_async_calls,
        faults.share_a_session_with_a_fork,
        faults.race_a_fork_on_one_session,
    ]
    run = run_faults(tmp_path, plan, seed=3, agents=3, patiently=False)
    assert all(agent.degraded for agent in run.crowd.agents)


def work(agent, url=IN_PROCESS, calls=60):
    agent.talk = Conversation("anthropic").say(f"For owner-{agent.id}")
    with Client(url) as client:
        for _ in range(calls):
            agent.call(client)


def test_the_checks_notice_a_rewrite_that_goes_unreported(monkeypatch):
    monkeypatch.setattr(branch.Account, "reason", property(lambda _: None, lambda *_: None), raising=False)
    with pytest.raises(AssertionError, match="without a rewrite"):
        work(Agent("a", 1))


def test_the_checks_notice_an_invalid_view(monkeypatch):
    monkeypatch.setattr(rewrite.Draft, "drop_thinking", lambda *_: None)
    with pytest.raises(Rejected, match="different conversation"):
        work(Agent("a", 1))


def test_the_checks_notice_another_sessions_text(monkeypatch):
    render = View.render
    monkeypatch.setattr(View, "render", lambda *a: [{"role": "user", "content": "owner-b.0"}, *render(*a)])
    with pytest.raises(AssertionError, match="another session"):
        work(Agent("a", 1))


def test_the_checks_notice_a_lost_original(stack_url):
    agent = Agent("lossy", 1)
    work(agent, stack_url, calls=5)
    agent.check_stored(stack_url)
    with connect(stack_url) as redis:
        name = f"{keys.SESSION_PREFIX}default:{agent.id}"
        field, body = next(item for item in redis.hgetall(name).items() if b"owner-" in item[1])
        redis.hset(name, field, body.replace(b"For", b"Not for"))
    with pytest.raises(AssertionError, match="stored history"):
        agent.check_stored(stack_url)
