import io
import json

import pytest

from compactd_service.store import keys
from tests.stored.samples import contents, lines


def ids(run, *arguments):
    return [row["id"] for row in lines(run("sessions", "list", "--json", *arguments)[1])]


def test_sessions_are_chosen_by_namespace_prefix_and_last_use(run, redis, stock):
    stock(2, rounds=1)
    stock(1, "--prefix", "a*", rounds=1)
    stock(1, "--namespace", "default:a", rounds=1)
    redis.zadd("compactd:sessions:by-use", {"default:agent-2": 1e9})
    assert ids(run) == ["a*agent-1", "agent-1", "agent-2"]
    assert ids(run, "--prefix", "a*") == ["a*agent-1"]
    assert ids(run, "--idle-since", "2020-01-01") == ["agent-2"]
    assert len(ids(run, "--all-namespaces")) == 4
    assert run("sessions", "list", "--idle-since", "yesterday")[0] == 2


def test_a_long_list_has_each_session_once(run, redis):
    names = {f"default:{number:04}": 1 for number in range(1_203)}
    redis.zadd("compactd:sessions:by-use", names)
    redis.zadd("compactd:sessions:by-name", names)
    assert ids(run) == [f"{number:04}" for number in range(1_203)]


def test_ids_stay_text_on_a_terminal(run, stock):
    stock(1, "--prefix", "\x1b[2J[red]", rounds=1)
    for out in run("sessions", "list")[1], run("sessions", "show", "\x1b[2J[red]agent-1")[1]:
        assert r"\x1b[2J[red]agent-1" in out


def test_show_gives_a_sessions_figures(run, stock):
    stock(1, rounds=2)
    shown = json.loads(run("sessions", "show", "agent-1", "--json")[1])
    assert (shown["messages"], shown["format"], shown["rebuilt"]) == (5, "anthropic", None)
    assert run("sessions", "show", "agent-9")[0] == 1


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["--prefix", "agent"], 2),
        (["--all"], 2),
        (["--yes"], 2),
        (["--prefix", "", "--yes"], 2),
        (["agent-1", "--all", "--yes"], 2),
        (["agent-1", "mistyped", "--yes"], 1),
    ],
)
def test_a_doubtful_deletion_deletes_nothing(run, redis, stock, monkeypatch, arguments, code):
    stock(2, rounds=1)
    monkeypatch.setenv("COMPACTD_YES", "1")
    monkeypatch.setenv("COMPACTD_ALL", "1")
    assert run("sessions", "delete", *arguments)[0] == code
    assert len(contents(redis)) == 2


@pytest.mark.parametrize(("answer", "left"), [("y\n", 0), ("\n", 2)])
def test_a_person_is_asked_before_many_are_deleted(run, redis, stock, monkeypatch, answer, left):
    stock(2, rounds=1)
    keyboard = io.StringIO(answer)
    keyboard.isatty = lambda: True
    monkeypatch.setattr("sys.stdin", keyboard)
    assert "Delete 2 sessions" in run("sessions", "delete", "--prefix", "agent")[2]
    assert len(contents(redis)) == left


def test_deleting_leaves_only_a_nameless_record_that_expires(run, redis, stock):
    stock(1, rounds=1)
    assert run("sessions", "delete", "agent-1", "--json")[1] == '{"deleted":1}\n'
    assert redis.keys() == [keys.DELETIONS.encode()]
    assert redis.ttl(keys.DELETIONS) > 0 and b"agent" not in redis.dump(keys.DELETIONS)
