"""The whole service in this process: behind `Client()`, and standing in for the real one during an outage."""

import asyncio
import logging
import os
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from cachetools import LRUCache

from compactd import wire
from compactd.errors import CompactdError, InvalidSetting
from compactd.jobs import Job
from compactd_service.engine.commands import Outcome, run
from compactd_service.engine.desk import Fetch
from compactd_service.engine.quick import run_if_quick
from compactd_service.engine.records import Abandoned, AnyRecord
from compactd_service.engine.session import Session, State
from compactd_service.tokens import load_vocabulary
from compactd_workers.summarizers import Summarizer, from_callable, summarizer_named
from compactd_workers.summarizing import DAILY_USD, Summarizing

T = TypeVar("T")

CACHE_BYTES = 512 * 2**20
_RECORD_BYTES = 4_000
_JOBS_AT_ONCE = 4
_DAY_SECONDS = 86_400

log = logging.getLogger("compactd")


class _Held:
    """One session and its bodies."""

    def __init__(self) -> None:
        self.session = Session()
        self.changed = threading.Condition(threading.Lock())
        self.size = _RECORD_BYTES
        self.running: set[bytes] = set()
        self.deleted = False
        self._bodies: dict[bytes, bytes] = {}

    def fetch(self, keys: Sequence[bytes]) -> list[bytes]:
        return [self._bodies[key] for key in keys]

    def store(
        self, records: Sequence[AnyRecord], bodies: Mapping[bytes, bytes], state: State | None = None
    ) -> None:
        self._bodies.update(bodies)
        self.session.apply(records, state)
        self.size += sum(map(len, bodies.values())) + _RECORD_BYTES * len(records)

    async def read(self, work: Callable[[Session, Fetch], T]) -> T:
        with self.changed:
            return work(self.session, self.fetch)

    async def stage(self, records: Sequence[AnyRecord], bodies: Mapping[bytes, bytes]) -> bool:
        with self.changed:
            self.store(records, bodies)
            self.changed.notify_all()
        return True


class _Purse:
    def __init__(self) -> None:
        self._day = 0.0
        self._spent: dict[str, float] = {}

    async def spent_today(self, namespace: str) -> float:
        if (day := time.time() // _DAY_SECONDS) != self._day:
            self._day, self._spent = day, {}
        return self._spent.get(namespace, 0.0)

    async def spend(self, namespace: str, usd: float) -> None:
        self._spent[namespace] = await self.spent_today(namespace) + usd


class Host:
    """Past CACHE_BYTES it drops the least recently used sessions; their clients' next calls rebuild them."""

    def __init__(self, summarizer: str | Callable[[str], Any] | None = None) -> None:
        self._summarizing = Summarizing(_summarizer(summarizer), _Purse(), _daily_usd())
        self._held: LRUCache[tuple[str, str], _Held] = LRUCache(
            CACHE_BYTES, lambda held: min(held.size, CACHE_BYTES)
        )
        self._lock = threading.Lock()
        self._jobs: asyncio.AbstractEventLoop | None = None
        self._slots = asyncio.Semaphore(_JOBS_AT_ONCE)
        load_vocabulary()

    def call(self, request: wire.Request) -> wire.Reply:
        key, command = (request.namespace, request.session), request.command
        held = self._open(key)
        with held.changed:
            if isinstance(command, wire.Delete):
                held.deleted = True
                with self._lock:
                    self._held.pop(key, None)
                return wire.Done()
            if isinstance(command, wire.Wait):
                held.changed.wait_for(lambda: not held.session.queued, command.seconds)
            try:
                return self._commit(
                    key, held, run(held.session, request, held.fetch, time.time(), self._has_model)
                )
            except CompactdError as error:
                return wire.Failure.of(error)

    def call_if_quick(self, request: wire.Request) -> wire.Reply | None:
        key = request.namespace, request.session
        held = self._open(key)
        if not isinstance(request.command, wire.Prepare) or not held.changed.acquire(blocking=False):
            return None
        try:
            outcome = run_if_quick(held.session, request, time.time(), self._has_model)
            return self._commit(key, held, outcome) if outcome else None
        except CompactdError as error:
            return wire.Failure.of(error)
        finally:
            held.changed.release()

    def close(self) -> None:
        with self._lock:
            loop, self._jobs = self._jobs, None
        if loop:
            loop.call_soon_threadsafe(loop.stop)

    @property
    def _has_model(self) -> bool:
        return self._summarizing.summarizer is not None and not self._summarizing.breaker.retry_after

    def _open(self, key: tuple[str, str]) -> _Held:
        with self._lock:
            held = self._held.get(key)
            if held is None:
                held = self._held[key] = _Held()
                load_vocabulary()  # tries again, now and then, where it failed before
            return held

    def _commit(self, key: tuple[str, str], held: _Held, outcome: Outcome) -> wire.Reply:
        if outcome.records and not held.deleted:
            held.store(outcome.records, outcome.bodies, outcome.state)
            with self._lock:
                self._held[key] = held  # its size has changed
            for span in outcome.spans:
                if span.key not in held.running:
                    held.running.add(span.key)
                    asyncio.run_coroutine_threadsafe(self._work(Job(*key, span), held), self._job_loop())
        return outcome.reply

    def _job_loop(self) -> asyncio.AbstractEventLoop:
        with self._lock:
            if self._jobs is None:
                self._jobs = asyncio.new_event_loop()
                threading.Thread(
                    target=self._run_jobs, args=[self._jobs], name="compactd-jobs", daemon=True
                ).start()
            return self._jobs

    def _run_jobs(self, loop: asyncio.AbstractEventLoop) -> None:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:  # it cancels what is left
            runner.get_loop().run_forever()
            if self._summarizing.summarizer:
                runner.run(self._summarizing.summarizer.aclose())

    async def _work(self, job: Job, held: _Held) -> None:
        try:
            attempt = 1
            while not held.deleted:
                async with self._slots:
                    result = await self._summarizing.run(job, held, attempt)
                if result.error:
                    log.warning("no summary for a segment of session %r: %s", job.session, result.error)
                if result.outcome != "retry":
                    break
                await asyncio.sleep(result.retry_in)
                attempt += 1
        except Exception:
            log.exception("a job failed")
            await held.stage([Abandoned(job.span.key)], {})
        finally:
            held.running.discard(job.span.key)


def _summarizer(given: str | Callable[[str], Any] | None) -> Summarizer | None:
    if given is None:
        return None
    if isinstance(given, str):
        return summarizer_named(given)
    if not callable(given):
        raise InvalidSetting(f"summarizer must be a name or a callable, not {type(given).__name__}")
    return from_callable(given)


def _daily_usd() -> float:
    value = os.environ.get("COMPACTD_DAILY_USD") or DAILY_USD
    try:
        return float(value)
    except ValueError:
        raise InvalidSetting(f"COMPACTD_DAILY_USD must be a number of dollars, not {value!r}") from None
