"""Agents that check every view they are given."""

import asyncio
import multiprocessing
import random
import re
import threading
import time
import traceback

from compactd import AsyncClient, Client, Policy
from tests.conversations import FORMATS, Conversation, extends, handles_in, messages_in, text_in

POLICY = Policy(ceiling=9_000)
_ROUNDS_IN_A_SESSION = 70
_PAUSE_SECONDS = 0.25
_OWNER = re.compile(r"owner-[\w.]+")


class Agent:
    def __init__(self, name, seed):
        self.name, self.random = name, random.Random(f"{seed}{name}")
        self.lock = threading.Lock()
        self.session_ids, self.faults = [], []
        self.calls = self.degraded = self.rewrites = 0
        self.served_at = self.longest_call = 0.0
        self.clock_skew = None
        self._begin()

    def _begin(self):
        self.session_ids.append(f"{self.name}.{len(self.session_ids)}")
        self.id, self.last, self._rounds = self.session_ids[-1], None, 0
        self.talk = Conversation(self.random.choice(FORMATS)).say(f"This work is for owner-{self.id}")
        self.history = []

    @property
    def rounds_left(self):
        return _ROUNDS_IN_A_SESSION - 1 - self._rounds

    def request(self):
        """Takes the next round, unless the last request still lacks its reply."""
        if self.talk.sent is not None:
            self._rounds += 1
            if self._rounds == _ROUNDS_IN_A_SESSION:
                self._begin()
            elif self.random.random() < 0.1:
                self.talk.reply("That is done.")
                self.talk.say(f"Go on with part {self._rounds} for owner-{self.id}")
            else:
                self.talk.step(self.random.randint(5, 50))
        self._asked, self._asked_at = self.talk.request(), time.monotonic()
        return self._asked

    def now(self):
        return None if self.clock_skew is None else time.time() + self.clock_skew

    def check(self, prepared):
        self.longest_call = max(self.longest_call, time.monotonic() - self._asked_at)
        request, report = prepared.request, prepared.report
        self.talk.accept(prepared)
        assert self.last is None or report.rewritten or extends(request, self.last), (
            "changed without a rewrite"
        )
        assert set(_OWNER.findall(text_in(request))) == {f"owner-{self.id}"}, "holds another session's text"
        self.last, self.history = request, messages_in(self._asked)
        self.calls += 1
        self.degraded += report.degraded
        self.rewrites += report.rewritten
        self.served_at = 0.0 if report.degraded else self._asked_at

    def call(self, client):
        request = self.request()
        self.check(client.session(self.id, POLICY).prepare(request, now=self.now()))

    def check_stored(self, url):
        """A client that has seen nothing gets every original from the service."""
        with Client(url) as stranger:
            session = stranger.session(self.id)
            assert session.history() == self.history, f"{self.id}: the stored history is not the agent's"
            for handle in handles_in(self.last):
                assert all(message in self.history for message in session.recall_messages(handle)), handle

    def note_fault(self):
        self.faults.append(f"{self.id}: {traceback.format_exc(limit=-4)}")
        self._begin()


class Crowd:
    """Threads that share one sync client, and tasks that share one async client."""

    def __init__(self, url, seed, threads, tasks):
        self.client, self._async_client = Client(url), AsyncClient(url)
        self.threaded = [Agent(f"thread{n}", seed) for n in range(threads)]
        self.agents = self.threaded + [Agent(f"task{n}", seed) for n in range(tasks)]
        self.longest_wait = 0.0
        self.cancels = False
        self.cancelled = 0
        self._stopping = False
        self._time_the_service()
        self._threads = [threading.Thread(target=self._run, args=[agent]) for agent in self.threaded]
        self._threads.append(
            threading.Thread(target=lambda: asyncio.run(self._run_tasks(self.agents[threads:])))
        )

    def _time_the_service(self):
        """A call's deadline is two seconds after it first asked, however many times it has asked since."""
        sync_call, async_call = self.client._remote.call, self._async_client._remote.call

        def note(deadline):
            self.longest_wait = max(self.longest_wait, time.monotonic() - (deadline - 2))

        def timed(request, deadline, meanwhile):
            try:
                return sync_call(request, deadline, meanwhile)
            finally:
                note(deadline)

        async def async_timed(request, deadline, meanwhile):
            try:
                return await async_call(request, deadline, meanwhile)
            finally:
                note(deadline)

        self.client._remote.call, self._async_client._remote.call = timed, async_timed

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stopping = True
        for thread in self._threads:
            thread.join()
        self.client.close()

    def _run(self, agent):
        while not self._stopping:
            with agent.lock:
                self._make_calls(agent, 1)
            time.sleep(_PAUSE_SECONDS)

    async def _run_tasks(self, agents):
        async with self._async_client:
            await asyncio.gather(*map(self._run_task, agents))

    async def _run_task(self, agent):
        while not self._stopping:
            if agent.lock.acquire(blocking=False):
                try:
                    await self._call(agent)
                except Exception:
                    agent.note_fault()
                finally:
                    agent.lock.release()
            await asyncio.sleep(_PAUSE_SECONDS)

    async def _call(self, agent):
        request = agent.request()
        session = self._async_client.session(agent.id, POLICY)
        if self.cancels:
            try:
                async with asyncio.timeout(agent.random.uniform(0, 0.002)):
                    return agent.check(await session.prepare(request))
            except TimeoutError:
                self.cancelled += 1
        return agent.check(await session.prepare(request, now=agent.now()))

    def hand_to_a_fork(self, agent, calls):
        """A forked process carries on the agent's session with the inherited client, then hands it back."""
        with agent.lock:
            vars(agent).update(self._fork(agent, calls)())

    def race_a_fork(self, agent, diverges):
        """Both go on at once: with the very same rounds, or else each with its own."""
        with agent.lock:
            calls = min(15, agent.rounds_left)
            outcome = self._fork(agent, calls, seed=1 if diverges else None)
            self._make_calls(agent, calls)
            agent.faults += outcome()["faults"]

    def _make_calls(self, agent, calls):
        try:
            for _ in range(calls):
                agent.call(self.client)
        except Exception:
            agent.note_fault()

    def _fork(self, agent, calls, seed=None):
        """Returns a function that waits for the forked agent's last state."""
        context = multiprocessing.get_context("fork")
        ours, theirs = context.Pipe()

        def carry_on():
            if seed is not None:
                agent.random.seed(seed)
            self._make_calls(agent, calls)
            theirs.send({name: value for name, value in vars(agent).items() if name != "lock"})

        def outcome():
            try:
                assert ours.poll(30), "the forked process hung"
                return ours.recv()
            finally:
                child.kill()
                child.join()

        child = context.Process(target=carry_on)
        child.start()
        return outcome
