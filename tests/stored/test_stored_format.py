"""Each `format-N` folder was written by a release. If one no longer opens, mend the code, not the folder."""

import base64
import json
from pathlib import Path

import msgspec
import pytest

from compactd import Policy
from compactd.errors import UnsupportedVersion
from compactd_ops.stored import export_file
from compactd_service.engine.records import FORMAT_VERSION
from compactd_service.store.dumps import Dump
from tests.conversations import messages_in
from tests.stored.samples import contents, lines
from tests.stored.write_dump import CEILING, NOW


@pytest.mark.parametrize("kept_as", ["export", "redis"])
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_what_a_release_stored_opens_whole(run, redis, client, version, kept_as):
    folder = Path(__file__).parent / f"format-{version}"
    if kept_as == "export":
        assert run("import", folder / "export.jsonl")[0] == 0
    else:
        for line in (folder / "redis.txt").read_text().splitlines():
            command, *arguments = map(base64.b64decode, line.split(" "))
            redis.execute_command(command.decode(), *arguments)

    rebuilt = [line["request"] for line in lines((folder / "requests.jsonl").read_text())]
    assert [line["request"] for line in lines(run("export", "--requests")[1])] == rebuilt
    for id, agent in json.loads((folder / "agents.json").read_text()).items():
        shown = json.loads(run("sessions", "show", id, "--json")[1])
        assert shown["pins"] == 1
        assert min(shown["summaries"], shown["summarizer_usd"], shown["rewrites"], len(agent["recalled"])) > 0
        session = client.session(id, Policy(ceiling=CEILING))
        assert session.history() == messages_in(agent["request"])
        assert {handle: session.recall_messages(handle) for handle in agent["recalled"]} == agent["recalled"]
        prepared = session.prepare(agent["request"], now=NOW)
        assert (prepared.request, prepared.report.degraded) == (agent["view"], False)
        session.compact(timeout=0)
        view = session.prepare(agent["request"], now=NOW).request
        assert agent["pinned"] in messages_in(view)
        assert "says the summarizer" in str(view)


def test_a_newer_format_in_redis_is_refused_and_left_alone(run, recompact, redis, stock, worker, client):
    stock(2, rounds=1)
    key = b"compactd:session:default:agent-1"
    redis.hset(key, "format", FORMAT_VERSION + 1)
    before = contents(redis)[key]
    for code, _, err in (
        run("export"),
        run("sessions", "list"),
        run("sessions", "show", "agent-1"),
        recompact(),
    ):
        assert code == 1
        assert f"format {FORMAT_VERSION + 1}, and this release reads up to {FORMAT_VERSION}; upgrade" in err
    with pytest.raises(UnsupportedVersion):
        client.session("agent-1").history()
    assert contents(redis)[key] == before


def test_a_newer_export_is_refused(run, redis, tmp_path):
    newer_session = export_file.session_line("default", "a", Dump(FORMAT_VERSION + 1, [b"unknown"], {}))
    for content in newer_session, {"compactd_export": export_file.VERSION + 1, "laid out": "otherwise"}:
        (tmp_path / "newer.jsonl").write_bytes(msgspec.json.encode(content))
        code, _, err = run("import", tmp_path / "newer.jsonl")
        assert (code, redis.keys()) == (1, [])
        assert "upgrade compactd" in err
