"""`prepare` while the summarizer is slow or broken, beside digests."""

import time

from benchmarks import histories, stack
from benchmarks.figures import Timings
from compactd import Client, Policy
from compactd_ops.demo.agent import CodingAgent
from tests.standin import Failure, Reply, StandIn

_CALLS = 600
_BETWEEN_CALLS_SECONDS = 0.02
_SCRIPTS = {
    "Digests": None,
    "A summarizer that takes 30 s": Reply("Late.", delay=30),
    "A summarizer that always fails": Failure(529, "Overloaded", "overloaded_error"),
}


def main() -> None:
    timings = Timings()
    for row, reply in _SCRIPTS.items():
        flags = ["--summarizer", "anthropic:claude-haiku-5-5"] if reply else []
        with (
            StandIn(script=lambda _, reply=reply: reply) as provider,
            stack.private_redis() as url,
            stack.role(url, "serve"),
            stack.role(url, "worker", *flags, ANTHROPIC_BASE_URL=provider.url, ANTHROPIC_API_KEY="unused"),
            Client(url) as client,
        ):
            _run_agent(timings, row, client)
            assert bool(provider.calls) == bool(reply)
    timings.print("prepare")


def _run_agent(timings: Timings, row: str, client: Client) -> None:
    agent, session = CodingAgent(), client.session("agent", Policy(ceiling=100_000))
    for _ in range(_CALLS):
        agent.step()
        start = time.perf_counter()
        prepared = session.prepare(agent.request())
        column = "Calls that rewrite" if prepared.report.rewritten else "Ordinary calls"
        timings.samples[row][column].append((time.perf_counter() - start) * 1000)
        assert not prepared.report.degraded
        prepared.observe(histories.response(prepared.report.size))
        time.sleep(_BETWEEN_CALLS_SECONDS)
