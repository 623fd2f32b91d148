"""One session, reached through several clients, as from the workers of a web server."""

import asyncio
import gc
import threading
import time
import uuid

import anyio
import pytest
import uvloop

from compactd import AsyncClient, Client, InvalidRequest, InvalidSetting, Policy
from compactd.connection import connect
from compactd.wire import IN_PROCESS
from compactd_ops.roles import in_background
from compactd_service.server.replica import Replica
from compactd_service.store import keys
from tests.conversations import FORMATS, Conversation, extends, messages_in
from tests.waiting import eventually

POLICY = Policy(ceiling=20_000)


@pytest.fixture
def pair(stack_url):
    id = uuid.uuid4().hex
    with Client(stack_url) as one, Client(stack_url) as other, connect(stack_url) as redis:

        def stored():
            return b"".join(redis.hvals(f"{keys.SESSION_PREFIX}default:{id}"))

        yield one.session(id, POLICY), other.session(id, POLICY), stored


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    "then",
    [
        lambda session, format: Conversation(format).say("A new chat.").call(session),
        lambda session, format: session.pin({"role": "user", "content": "A rule."}),
        lambda session, format: session.search("anything"),
    ],
    ids=["prepare", "pin", "search"],
)
def test_what_one_process_deleted_another_neither_sends_back_nor_shows(pair, format, then):
    one, other, stored = pair
    Conversation(format).say("A private matter.").work(2, one)
    other.delete()
    then(one, format)
    assert b"private matter" not in stored()
    assert not one.search("private matter")


def test_a_deleted_session_that_its_agent_continues_keeps_its_view(pair):
    one, other, _ = pair
    talk = Conversation().say("Begin.").work(50, one)
    before = talk.call(one)
    other.delete()
    after = talk.step(1).call(one)
    assert extends(after.request, before.request) and not after.report.degraded


def test_reads_and_compact_follow_what_another_process_added(pair):
    one, other, _ = pair
    talk = Conversation().say("Begin.").work(1, one).work(20, other).say("A later remark.")
    size = talk.call(other).report.size
    assert one.history() == talk.messages
    assert one.search("later remark")
    assert one.compact().size < size
    assert talk.step(1).call(one).report.size < size


def test_search_covers_the_main_branch_after_a_side_call(pair):
    one, _, _ = pair
    Conversation().say("The main task.").work(2, one)
    Conversation().say("Suggest a title.").call(one)
    assert [hit.index for hit in one.search("main task")] == [0]


def test_no_credential_of_a_hosted_tool_is_stored(pair):
    one, _, stored = pair
    policy = {"domain_secrets": [{"domain": "example.com", "value": "hunter2"}]}
    tools = [
        {"type": "mcp", "server_url": "https://example.com/?key=hunter2", "headers": {"a": "hunter2"}},
        {"type": "code_interpreter", "container": {"network_policy": policy}},
        {"type": "function", "name": "fetch", "parameters": {"properties": {"headers": {"type": "object"}}}},
    ]
    prepared = one.prepare(Conversation("responses").say("Hello").request(tools=tools))
    assert prepared.request["tools"] == tools
    assert b"hunter2" not in stored() and b'"headers":{"type"' in stored()


def test_subclasses_of_str_are_text(stack_url):
    class Text(str):
        pass

    request = {"model": Text("claude-opus-5-6"), "messages": [{"role": "user", "content": Text("Hello")}]}
    with Client(stack_url) as client:
        session = client.session(Text("subclass"))
        assert not session.prepare(request).report.degraded
        assert session.history() == messages_in(request)


def test_odd_arguments_get_typed_errors(pair, stack_url):
    one, _, _ = pair
    request = Conversation().say("Hello").request()
    for call in (
        lambda: one.wait(None),
        lambda: one.compact(timeout=None),
        lambda: one.pin(2**70),
        lambda: one.prepare(request, now=10**400),
        lambda: one.prepare(request, now=float("nan")),
    ):
        with pytest.raises(InvalidRequest, match="must be a finite number"):
            call()

    async def later(report):
        pass

    with pytest.raises(InvalidSetting, match="on_report"):
        Client(stack_url, on_report=later)
    with pytest.raises(InvalidSetting, match="decode_responses"):
        Client("redis://127.0.0.1:1?decode_responses=True")


def test_a_client_that_is_dropped_unclosed_leaves_no_thread():
    before = set(threading.enumerate())
    session = Client(IN_PROCESS).session("dropped", POLICY)
    Conversation().say("Begin.").work(30, session)
    (thread,) = (t for t in set(threading.enumerate()) - before if t.name == "compactd-jobs")
    del session
    gc.collect()
    eventually(lambda: not thread.is_alive(), "the jobs thread to end")


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
def test_a_stall_of_the_callers_own_loop_is_no_outage(stack_url, run):
    async def call_and_stall():
        async with AsyncClient(stack_url) as client:
            # It comes while the call is still connecting, so the reply needs more turns of the loop.
            asyncio.get_running_loop().call_soon(time.sleep, 1.3)
            return await client.session(uuid.uuid4().hex).prepare(Conversation().say("Begin.").request())

    assert not run(call_and_stall()).report.degraded


async def test_a_replica_that_is_behind_passes_up_rewrites_that_can_wait_and_refuses_the_rest(
    redis_url, caplog
):
    replica, talk = Replica(redis_url), Conversation().say("Begin.").work(22)
    async with anyio.create_task_group() as group, AsyncClient(redis_url) as client:
        await group.start(replica.run)
        session, slots = client.session("behind", POLICY), replica._handler._slots
        await session.prepare(talk.request(), now=0)
        async with slots, slots, AsyncClient(redis_url) as other:
            behind = (await session.prepare(talk.step(1).request(), now=1_000)).report
            refused = (await other.session("refused").prepare(talk.fork().work(9).request())).report
        caught_up = (await session.prepare(talk.step(1).request(), now=2_000)).report
        replica.stop()
    assert (behind.reason, behind.degraded, caught_up.reason) == (None, False, "cold")
    assert refused.degraded and "overloaded" in caplog.text


def test_a_connection_that_was_reset_is_replaced_under_uvloop(stack_url):
    async def call_twice():
        talk = Conversation().say("Begin.")
        async with AsyncClient(stack_url) as client:
            session = client.session(uuid.uuid4().hex)
            await session.prepare(talk.request())
            client._remote._idle[0]._writer.transport.abort()
            await asyncio.sleep(0.01)
            return await session.prepare(talk.step().request())

    assert not uvloop.run(call_twice()).report.degraded


def test_connections_that_redis_closed_while_idle_cost_no_call(redis_url):
    talk = Conversation().say("Begin.")
    with in_background(Replica(redis_url)), Client(redis_url) as client, connect(redis_url) as redis:
        session = client.session("idle", Policy(ceiling=6_000))
        for _ in range(3):
            assert not talk.work(12).call(session).report.degraded
            redis.client_kill_filter(_type="normal")
        assert session.history() == talk.messages
