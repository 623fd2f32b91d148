import io
import json
import sys

from compactd_ops.cli.exits import Exit
from tests.files.samples import CHAT, RESPONSES, coding_session, lines, rollout, save
from tests.standin.rules import check_anthropic


def test_a_long_session_comes_out_valid_and_under_the_ceiling(run, tmp_path):
    path = save(tmp_path / "long.jsonl", coding_session().records)

    code, out, err = run("compact", path, "--ceiling", 8_000)
    (session,) = json.loads(run("compact", path, "--ceiling", 8_000, "--json")[1])["sessions"]

    assert code == Exit.OK and "8,000 ceiling" in err
    assert session["report"]["size"] <= 8_000 < session["report"]["history_size"]
    assert session["request"] == json.loads(out) and "Tidy the sensor limits." in out
    check_anthropic(json.loads(out))


def test_a_request_that_fits_is_left_as_it_is_and_no_redis_is_asked(run, monkeypatch, tmp_path):
    request = {"model": "gpt-4o", "messages": CHAT, "user": "\ud83d"}
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(json.dumps(request).encode())))
    monkeypatch.setenv("COMPACTD_URL", f"unix://{tmp_path}/absent.sock")

    code, out, err = run("compact")

    assert (code, json.loads(out)) == (Exit.OK, request) and "Degraded" not in err


def test_a_variable_sets_what_no_flag_does(run, tmp_path, monkeypatch):
    path = save(tmp_path / "a.jsonl", CHAT)
    monkeypatch.setenv("COMPACTD_CEILING", "7000")

    assert "7,000 ceiling" in run("compact", path)[2]
    assert "9,000 ceiling" in run("compact", path, "--ceiling", 9_000)[2]


def test_a_folder_is_mirrored_and_a_bad_file_stops_no_other(run, tmp_path):
    save(tmp_path / "in/a.jsonl", lines(CHAT) + "oops\n")
    save(tmp_path / "in/a.json", json.dumps(RESPONSES))
    save(tmp_path / "in/2027/b.jsonl", rollout())

    code, out, err = run("compact", tmp_path / "absent.json", tmp_path / "in", "--out", tmp_path / "out")

    written = {str(p.relative_to(tmp_path / "out")): p for p in (tmp_path / "out").rglob("*") if p.is_file()}
    assert (code, out) == (Exit.FAILED, "")
    assert "a.jsonl:5: not valid JSON" in err and "absent.json: No such file" in err
    assert written.keys() == {"a.json", "a-2.json", "2027/b.json"}
    assert json.loads(written["a.json"].read_text()) == {"input": RESPONSES}


def test_an_input_is_never_overwritten(run, tmp_path):
    path = save(tmp_path / "in/a.json", CHAT)
    (tmp_path / "alias").symlink_to(tmp_path / "in")

    assert run("compact", path, "--out", tmp_path / "alias")[0] == Exit.USAGE
    assert run("replay", path, "--html", tmp_path / "alias/a.json")[0] == Exit.USAGE
    assert path.read_text() == lines(CHAT)


def test_a_request_that_cannot_fit_fails_by_name(run, tmp_path):
    path = save(tmp_path / "big.jsonl", [{"role": "user", "content": "many words " * 2_000}])

    code, out, err = run("compact", path, "--ceiling", 1_000)

    assert (code, out) == (Exit.FAILED, "") and err.startswith(f"compactd: {path}: ")


def test_an_empty_folder_is_a_failure(run, tmp_path):
    assert run("compact", tmp_path)[0] == Exit.FAILED
