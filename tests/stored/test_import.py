import json

import pytest

from compactd import Policy
from tests.stored.samples import agent_after, contents, lines, write


def claude_code_log(*turns):
    """Each turn is its id, its parent's and its text. Roles alternate by the length of the id."""
    return [
        {
            "type": (role := "user" if len(id) % 2 else "assistant"),
            "uuid": id,
            "parentUuid": parent,
            "sessionId": "recorded",
            "timestamp": f"2026-05-01T10:00:0{second}Z",
            "message": {"id": id, "role": role, "content": [{"type": "text", "text": text}]},
        }
        for second, (id, parent, text) in enumerate(turns)
    ]


def test_importing_twice_changes_nothing(run, redis, stock):
    stock(2)
    redis.zadd("compactd:sessions:by-use", {"default:agent-1": 5})
    before = contents(redis)
    stock(2)
    assert len(before) == 2
    assert contents(redis) == before
    assert redis.zscore("compactd:sessions:by-use", "default:agent-1") == 5


def test_a_grown_file_extends_its_session_and_an_older_copy_does_not_undo_that(run, tmp_path, client):
    changes = []
    for rounds in (3, 6, 3):
        out = run("import", write(tmp_path / "a.json", agent_after(rounds).request()), "--json")[1]
        changes.append(json.loads(out)["sessions"][0]["change"])
    assert changes == ["new", "extended", "unchanged"]
    assert client.session("a").history() == agent_after(6).messages


def test_a_recorded_session_may_have_been_rewound(run, tmp_path, client):
    turns = [("a", None, "Hello"), ("aa", "a", "Hi"), ("aaa", "aa", "First try")]
    run("import", write(tmp_path / "x" / "log.jsonl", *claude_code_log(*turns)))
    write(tmp_path / "x" / "log.jsonl", *claude_code_log(*turns, ("aab", "aa", "Second try")))
    assert "1 extended" in run("import", tmp_path)[2]
    assert "Second try" in str(client.session("recorded").history()[-1])


@pytest.mark.filterwarnings("ignore:.*fork")
def test_files_of_one_name_in_different_folders_stay_apart(run, tmp_path):
    for seed, folder in enumerate(("monday", "tuesday")):
        write(tmp_path / folder / "chat.json", agent_after(2, seed).request())
    assert run("import", tmp_path)[0] == 0
    assert [row["id"] for row in lines(run("sessions", "list", "--json")[1])] == [
        "monday/chat",
        "tuesday/chat",
    ]


@pytest.mark.parametrize("difference", ["everything", "the last message", "the system prompt"])
def test_a_different_session_under_a_stored_id_is_refused(run, redis, tmp_path, difference):
    request = agent_after(2).request()
    run("import", write(tmp_path / "one" / "chat.json", request))
    other = {
        "everything": agent_after(4, seed=1).request(),
        "the last message": request
        | {"messages": [*request["messages"][:-1], {"role": "user", "content": "No"}]},
        "the system prompt": request | {"system": "Be brief."},
    }[difference]
    before, path = contents(redis), write(tmp_path / "two" / "chat.json", other)
    code, _, err = run("import", path)
    assert (code, contents(redis)) == (1, before)
    assert "a different session is stored under this id" in err
    assert run("import", path, "--prefix", "two/")[0] == 0


def test_a_session_that_an_agent_uses_is_left_to_it(run, tmp_path, client):
    client.session("a").prepare(agent_after(2).request())
    code, _, err = run("import", write(tmp_path / "a.json", agent_after(4).request()))
    assert code == 1
    assert "an agent uses" in err


def test_an_agent_goes_on_from_an_import_under_its_own_policy(stock, client):
    (request,) = stock(1)
    prepared = client.session("agent-1", Policy(ceiling=8_000)).prepare(request)
    assert prepared.report.reason == "ceiling"
    assert prepared.report.size <= 8_000


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_bad_file_is_named_and_the_others_go_on(run, tmp_path, client):
    message = {"role": "user", "content": "half an emoji: \ud83d"}
    (tmp_path / "good.json").write_bytes(b"\xef\xbb\xbf\r\n" + json.dumps([message]).encode() + b"\r\n\r\n")
    (tmp_path / "bad.jsonl").write_text("\nnot json\n")
    code, _, err = run("import", tmp_path / "bad.jsonl", tmp_path / "absent.json", tmp_path / "good.json")
    assert code == 1
    assert "bad.jsonl:2: not valid JSON" in err
    assert "absent.json: No such file" in err
    assert client.session("good").history() == [{"role": "user", "content": "half an emoji: \ufffd"}]


def test_the_last_of_redis_memory_is_left_to_live_sessions(run, redis, tmp_path):
    redis.config_set("maxmemory", int(redis.info("memory")["used_memory"] * 1.05))
    try:
        code, _, err = run("import", write(tmp_path / "a.json", agent_after(2).request()))
    finally:
        redis.config_set("maxmemory", 0)
    assert (code, contents(redis)) == (1, {})
    assert "maxmemory" in err


def test_without_a_url_it_names_the_flag(run, monkeypatch, tmp_path):
    monkeypatch.delenv("COMPACTD_URL")
    code, _, err = run("import", tmp_path)
    assert code == 2
    assert "--url" in err
