"""Each page's time with 1,000 sessions and queued jobs, and with 100,000. It must not double."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from http.client import HTTPConnection
from typing import Any

from arq.constants import job_key_prefix
from arq.jobs import serialize_job

from benchmarks.figures import Timings, print_table
from benchmarks.stack import private_redis
from compactd import Client
from compactd.connection import connect
from compactd.jobs import LIVE_QUEUE, SUMMARIZE, Job, Span
from compactd_ops.dashboard.guard import Access
from compactd_ops.dashboard.server import Dashboard
from compactd_ops.roles import in_background
from compactd_service import logs
from compactd_service.server.replica import Replica
from compactd_service.store import keys
from compactd_service.store.queues import serialize

SIZES = (1_000, 100_000)
ROUNDS = 40
PAGES = (
    "/",
    "/?period=day",
    "/jobs",
    "/jobs?offset=900",
    "/jobs?q=no-such-job",
    "/jobs?state=retrying",
    "/jobs?state=failed",
    "/workers",
    "/runs",
    "/sessions",
    "/sessions?offset=900",
    "/sessions?namespace=team-3",
    "/sessions?id=ticket-0001",
    "/session?namespace=team-7&id=ticket-000007",
    "/rewrite?namespace=team-7&id=ticket-000007&call=1",
    "/metrics",
)


def _fill(url: str, redis: Any, size: int) -> None:
    """Copies of one real session, each with one queued job."""
    turns = [("user", "Fix the build."), ("assistant", "Which target?"), ("user", "The wheel.")]
    request = {"model": "claude-sonnet-5-5", "messages": [{"role": r, "content": text} for r, text in turns]}
    with in_background(Replica(url)), Client(url) as client:
        client.session("first").prepare(request)
    first, now = keys.SESSION_PREFIX + keys.session_name("default", "first"), int(time.time())
    for start in range(0, size, 1_000):
        jobs = [
            Job(f"team-{n % 10}", f"ticket-{n:06}", Span(b"key", b"view", 1, 3, 100))
            for n in range(start, start + 1_000)
        ]
        names, pipeline = (
            [keys.session_name(job.namespace, job.session) for job in jobs],
            redis.pipeline(False),
        )
        for job, name in zip(jobs, names, strict=True):
            pipeline.copy(first, keys.SESSION_PREFIX + name)
            pipeline.set(
                job_key_prefix + job.id, serialize_job(SUMMARIZE, (job,), {}, None, 0, serializer=serialize)
            )
        pipeline.zadd(keys.SESSIONS_BY_NAME, dict.fromkeys(names, 0))
        pipeline.zadd(keys.SESSIONS_BY_USE, dict.fromkeys(names, now))
        pipeline.zadd(LIVE_QUEUE, {job.id: now * 1000 for job in jobs}).execute()


@contextmanager
def _dashboard(size: int) -> Iterator[tuple[HTTPConnection, Any]]:
    with private_redis() as url, connect(url) as redis:
        _fill(url, redis, size)
        dashboard = Dashboard(url, Access(), port=0)
        with in_background(dashboard):
            yield HTTPConnection(dashboard.address.removeprefix("http://"), timeout=30), redis


def main() -> None:
    logs.configure(as_json=False, level=logging.WARNING)
    timings = Timings()
    with ExitStack() as stack:
        sites = {size: stack.enter_context(_dashboard(size)) for size in reversed(SIZES)}
        for _ in range(ROUNDS):  # in turns, so that other load falls on both sizes alike
            for page in PAGES:
                for size, (connection, _) in sites.items():
                    with timings.of(page, str(size)):
                        connection.request("GET", page)
                        response = connection.getresponse()
                        response.read()
                    if response.status != 200:
                        sys.exit(f"{page} answered {response.status}")
        used = {
            name.removeprefix("cmdstat_")
            for _, redis in sites.values()
            for name in redis.info("commandstats")
        }
    medians = {page: [timings.median(page, str(size)) for size in SIZES] for page in PAGES}
    print_table(
        ["Page: median ms", *(f"{size:,}" for size in SIZES), "Ratio"],
        [
            [f"`{page}`", f"{few:.1f}", f"{many:.1f}", f"{many / few:.2f}"]
            for page, (few, many) in medians.items()
        ],
    )
    if scans := [name for name in used if name == "keys" or name.endswith("scan")]:
        sys.exit(f"Redis was asked for {', '.join(scans)}")
    if slow := [page for page, (few, many) in medians.items() if many > 2 * few]:
        sys.exit(f"more than twice as slow: {', '.join(slow)}")
    print("Redis saw no KEYS and no SCAN.")
