"""The manual's examples run, and its links lead somewhere. The integration guide runs in tests/wrap."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from compactd import Client, Policy
from compactd_ops.cli import COMMANDS, main
from compactd_ops.roles import in_background
from compactd_service.server.replica import Replica
from compactd_workers.worker import Worker
from tests.conversations import Conversation
from tests.files.samples import coding_session, save
from tests.standin import StandIn

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def test_the_readme_integration_reaches_the_provider(monkeypatch):
    with StandIn(script=lambda call: "Hello") as provider:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", provider.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "test")
        (code,), names = blocks(ROOT / "README.md", "python"), {}
        exec(code, names)
        hello = [{"role": "user", "content": "Hello"}]
        reply = names["claude"].messages.create(model="claude-sonnet-5-6", max_tokens=100, messages=hello)
    assert reply.content[0].text == "Hello"


def test_the_policy_page_runs_and_names_every_field():
    page = ROOT / "docs/policy.md"
    (code,) = blocks(page, "python")
    exec(code, {})
    assert all(f"| `{field}` |" in page.read_text("utf-8") for field in Policy.__struct_fields__)


@pytest.mark.parametrize("page", ["files.md", "stored-sessions.md"])
def test_the_shell_examples_run(page, redis_url, tmp_path):
    for path in (".claude/projects/parser/one.jsonl", "session.jsonl"):
        save(tmp_path / path, coding_session().records)
    with in_background(Replica(redis_url), Worker(redis_url)), Client(redis_url) as client:
        Conversation().say("Hello").call(client.session("ticket-42"))
        # The manual's examples have no terminal here, so none can be asked to confirm.
        script = "".join(blocks(ROOT / "docs" / page, "sh")).replace("--all\n", "--all --yes\n")
        variables = {"HOME": str(tmp_path), "COMPACTD_URL": redis_url}
        variables["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        done = subprocess.run(
            ["sh", "-e", "-c", script],
            cwd=tmp_path,
            env=os.environ | variables,
            capture_output=True,
            timeout=120,
        )
    assert done.returncode == 0, done.stderr
    (written,) = tmp_path.glob("request*.json*")
    assert '"messages"' in written.read_text()


@pytest.mark.parametrize("name", COMMANDS)
def test_every_flag_that_the_manual_shows_exists(name, capsys):
    lines = (line for page in PAGES for block in blocks(page, "sh") for line in block.splitlines())
    examples = [shlex.split(line, comments=True) for line in lines if line.startswith(f"compactd {name} ")]
    for words in examples or [["compactd", name]]:
        assert main([*words[1 : 3 if name == "sessions" else 2], "--help"]) == 0
        shown = capsys.readouterr().out
        assert all(word in shown for word in words if word.startswith("--")), words


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings_that_exist(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings], anchor
