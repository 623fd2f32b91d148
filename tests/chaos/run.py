"""Injects faults one after another, and checks after each that nothing was lost."""

import random
import time
from collections import defaultdict

from compactd import Client, wire
from compactd.jobs import LIVE_QUEUE
from compactd_service.store import job_records, keys
from compactd_service.store.telemetry import TOTALS
from tests.chaos.agents import Crowd
from tests.chaos.stack import Stack
from tests.waiting import eventually

_PREFIX = keys.SESSION_PREFIX.encode()
# What may stay without an expiry, besides sessions: a fixed set of keys, each bounded or emptied by use.
_STANDING = (
    wire.STREAM,
    keys.SESSIONS_BY_NAME,
    keys.SESSIONS_BY_USE,
    keys.MEMBERS,
    LIVE_QUEUE,
    TOTALS,
    *job_records.INDEXES.values(),
)


class Run:
    def __init__(self, stack, crowd, seed):
        self.stack, self.crowd, self.random = stack, crowd, random.Random(seed)
        self.orphaned = []
        """Jobs whose worker was killed, and when."""
        self.longest_orphaned = 0.0
        self.longest_waits = defaultdict(float)
        """For the service, by the fault's name."""

    def inject(self, fault):
        fault(self)
        self.stack.wait_until_up()
        self.check()
        wait, self.crowd.longest_wait = self.crowd.longest_wait, 0.0
        self.longest_waits[fault.__name__] = max(self.longest_waits[fault.__name__], wait)

    def check(self):
        healed = time.monotonic()
        for agent in self.crowd.agents:
            eventually(
                lambda agent=agent: self._is_stored(agent, healed), f"the service to serve {agent.name} again"
            )
            assert not agent.faults, agent.faults[0]
        self._check_keys()
        self._note_orphans()

    def _is_stored(self, agent, since):
        with agent.lock:
            if agent.served_at > since and agent.last:
                agent.check_stored(self.stack.url)
                return True
        return bool(agent.faults)

    def _check_keys(self):
        redis = self.stack.redis
        snapshot = (
            redis.pipeline().keys().zrange(keys.SESSIONS_BY_NAME, 0, -1).zrange(keys.SESSIONS_BY_USE, 0, -1)
        )
        names, by_name, by_use = snapshot.execute()
        sessions = {name.removeprefix(_PREFIX) for name in names if name.startswith(_PREFIX)}
        assert sessions == set(by_name) == set(by_use), "the sessions and their indexes disagree"
        others = [name for name in names if not name.startswith(_PREFIX) and name.decode() not in _STANDING]
        lifetimes = redis.pipeline()
        for name in others:
            lifetimes.ttl(name)
        unowned = [name for name, ttl in zip(others, lifetimes.execute(), strict=True) if ttl == -1]
        assert not unowned, f"keys that nothing owns: {unowned}"
        return sessions

    def _note_orphans(self):
        now = time.monotonic()
        self.longest_orphaned = max([self.longest_orphaned, *(now - at for _, at in self.orphaned)])
        self.orphaned = [(id, at) for id, at in self.orphaned if self.stack.redis.zscore(LIVE_QUEUE, id)]
        return not self.orphaned

    def finish(self, patiently):
        """After the agents have stopped."""
        if patiently:
            eventually(self._note_orphans, "a killed worker's jobs to run again")
        with Client(self.stack.url) as client:
            for agent in self.crowd.agents:
                assert not agent.faults, agent.faults[0]
                for id in agent.session_ids:
                    client.session(id).delete()
        if patiently:
            eventually(lambda: not self.stack.redis.zcard(LIVE_QUEUE), "the queue to drain")
            eventually(lambda: not self.stack.redis.xlen(wire.STREAM), "the stream to empty")
        assert not self._check_keys(), "a deleted session is still there"
        logs = (self.stack.folder / "roles.log").read_text()
        assert "owner-" not in logs and self.stack.server.password not in logs, (
            "the logs hold text or a password"
        )
        assert '"level": "error"' not in logs, logs[logs.index('"level": "error"') - 300 :][:600]


def run_faults(
    folder, faults, *, seed, sentinel=False, agents=12, patiently=True, on_fault=lambda fault: None
):
    with Stack(folder, sentinel) as stack:
        with Crowd(stack.agents_url, seed, threads=agents * 2 // 3, tasks=agents // 3) as crowd:
            run = Run(stack, crowd, seed)
            run.check()
            for fault in faults:
                on_fault(fault)
                run.inject(fault)
        run.finish(patiently)
    return run
