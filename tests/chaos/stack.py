"""Redis, two replicas and two workers, as processes that can be killed and started again."""

import os
import subprocess
import sys
from contextlib import ExitStack

from compactd.connection import connect
from compactd_ops.private_redis import PrivateRedis
from compactd_service.store import keys
from tests.chaos.proxy import Proxy
from tests.sentinel import PASSWORD, QUICK_TO_REPLICATE, follow, sentinel_for, standby_for
from tests.standin import Reply, StandIn
from tests.waiting import eventually

_SUMMARY = "Topic: checks\nDone: ran the checks in order, and all passed.\nState: nothing is open."
_WITH_CLOCK = """
import sys, time
real, skew = time.time, float(sys.argv[1])
time.time = lambda: real() + skew
from compactd_ops.cli import main
sys.exit(main(sys.argv[2:]))
"""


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
        self.server = self._started(
            PrivateRedis(self.folder / "first", durable=True, options=QUICK_TO_REPLICATE)
        )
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

    def _started(self, server):
        self.enter_context(server)
        self.callback(lambda: server.process and server.process.kill())
        return server

    def _start_sentinel(self):
        self.standby = self._started(standby_for(self.server, self.folder / "second", durable=True))
        follow(self.standby, self.server)
        self.sentinel, port = self.enter_context(sentinel_for(self.server, self.folder))
        return f"redis+sentinel://:{self.server.password}@127.0.0.1:{port}/main?sentinel_password={PASSWORD}"

    def await_failover(self):
        eventually(lambda: self.sentinel.sentinel_master("main")["port"] == self.standby.port, "a failover")
        self.server, self.standby = self.standby, self.server

    def standby_is_ready(self):
        return any(
            found["port"] == self.standby.port
            and found["flags"] == "slave"
            and found["master-link-status"] == "ok"
            for found in self.sentinel.sentinel_slaves("main")
        )

    def wait_until_up(self):
        eventually(lambda: all(role.is_up() for role in self.replicas + self.workers), "every role to report")
