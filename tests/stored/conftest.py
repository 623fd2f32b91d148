import json

import pytest

from compactd import Client
from compactd.connection import connect
from compactd_ops.cli import main
from compactd_ops.roles import in_background
from compactd_service.server.replica import Replica
from compactd_workers.batch import job
from compactd_workers.worker import Worker
from tests.standin import StandIn
from tests.stored.samples import SUMMARY, agent_after, write


@pytest.fixture
def run(redis_url, capsys, monkeypatch):
    """Runs a command, and returns its exit code, standard output and standard error."""
    monkeypatch.setenv("COMPACTD_URL", redis_url)

    def run(*arguments):
        capsys.readouterr()
        code = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return code, "".join(line for line in out.splitlines(True) if not _is_log(line)), err

    return run


def _is_log(line):
    """Roles in the background of a test write to the same standard output."""
    return line[:4].isdigit() and " [" in line


@pytest.fixture
def recompact(run):
    """Returns the exit code, the run's figures and standard error."""

    def recompact(*arguments):
        code, out, err = run("recompact", "--ceiling", 8_000, "--json", *arguments)
        return code, out and json.loads(out)["run"], err

    return recompact


@pytest.fixture
def redis(redis_url):
    with connect(redis_url) as opened:
        yield opened


@pytest.fixture
def stock(run, tmp_path):
    """Imports generated sessions, as `agent-1` and so on."""

    def stock(count, *arguments, rounds=12):
        requests = [agent_after(rounds, seed).request() for seed in range(count)]
        path = write(tmp_path / ("agent.jsonl" if count > 1 else "agent-1.json"), *requests)
        assert run("import", path, *arguments)[0] == 0
        return requests

    return stock


@pytest.fixture
def provider(monkeypatch):
    with StandIn(lambda call: SUMMARY) as provider:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", provider.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "test")
        yield provider


@pytest.fixture
def worker(redis_url, provider, monkeypatch):
    monkeypatch.setattr(job, "_LONGEST_POLL_SECONDS", 0.01)
    with in_background(Worker(redis_url)):
        yield


@pytest.fixture
def client(redis_url):
    with in_background(Replica(redis_url)), Client(redis_url) as opened:
        yield opened
