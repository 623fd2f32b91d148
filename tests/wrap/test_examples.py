"""The programs in examples/ and the code in docs/integrating.md run as they are written."""

import json
import re
import runpy
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from starlette.testclient import TestClient

from tests.standin import Reply, ToolCall
from tests.wrap.agents import KEY, read

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def environment(provider, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", provider.url)
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url + "/v1")
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)


def test_the_agent_reads_more_than_its_window_holds(provider, tmp_path, monkeypatch, capsys):
    names = [f"part_{n}.py" for n in range(30)]
    for name in names:
        (tmp_path / name).write_text(read(name))
    (tmp_path / ".env").write_text("hunter2")
    calls = [
        ToolCall("list_files", {}),
        *(ToolCall("read_file", {"path": name}) for name in [".env", *names]),
    ]
    calls.append(ToolCall("compactd_recall", {"query": read(names[0])[:15]}))
    script = iter([*(Reply(tools=[call], thinking="Hm.") for call in calls), "They are all alike."])
    provider.window, provider.script = 8_000, lambda call: next(script)
    monkeypatch.setattr(sys, "argv", ["claude_agent.py", str(tmp_path), "What is here?", "--ceiling", "7000"])

    runpy.run_path(str(ROOT / "examples/claude_agent.py"), run_name="__main__")

    output = capsys.readouterr()
    assert output.out == "They are all alike.\n"
    assert "Rewritten" in output.err
    assert provider.rejections == []
    assert read(names[0])[:30] in json.dumps(provider.calls[-1].body["messages"][-1])
    assert not any("hunter2" in json.dumps(call.body) for call in provider.calls)


def test_the_server_compacts_each_tenants_chat_apart(provider, stack_url, monkeypatch):
    tenants = [f"tenant{n}" for n in range(4)]
    monkeypatch.setenv("TENANT_TOKENS", json.dumps({f"token-{tenant}": tenant for tenant in tenants}))
    monkeypatch.setenv("COMPACTD_URL", stack_url)
    provider.window = 32_000
    provider.script = lambda call: Reply("\n".join(read(f"{call.tokens}-{n}") for n in range(5)), thinking="")

    def chat(tenant):
        headers, history = {"authorization": f"Bearer token-{tenant}"}, []
        for turn in range(16):
            history.append({"role": "user", "content": f"Question {turn} of {tenant}."})
            response = server.post("/chats/42", headers=headers, json={"messages": history})
            history.append(response.raise_for_status().json())
        hits = server.get("/chats/42/search", headers=headers, params={"text": "Question 0 of"}).json()
        return [hit["excerpt"] for hit in hits]

    app = runpy.run_path(str(ROOT / "examples/chat_server.py"))["app"]
    with TestClient(app) as server, ThreadPoolExecutor(len(tenants)) as pool:
        found = list(pool.map(chat, tenants))
        assert server.post("/chats/42", json={"messages": []}).status_code == 401
        for body in (b"{", b'{"messages": []}'):
            known = {"authorization": "Bearer token-tenant0"}
            assert server.post("/chats/42", headers=known, content=body).status_code == 400

    assert found == [[f"Question 0 of {tenant}."] for tenant in tenants]
    assert provider.rejections == []
    assert 16 * provider.calls[0].usage.output > provider.window
    assert all(len(set(re.findall(r"tenant\d", json.dumps(call.body)))) == 1 for call in provider.calls)


@pytest.mark.parametrize("files", [0, 2], ids=["short replies", "long replies"])
def test_the_integration_guide_runs_from_top_to_bottom(provider, capsys, files):
    provider.script = lambda call: "\n".join(
        ["Yes.", *(read(f"{len(provider.calls)}-{n}") for n in range(files))]
    )
    guide = (ROOT / "docs/integrating.md").read_text("utf-8")
    code = "\n".join(re.findall(r"^```python\n(.*?)^```", guide, re.DOTALL | re.MULTILINE))
    exec(compile(code, "integrating.md", "exec"), {})
    assert {call.format for call in provider.calls} == {"anthropic", "chat", "responses"}
    assert provider.rejections == []
    assert ("because it was asked for" in capsys.readouterr().out) == bool(files)
