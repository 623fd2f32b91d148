import json
from contextlib import contextmanager
from http.client import HTTPConnection
from typing import NamedTuple
from urllib.parse import urlencode

import anyio

from compactd import Policy
from compactd_ops.dashboard.guard import Access
from compactd_ops.dashboard.server import Dashboard
from compactd_ops.demo.agent import CodingAgent
from compactd_ops.roles import in_background
from compactd_workers.summarizers import Completion, SummaryFailed
from tests.waiting import eventually

TOKEN = "a-token-of-some-length"
SUMMARY = "Topic: limits\nDone: raised the limits and ran the tests.\nState: the tests pass."


class Answer(NamedTuple):
    status: int
    text: str
    headers: dict


class Visitor:
    def __init__(self, address):
        self.address = address

    def send(self, path, form=None, **headers):
        connection = HTTPConnection(self.address.removeprefix("http://"), timeout=20)
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        connection.request("POST" if form else "GET", path, form and urlencode(form), headers)
        with connection.getresponse() as response:
            answer = Answer(response.status, response.read().decode(), dict(response.headers))
        connection.close()
        return answer

    def api(self, page, **query):
        answer = self.send(f"/api/{page}?{urlencode(query)}")
        assert answer.status == 200, answer.text
        return json.loads(answer.text)

    def act(self, action, **fields):
        answer = self.send("/api/actions", {"action": action, **fields}, Origin=self.address)
        assert answer.status in (200, 202), answer.text
        return json.loads(answer.text)["changed"]

    def counts(self):
        return self.api("jobs")["queue"]["counts"]

    def await_jobs(self):
        """A replica queues jobs just after its reply. Returns how many the sessions have asked for."""
        rows = self.api("sessions")["sessions"]
        asked = sum(self.api("session", namespace=row["namespace"], id=row["id"])["jobs"] for row in rows)
        eventually(lambda: (counts := self.counts())["queued"] + counts["running"] == asked)
        return asked


@contextmanager
def visiting(url, **access):
    dashboard = Dashboard(url, Access(**access), port=0)
    with in_background(dashboard):
        yield Visitor(dashboard.address)


class Model:
    """A summarizer that a test can make fail or hang. Each answer costs a cent."""

    name, window = "test:model", 100_000

    def __init__(self):
        self.failure, self.hangs, self.in_hand = None, False, 0

    def fail(self, reason, **how):
        self.failure = lambda: SummaryFailed(reason, **how)

    async def complete(self, system, prompt, max_tokens):
        self.in_hand += 1
        try:
            while self.hangs:
                await anyio.sleep(0.01)
        finally:
            self.in_hand -= 1
        if self.failure:
            raise self.failure()
        return Completion(SUMMARY, True, usd=0.01)

    async def aclose(self):
        pass


def converse(client, id, calls=8, namespace="default"):
    """Eight calls queue a few jobs, and twenty bring a rewrite."""
    agent, session = CodingAgent(), client.session(id, Policy(ceiling=20_000), namespace=namespace)
    reports = []
    for _ in range(calls):
        reports.append(session.prepare(agent.request()).report)
        agent.step()
    assert not any(report.degraded for report in reports)
    return session, reports
