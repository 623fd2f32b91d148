"""The dashboard as a role: it listens from the moment it is made, and serves until it is stopped."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager

import anyio
import uvicorn
from anyio.abc import TaskStatus

from compactd.connection import connect_async, displayed
from compactd.errors import InvalidSetting
from compactd_ops.dashboard.actions import log
from compactd_ops.dashboard.app import Site
from compactd_ops.dashboard.guard import Access
from compactd_service.store.reconnect import REDIS_OPTIONS
from compactd_service.store.sessions import Store

HOST, PORT = "127.0.0.1", 8377
_FINISH_SECONDS = 10


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals belong to whoever runs the roles."""
        yield


class Dashboard:
    def __init__(self, url: str, access: Access, host: str = HOST, port: int | None = None) -> None:
        """With no port it takes the usual one, or else any that is free."""
        access.check_listening_on(host)
        self._redis = connect_async(url, **REDIS_OPTIONS)
        self._site = Site(Store(self._redis), displayed(url), access)
        self._socket = _listening(host, port)
        self.address = f"http://{f'[{host}]' if ':' in host else host}:{self._socket.getsockname()[1]}"
        self._server = _Server(
            uvicorn.Config(
                self._site.app,
                log_config=None,
                access_log=False,
                lifespan="off",
                ws="none",
                server_header=False,
                timeout_graceful_shutdown=_FINISH_SECONDS,
            )
        )

    def stop(self) -> None:
        """`run` returns once the requests in hand are answered."""
        self._server.should_exit = True

    async def run(self, *, task_status: TaskStatus[None] = anyio.TASK_STATUS_IGNORED) -> None:
        log.info("dashboard_started", address=self.address)
        task_status.started()
        try:
            with self._socket:
                await self._server.serve([self._socket])
            await self._site.actions.finish(_FINISH_SECONDS)
        finally:
            with anyio.CancelScope(shield=True):
                await self._redis.connection_pool.disconnect()


def _listening(host: str, port: int | None) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, PORT if port is None else port), family=family)
    except OSError as error:
        if port is None:
            return _listening(host, 0)
        raise InvalidSetting(f"the dashboard cannot listen on {host}:{port}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
    return listener
