"""Real processes on a private Redis."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from compactd.connection import connect
from compactd_ops.private_redis import PrivateRedis
from compactd_service.store import keys

Process = subprocess.Popen[bytes]


@contextmanager
def private_redis(durable: bool = False) -> Iterator[str]:
    with TemporaryDirectory() as folder, PrivateRedis(Path(folder), durable=durable) as redis:
        yield redis.url


@contextmanager
def _running(
    command: list[str], is_ready: Callable[[], bool], variables: dict[str, str]
) -> Iterator[Process]:
    process = subprocess.Popen(command, env=os.environ | variables, stderr=subprocess.DEVNULL)
    try:
        deadline = time.monotonic() + 60
        while not is_ready():
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{command[:2]} did not start")
            time.sleep(0.05)
        yield process
    finally:
        process.kill()
        process.wait()


@contextmanager
def role(url: str, *arguments: str, **variables: str) -> Iterator[Process]:
    """`compactd serve` or `compactd worker`, once it has reported for duty."""
    command = [str(Path(sys.executable).with_name("compactd")), *arguments]
    with connect(url) as redis:
        before = redis.hlen(keys.MEMBERS)
        with _running(
            command, lambda: redis.hlen(keys.MEMBERS) > before, {"COMPACTD_URL": url, **variables}
        ) as process:
            yield process


@contextmanager
def echo_service(url: str) -> Iterator[Process]:
    with connect(url) as redis:
        command = [sys.executable, "-m", "benchmarks.echo", url]
        with _running(command, lambda: bool(redis.exists("echo:requests")), {}) as process:
            yield process
