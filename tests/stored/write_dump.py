"""python -m tests.stored.write_dump: keeps what this release stores, for later releases to open.

Run it once for each new FORMAT_VERSION. A released format's folder is never written again.
"""

import base64
import json
import os
from pathlib import Path
from tempfile import TemporaryDirectory

from compactd import Client, Policy
from compactd.connection import connect
from compactd_ops.cli import main
from compactd_ops.private_redis import PrivateRedis
from compactd_ops.roles import in_background
from compactd_service.engine.records import FORMAT_VERSION
from compactd_service.server.replica import Replica
from compactd_service.tokens import load_vocabulary
from compactd_workers.summarizers import summarizer_named
from compactd_workers.worker import Worker
from tests.conversations import FORMATS, Conversation, handles_in
from tests.standin import StandIn
from tests.stored.samples import HAIKU, SUMMARY

CEILING, NOW = 2_000, 1_000_000


def converse(client, format):
    session, talk = client.session(format, Policy(ceiling=CEILING)), Conversation(format)
    talk.now = NOW
    talk.say("Fix the parser, and keep its naïve mode.").step(2)
    pinned = talk.messages[-1]
    session.pin(pinned)
    session.pin(talk.messages[0])
    session.unpin(talk.messages[0])
    for _ in range(10):
        talk.call(session)
        session.wait()
        talk.step(12)
    view = talk.call(session).request
    session.wait()
    recalled = {handle: session.recall_messages(handle) for handle in handles_in(view)}
    return {"request": talk.request(), "view": view, "recalled": recalled, "pinned": pinned}


def held_by(redis):
    """As the commands that put it back, each argument in base64."""
    commands = [
        [b"HSET", key, field, value]
        for key in sorted(redis.keys("compactd:session:*"))
        for field, value in sorted(redis.hgetall(key).items())
    ]
    for key in sorted(redis.keys("compactd:sessions:*")):
        commands += [
            [b"ZADD", key, b"%d" % at, name] for name, at in redis.zrange(key, 0, -1, withscores=True)
        ]
    return "".join(" ".join(base64.b64encode(part).decode() for part in line) + "\n" for line in commands)


def write(folder, url):
    with Client(url) as client:
        sessions = {format: converse(client, format) for format in FORMATS}
    (folder / "agents.json").write_text(json.dumps(sessions) + "\n")
    for command in (
        ["recompact", "--ceiling", "1500", "--summarizer", HAIKU],
        ["export", "--out", str(folder / "export.jsonl")],
        ["export", "--requests", "--out", str(folder / "requests.jsonl")],
    ):
        assert main([*command, "--url", url]) == 0
    with connect(url) as redis:
        (folder / "redis.txt").write_text(held_by(redis))


if __name__ == "__main__":
    assert load_vocabulary(wait=60)
    target = Path(__file__).parent / f"format-{FORMAT_VERSION}"
    target.mkdir()
    with (
        TemporaryDirectory() as data,
        PrivateRedis(Path(data)) as redis,
        StandIn(lambda call: SUMMARY) as model,
    ):
        os.environ |= {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": "test"}
        with in_background(Replica(redis.url), Worker(redis.url, summarizer_named(HAIKU))):
            write(target, redis.url)
