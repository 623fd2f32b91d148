"""Past a stated limit the refusal is clear, under a cap on memory. Well below it, unusual input works."""

import subprocess
import sys
import time

import pytest

from compactd import Client, InvalidRequest, LimitExceeded, Policy, limits
from compactd.wire import IN_PROCESS
from compactd_service.server import handler
from tests.conversations import FORMATS, Conversation, text_in

UNDER_A_CAP = """
import resource
resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
from compactd import Client, LimitExceeded, limits

def nested(levels):
    value = "end"
    for _ in range(levels):
        value = [value]
    call = {"type": "tool_use", "id": "a", "name": "b", "input": {"c": value}}
    return {"role": "assistant", "content": [call]}

circular = {"role": "user"}
circular["content"] = [circular]
hello, megabyte = {"role": "user", "content": "Hello"}, {"role": "user", "content": "x" * 2**20}
session = Client("memory://").session("limits")
for messages in (
    [hello] * (limits.MESSAGES + 1),
    [megabyte] * 50_000,
    [hello, nested(limits.NESTING)],
    [hello, nested(100_000)],
    [circular],
):
    try:
        session.prepare({"messages": messages})
    except LimitExceeded as error:
        print(error)
print(session.history())
"""


def test_each_limit_is_refused_by_name_within_a_cap_on_memory():
    done = subprocess.run([sys.executable, "-c", UNDER_A_CAP], capture_output=True, text=True, check=True)
    count, size, deep, deeper, circular, history = done.stdout.splitlines()
    assert f"the limit is {limits.MESSAGES:,}" in count
    assert f"the limit is {limits.REQUEST_BYTES:,}" in size
    assert deep == deeper == f"messages[1] is nested more than {limits.NESTING} levels deep"
    assert circular.startswith("messages[0] is nested")
    assert history == "[]"


def test_an_id_has_a_limit():
    with Client(IN_PROCESS) as client:
        client.session("x" * limits.NAME_CHARACTERS)
        with pytest.raises(LimitExceeded, match="session id has 513 characters"):
            client.session("x" * 513)
        with pytest.raises(LimitExceeded, match="namespace"):
            client.session("x", namespace="x" * 513)


@pytest.mark.parametrize("format", FORMATS)
def test_five_hundred_parallel_calls_fit_and_each_is_answered(format):
    talk = Conversation(format).say("Read them all.")
    ids = talk.reply("", *(("read", {"path": f"part{n}.txt"}) for n in range(500)))
    talk.results({id: f"{id} begins\n" + "some text\n" * 300 for id in ids})
    with Client(IN_PROCESS) as client:
        prepared = talk.call(client.session("parallel", Policy(ceiling=150_000)))
    assert talk.tokens(prepared.request) <= 150_000
    assert text_in(prepared.request).count(" begins") == 500


@pytest.mark.parametrize(
    "output", ["a" * 2**20, "a line of a long log\n" * 1_500_000], ids=["one character", "30 MB"]
)
def test_a_huge_result_is_cut_and_can_be_recalled_whole(output):
    talk = Conversation().say("Run it.").use("shell", {"command": "make"}, output)
    with Client(IN_PROCESS) as client:
        session = client.session("huge")
        prepared = talk.call(session)
        assert len(text_in(prepared.request)) < 25_000
        assert session.recall(prepared.report.removed[0].handle) == output


def test_a_history_too_long_for_one_request_reaches_the_service_in_parts(stack_url, monkeypatch):
    monkeypatch.setattr("compactd._asking._PART_BYTES", 10_000)
    talk, policy = Conversation(thinking=False).say("Begin.").work(40), Policy(ceiling=8_000)
    with Client(stack_url) as client, Client(stack_url) as stranger, Client(IN_PROCESS) as local:
        first = talk.call(client.session("in parts", policy))
        assert not first.report.degraded
        assert stranger.session("in parts").history() == talk.messages

        stranger.session("in parts").delete()
        adopted = talk.step().call(client.session("in parts", policy))
        assert not (adopted.report.degraded or adopted.report.rewritten)
        assert stranger.session("in parts").history() == talk.messages

        talk.messages[20] = {"role": "nobody", "content": "?"}
        for host in (client, local):
            with pytest.raises(InvalidRequest, match=r"messages\[20\].role"):
                host.session("refused in parts").prepare(talk.request())


@pytest.mark.parametrize("is_large", [True, False])
def test_only_a_large_request_is_waited_for_while_a_replica_works_on_it(stack_url, monkeypatch, is_large):
    run = handler.run
    monkeypatch.setattr(handler, "run", lambda *arguments: time.sleep(2.2) or run(*arguments))
    monkeypatch.setattr("compactd._asking._PART_BYTES", 100_000)
    talk = Conversation(thinking=False).say("Begin.").work(10)
    with Client(stack_url) as client:
        session = client.session(f"slow {is_large}", Policy(ceiling=8_000))
        talk.call(session)
        talk.use("shell", {"command": "make"}, "ok\n" * (30_000 if is_large else 10_000))
        assert talk.call(session).report.degraded != is_large


def test_an_edit_far_back_in_a_long_history_is_noticed(stack_url):
    talk = Conversation().say("Begin.").work(80, size=1)
    with Client(stack_url) as client, Client(stack_url) as stranger:
        session = client.session("edited far back")
        talk.work(3, session, size=1)
        talk.messages[4]["content"][0]["content"] = "Corrected in place."
        prepared = talk.call(session)
        assert prepared.report.rewritten
        assert "Corrected in place." in text_in(prepared.request)
        assert stranger.session("edited far back").history() == talk.messages
        assert not talk.step(1).call(session).report.rewritten
