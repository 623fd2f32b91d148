"""Redis, two replicas and two workers, as processes that can be killed and started again."""

import os
import subprocess
import sys
import time
from contextlib import ExitStack, suppress

from redis import RedisError

from compactd import Unavailable
from compactd.connection import connect
from compactd_ops.private_redis import PrivateRedis, free_port, redis_program
from compactd_service.store import keys
from tests.chaos.proxy import Proxy
from tests.standin import Reply, StandIn

_SUMMARY = "Topic: checks\nDone: ran the checks in order, and all passed.\nState: nothing is open."
_WITH_CLOCK = """
import sys, time
real, skew = time.time, float(sys.argv[1])
time.time = lambda: real() + skew
from compactd_ops.cli import main
sys.exit(main(sys.argv[2:]))
"""


def until(condition, what, seconds=60):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(RedisError, Unavailable):
            if result := condition():
                return result
        time.sleep(0.03)
    raise AssertionError(f"waited {seconds} seconds for {what}")


class Role:
    def __init__(self, stack, *arguments):
        self._stack, self._arguments = stack, arguments
        self.start()

    def start(self, clock_skew=0):
        variables = {"COMPACTD_URL": self._stack.url, "ANTHROPIC_BASE_URL": self._stack.provider.url}
        with (self._stack.folder / "roles.log").open("ab") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-c", _WITH_CLOCK, str(clock_skew), *self._arguments],
                env=os.environ | variables | {"ANTHROPIC_API_KEY": "unused"},
                stderr=log,
            )

    def is_up(self):
        log = self._stack.folder / "roles.log"
        assert self.process.poll() is None, (
            f"`{self._arguments[0]}` ended by itself: {log.read_text()[-1500:]}"
        )
        return any(f"-{self.process.pid}-".encode() in id for id in self._stack.redis.hkeys(keys.MEMBERS))

    def kill(self):
        self.process.kill()
        self.process.wait()


class Stack(ExitStack):
    """Agents reach Redis through a proxy, or else everyone finds it through Sentinel."""

    def __init__(self, folder, sentinel):
        super().__init__()
        self.folder, self._has_sentinel = folder, sentinel

    def __enter__(self):
        try:
            self._start()
        except BaseException:
            self.close()
            raise
        return self

    def _start(self):
        self.provider = self.enter_context(StandIn(script=lambda _: Reply(_SUMMARY, delay=0.3)))
        self.server = self._redis_server("first")
        if self._has_sentinel:
            self.url = self.agents_url = self._start_sentinel()
        else:
            self.proxy = Proxy(self.server.port)
            self.callback(self.proxy.close)
            self.url = self.server.url
            self.agents_url = f"redis://:{self.server.password}@127.0.0.1:{self.proxy.port}"
        self.redis = self.enter_context(connect(self.url, socket_timeout=3))
        self.replicas = [Role(self, "serve") for _ in range(2)]
        self.workers = [Role(self, "worker", "--summarizer", "anthropic:claude-haiku-5-5") for _ in range(2)]
        for role in self.replicas + self.workers:
            self.callback(role.kill)
        self.wait_until_up()

    def _redis_server(self, name, *options):
        server = PrivateRedis(
            self.folder / name, durable=True, options=["--repl-diskless-sync-delay", "0", *options]
        )
        self.enter_context(server)
        self.callback(lambda: server.process and server.process.kill())
        return server

    def _start_sentinel(self):
        password, port = self.server.password, free_port()
        (self.folder / "second").mkdir()
        (self.folder / "second" / "compactd-redis.conf").write_text(
            f"port {free_port()}\nrequirepass {password}\n"
        )
        self.standby = self._redis_server("second", "--masterauth", password)
        self.follow()
        settings = self.folder / "sentinel.conf"
        settings.write_text(
            f"port {port}\nbind 127.0.0.1\ndir {self.folder}\n"
            f"sentinel monitor main 127.0.0.1 {self.server.port} 1\nsentinel auth-pass main {password}\n"
            "sentinel down-after-milliseconds main 500\nsentinel failover-timeout main 1500\n"
        )
        process = subprocess.Popen([redis_program(), settings, "--sentinel"], stdout=subprocess.DEVNULL)
        self.callback(process.wait)
        self.callback(process.kill)
        self.sentinel = self.enter_context(connect(f"redis://127.0.0.1:{port}"))
        until(self.standby_is_ready, "Sentinel to see the standby")
        return f"redis+sentinel://:{password}@127.0.0.1:{port}/main"

    def follow(self):
        with connect(self.standby.url) as standby:
            standby.config_set("masterauth", self.server.password)
            standby.replicaof("127.0.0.1", self.server.port)
            until(lambda: standby.info()["master_link_status"] == "up", "the standby to catch up")

    def standby_is_ready(self):
        return any(
            found["port"] == self.standby.port
            and found["flags"] == "slave"
            and found["master-link-status"] == "ok"
            for found in self.sentinel.sentinel_slaves("main")
        )

    def wait_until_up(self):
        until(lambda: all(role.is_up() for role in self.replicas + self.workers), "every role to report")
