"""Where a client's requests go: to the service while it answers, else to a host in this process."""

import inspect
import logging
import os
import threading
import time
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from compactd._snapshots import Memories
from compactd.errors import InvalidSetting, Unavailable
from compactd.report import Report
from compactd.wire import IN_PROCESS

if TYPE_CHECKING:
    from compactd_workers.host import Host

Summarizer = str | Callable[[str], Any]
OnReport = Callable[[Report], object]

_FIRST_PAUSE_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 15.0

log = logging.getLogger("compactd")
_alive: "weakref.WeakSet[Hosts]" = weakref.WeakSet()


class Hosts:
    """All that the sessions of one client share."""

    def __init__(self, url: str | None, summarizer: Summarizer | None, on_report: OnReport | None) -> None:
        url = (os.environ.get("COMPACTD_URL") or IN_PROCESS) if url is None else url
        self.url = None if url == IN_PROCESS else url
        if self.url is not None and summarizer is not None:
            raise InvalidSetting(
                "summarizer is for the in-process host; with a service, start its workers with "
                f"--summarizer, or pass the url {IN_PROCESS!r}"
            )
        if on_report is not None and (not callable(on_report) or inspect.iscoroutinefunction(on_report)):
            raise InvalidSetting("on_report must be a plain function; it can start a task for async work")
        self.memories = Memories()
        self.on_report = on_report
        self._summarizer = summarizer
        self._local: Host | None = None
        self._lock = threading.Lock()
        self._pause = self._probe_at = self._answered = 0.0
        _alive.add(self)
        if self.url is None:
            self.local()

    def local(self) -> "Host":
        if self._local is None:
            from compactd_workers.host import Host

            with self._lock:
                if self._local is None:
                    self._local = Host(self._summarizer)
                    self._close_local = weakref.finalize(self, self._local.close)  # its thread would keep it
                    self._close_local.atexit = False
        return self._local

    @property
    def has_local(self) -> bool:
        return self._local is not None

    def should_try_service(self) -> bool:
        """During an outage one call at a time probes, after ever longer pauses."""
        if not self._pause:
            return self.url is not None
        with self._lock:
            now = time.monotonic()
            if now < self._probe_at:
                return False
            self._probe_at = now + self._pause + 2
            return True

    def service_failed(self, error: Unavailable, asked: float) -> None:
        if self._answered > asked:
            return  # it has answered a later request, so only this one has to do without it
        now = time.monotonic()
        with self._lock:
            if not self._pause:
                log.warning("%s; compacting in this process until it is back", error)
                self._pause = _FIRST_PAUSE_SECONDS
            elif self._probe_at > now + self._pause:  # a probe, not a straggler from before the outage
                self._pause = min(2 * self._pause, _LONGEST_PAUSE_SECONDS)
            self._probe_at = now + self._pause

    def service_answered(self, asked: float) -> None:
        self._answered = max(self._answered, asked)
        if self._pause:
            log.info("the service is back")
            self._pause = 0.0

    def close(self) -> None:
        with self._lock:
            local, self._local = self._local, None
        if local:
            self._close_local()

    def after_fork(self) -> None:
        """Locks may be held by threads that the child does not have. Snapshots rebuild the local host."""
        had_local = self.has_local
        self._lock, self.memories.lock, self._local = threading.Lock(), threading.Lock(), None
        if had_local:
            self._close_local.detach()


def _after_fork() -> None:
    for hosts in _alive:
        hosts.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
