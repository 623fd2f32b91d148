"""The commands, as an orchestrator runs them."""

import json
import os
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

from compactd import Client
from compactd.connection import connect
from compactd.errors import InvalidSetting
from compactd_ops.cli.dashboard import port_number
from compactd_ops.dashboard.server import HOST, PORT
from compactd_ops.demo.agent import RULE
from tests.dashboard.helpers import SUMMARY, Visitor, converse, visiting
from tests.standin import StandIn
from tests.waiting import eventually

SERVICE_LINKS = {"COMPACTD_PORT": "tcp://127.0.0.1:1", "COMPACTD_SERVICE_HOST": "127.0.0.1"}


@contextmanager
def running(*arguments, **variables):
    command = [Path(sys.executable).with_name("compactd"), *arguments, "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | variables, **pipes) as process:
        watchdog = threading.Timer(90, process.kill)
        watchdog.start()
        try:
            yield process
        finally:
            process.terminate()
            process.wait()
            watchdog.cancel()


def announced(process):
    return next(line for line in map(json.loads, process.stdout) if "dashboard" in line)


def test_up_finds_a_port_and_on_sigterm_finishes_its_jobs_and_logs_no_secret(redis_url):
    release = threading.Event()
    with ExitStack() as stack:
        with suppress(OSError):  # then something else has taken it
            stack.enter_context(socket.create_server((HOST, PORT)))
        provider = stack.enter_context(StandIn(lambda call: release.wait(60) and SUMMARY))
        variables = {"ANTHROPIC_BASE_URL": provider.url, "ANTHROPIC_API_KEY": "secret-key", **SERVICE_LINKS}
        arguments = "up", "--url", redis_url, "--summarizer", "anthropic:claude-haiku-4-5"
        process = stack.enter_context(running(*arguments, **variables))
        stack.callback(release.set)
        own, watcher = Visitor(announced(process)["dashboard"]), stack.enter_context(visiting(redis_url))
        converse(stack.enter_context(Client(redis_url)), "ticket")
        in_hand = own.await_jobs()
        eventually(lambda: own.counts()["running"] == in_hand)

        process.terminate()
        eventually(lambda: any(member["stopping"] for member in watcher.api("workers")["members"]))
        release.set()
        assert process.wait(30) == 0
        assert watcher.counts()["done"] == in_hand > 0
        assert watcher.api("workers")["members"] == []
        log = process.stderr.read()

    assert [json.loads(line)["event"] for line in log.splitlines()].count("job_finished") == in_hand
    with connect(redis_url) as redis:
        password = redis.connection_pool.connection_kwargs["password"]
    assert not [secret for secret in (password, "secret-key", RULE, "shipping/") if secret in log]


def test_the_dashboard_starts_while_redis_is_down(tmp_path):
    with running("dashboard", COMPACTD_URL=f"unix://{tmp_path}/none", COMPACTD_PORT="0") as process:
        visitor = Visitor(announced(process)["dashboard"])
        assert visitor.send("/healthz").status == visitor.send("/api/jobs").status == 503
        assert visitor.send("/metrics").text.endswith("\ncompactd_redis_up 0.0\n")
    assert process.returncode == 0


def test_the_demo_can_keep_its_stack_and_a_dashboard():
    with running("demo", "--keep", "--ceiling", "20000") as process:
        assert Visitor(announced(process)["dashboard"]).api("session", namespace="default", id="demo")[
            "rewrites"
        ]
    assert process.returncode == 0


@pytest.mark.parametrize("port", ["http", "-1", "65536"])
def test_a_port_that_is_no_port_is_refused(port):
    with pytest.raises(InvalidSetting, match="--port"):
        port_number(port)


def test_a_library_log_keeps_its_template_and_loses_its_arguments():
    program = """
import logging
from compactd_service import logs
logs.configure(as_json=True)
logging.getLogger("arq.worker").error("failed: %s", "private", exc_info=ValueError("private"))
"""
    log = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60).stderr
    assert json.loads(log).items() >= {"event": "failed: %s", "error": "ValueError"}.items()
    assert "private" not in log
