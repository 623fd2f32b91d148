"""The demo and `up`, run as a user runs them."""

import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from compactd import Client
from compactd.connection import connect
from tests.conversations import Conversation
from tests.waiting import eventually

COMPACTD = Path(sys.executable).with_name("compactd")


def start(*arguments, **variables):
    return subprocess.Popen(
        [COMPACTD, *arguments], env=os.environ | variables, stdout=subprocess.PIPE, text=True
    )


def private_port(folder):
    settings = eventually(lambda: next(folder.glob("*/compactd-redis.conf"), None), "the private Redis")
    return int(settings.read_text().split()[1])


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.parametrize("has_redis", [True, False], ids=["with Redis", "in process"])
def test_the_demo_shows_the_levels_a_recovery_and_a_recall(has_redis):
    with start("demo", "--ceiling", "30000", **({} if has_redis else {"PATH": ""})) as demo:
        shown = demo.stdout.read()
    assert demo.returncode == 0
    assert ("A private Redis" in shown) == has_redis
    for expected in (
        "snip -",
        "microcompact -",
        "collapse -",
        "Recovered",
        "still verbatim",
        "exactly as it was",
    ):
        assert expected in shown


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_demo_leaves_nothing_behind(tmp_path, stop):
    with start("demo", "--json", "--ceiling", "200000", TMPDIR=str(tmp_path), PYTHONUNBUFFERED="1") as demo:
        assert not json.loads(demo.stdout.readline())["report"].get("degraded")
        port = private_port(tmp_path)
        assert is_listening(port)
        demo.send_signal(stop)
        demo.stdout.read()
    assert demo.returncode == 130
    assert not is_listening(port)
    assert not list(tmp_path.iterdir())


def test_up_keeps_its_url_and_its_sessions_across_a_restart(tmp_path):
    talk, urls = Conversation().say("Remember this.").work(2), []
    for first in (True, False):
        with start("up", "--json", "--data", tmp_path / "data") as up:
            try:
                urls.append(json.loads(up.stdout.readline())["url"])
                with Client(urls[-1]) as client:
                    if first:
                        assert not talk.call(client.session("kept")).report.degraded
                    else:
                        with connect(urls[-1]) as redis:
                            redis.shutdown()
                            eventually(redis.ping, "`up` to start its Redis again")
                    assert client.session("kept").history() == talk.messages
            finally:
                up.terminate()
        assert up.returncode == 0
        assert not is_listening(private_port(tmp_path))
    assert urls[0] == urls[1]


def test_up_takes_over_from_one_that_was_killed_but_not_from_one_that_lives(tmp_path):
    talk, arguments = Conversation().say("Remember this."), ("up", "--json", "--data", tmp_path / "data")
    with start(*arguments) as first:
        try:
            with Client(json.loads(first.stdout.readline())["url"]) as client:
                talk.call(client.session("kept"))
            second = subprocess.run([COMPACTD, *arguments], capture_output=True, text=True, timeout=60)
        finally:
            first.kill()
    with start(*arguments) as third:
        try:
            with Client(json.loads(third.stdout.readline())["url"]) as client:
                assert client.session("kept").history() == talk.messages
        finally:
            third.terminate()
    assert second.returncode == 2 and "another compactd is running" in second.stderr
    assert not is_listening(private_port(tmp_path))
