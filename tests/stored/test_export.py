import json
import stat

import pytest

from compactd import Policy
from tests.standin import rules
from tests.stored.samples import HAIKU, agent_after, contents, lines


def test_a_round_trip_restores_originals_views_pins_and_summaries(
    run, recompact, redis, tmp_path, worker, client
):
    session = client.session("a/b ü", Policy(ceiling=8_000), namespace="acme")
    session.prepare(agent_after(12).request())
    session.pin(3)
    session.wait()
    assert recompact("--namespace", "acme", "--summarizer", HAIKU)[1]["summaries"]
    before = contents(redis)
    assert run("export", "--all-namespaces", "--out", tmp_path / "all.jsonl")[0] == 0
    run("sessions", "delete", "--namespace", "acme", "--all", "--yes")
    assert not contents(redis)

    assert "1 new" in run("import", tmp_path / "all.jsonl")[2]
    assert contents(redis) == before
    assert "1 unchanged" in run("import", tmp_path / "all.jsonl")[2]


def test_a_later_export_extends_and_an_earlier_one_takes_nothing_away(run, redis, stock, tmp_path):
    for rounds in (2, 4):
        stock(1, rounds=rounds)
        run("export", "--out", tmp_path / f"{rounds}.jsonl")
    latest = contents(redis)
    redis.flushall()
    told = [run("import", tmp_path / f"{rounds}.jsonl")[2] for rounds in (2, 4, 2)]
    assert ["1 new" in told[0], "1 extended" in told[1], "1 unchanged" in told[2]] == [True] * 3
    assert contents(redis) == latest


def test_an_export_never_replaces_a_different_session(run, redis, stock, tmp_path):
    stock(1, rounds=4)
    run("export", "--out", tmp_path / "out.jsonl")
    redis.flushall()
    stock(1, rounds=2)
    before = contents(redis)
    code, _, err = run("import", tmp_path / "out.jsonl")
    assert (code, contents(redis)) == (1, before)
    assert "a different session" in err
    assert run("import", tmp_path / "out.jsonl", "--namespace", "other")[0] == 0


def test_a_file_is_private_and_is_replaced_only_when_asked(run, stock, tmp_path):
    stock(1, rounds=1)
    out = tmp_path / "out.jsonl"
    out.write_text("precious")
    assert (run("export", "--out", out)[0], out.read_text()) == (2, "precious")
    assert run("export", "--out", out, "--force")[0] == 0
    assert stat.S_IMODE(out.stat().st_mode) == 0o600
    assert lines(out.read_text()) == lines(run("export")[1])


def test_an_export_survives_editors_and_json_tools(run, redis, stock, tmp_path):
    stock(2, rounds=2)
    before, text = contents(redis), "\r\n\r\n".join(map(json.dumps, lines(run("export")[1])))
    (tmp_path / "saved.jsonl").write_bytes(2 * f"\ufeff{text}\r\n".encode())
    redis.flushall()
    assert run("import", tmp_path / "saved.jsonl")[0] == 0
    assert contents(redis) == before


@pytest.mark.parametrize(
    ("damage", "complaint", "restored"),
    [
        (lambda rows: [rows[0].replace("Raise", "Lower"), *rows[1:]], ":1: damaged", [b"agent-2"]),
        (lambda rows: [rows[0], rows[1][:500]], ":2: damaged", [b"agent-1"]),
        (lambda rows: rows[:1], "is cut off", [b"agent-1"]),
        (lambda rows: rows[1:], "2 sessions were exported, but 1", [b"agent-2"]),
    ],
)
def test_damage_is_reported_and_only_whole_sessions_are_stored(
    run, redis, stock, tmp_path, damage, complaint, restored
):
    stock(2, rounds=2)
    (tmp_path / "out.jsonl").write_text("\n".join(damage(run("export")[1].splitlines())))
    redis.flushall()
    code, _, err = run("import", tmp_path / "out.jsonl")
    assert code == 1
    assert complaint in err
    assert [key.rpartition(b":")[2] for key in contents(redis)] == restored


def test_requests_have_the_rebuilt_view_until_the_session_moves_on(run, recompact, stock, worker):
    stock(1)
    recompact()
    (line,) = lines(run("export", "--requests")[1])
    rules.check_anthropic(line["request"])
    assert (line["view"], line["ceiling"], line["request"]["max_tokens"]) == ("rebuilt", 8_000, 4_096)
    assert line["size"] <= 8_000

    (request,) = stock(1, rounds=13)
    (line,) = lines(run("export", "--requests")[1])
    del request["cache_control"]
    assert (line["view"], line["request"]) == ("current", request)


def test_a_request_that_was_never_compacted_is_still_within_its_ceiling(run, stock):
    stock(1, "--model", "claude-haiku-4-5", rounds=300)
    (line,) = lines(run("export", "--requests")[1])
    assert line["size"] <= line["ceiling"] < json.loads(run("sessions", "list", "--json")[1])["size"]


def test_a_session_with_only_a_pin_passes_through_every_command(
    run, recompact, redis, tmp_path, worker, client
):
    client.session("early").pin({"role": "user", "content": "Keep this."})
    assert recompact()[1]["unchanged"] == 1
    assert json.loads(run("sessions", "show", "early", "--json")[1])["pins"] == 1
    assert "early: passed over" in run("export", "--requests")[2]
    before = contents(redis)
    run("export", "--out", tmp_path / "out.jsonl")
    run("sessions", "delete", "early")
    run("import", tmp_path / "out.jsonl")
    assert contents(redis) == before
