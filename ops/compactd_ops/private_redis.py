"""Starts the system's Redis or Valkey on loopback, for one user alone."""

import fcntl
import secrets
import shutil
import socket
import subprocess
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

from redis import RedisError

from compactd.connection import connect
from compactd.errors import InvalidSetting, Unavailable

_START_SECONDS = 120  # loading a large append-only file takes a while
_STOP_SECONDS = 30


def redis_program() -> str | None:
    return shutil.which("redis-server") or shutil.which("valkey-server")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


class PrivateRedis:
    """Keeps its port and password in `folder`, so its URL is the same each time it starts there."""

    def __init__(self, folder: Path, *, durable: bool = False, options: Sequence[str] = ()) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._folder, self._settings = folder.absolute(), folder.absolute() / "compactd-redis.conf"
        if not self._settings.exists():
            self._settings.touch(mode=0o600)
            self._settings.write_text(f"port {free_port()}\nrequirepass {secrets.token_hex(16)}\n")
        settings = dict(line.partition(" ")[::2] for line in self._settings.read_text().splitlines())
        self.port, self.password = int(settings["port"]), settings["requirepass"]
        self.url = f"redis://:{self.password}@127.0.0.1:{self.port}"
        self._options = ["--appendonly", "yes" if durable else "no", *options]
        self.process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        program = redis_program()
        if program is None:
            raise InvalidSetting("redis-server is not installed; install Redis 7 or Valkey, or pass --url")
        self._stop_orphan()
        fixed = ["--bind", "127.0.0.1", "--save", "", "--maxmemory-policy", "noeviction"]
        log = self._folder / "redis.log"
        with log.open("wb") as output:
            self.process = subprocess.Popen(
                [program, self._settings, *fixed, *self._options],
                cwd=self._folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                umask=0o077,
                start_new_session=True,  # Ctrl-C must not stop it before its clients have finished
            )
        try:
            deadline = time.monotonic() + _START_SECONDS
            while not self._answers():
                if self.process.poll() is not None or time.monotonic() > deadline:
                    raise Unavailable(
                        f"Redis did not start: {log.read_text(errors='replace')[-300:].strip()}"
                    )
                time.sleep(0.02)
        except BaseException:
            self.stop()
            raise

    def _stop_orphan(self) -> None:
        """One whose owner was killed. It saves its data, and the new one is a child that can be watched."""
        if not self._answers():
            return
        with connect(self.url, socket_timeout=_STOP_SECONDS) as redis, suppress(RedisError):
            redis.shutdown()

    def _answers(self) -> bool:
        with connect(self.url, socket_timeout=1) as redis:
            try:
                return bool(redis.ping())
            except RedisError:
                return False

    def stop(self) -> None:
        if self.process:
            self.process.terminate()
            try:
                self.process.wait(_STOP_SECONDS)
            except subprocess.TimeoutExpired:
                self.process.kill()
                self.process.wait()
            self.process = None

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            try:
                fcntl.flock(stack.enter_context(self._settings.open()), fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InvalidSetting(
                    f"another compactd is running on {self._folder}; stop it, or give another --data"
                ) from None
            self.start()
            stack.callback(self.stop)
            self._held = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()
