"""Real Redis, replicas and workers for any test that asks."""

import os
from pathlib import Path

import pytest

from compactd.connection import connect
from compactd_ops.private_redis import PrivateRedis
from compactd_ops.roles import in_background
from compactd_service.server.replica import Replica
from compactd_service.tokens import load_vocabulary
from compactd_workers.worker import Worker


def pytest_configure():
    for name in [
        name for name in os.environ if name.startswith("COMPACTD_") and name != "COMPACTD_LIVE_TESTS"
    ]:
        del os.environ[name]
    os.environ.setdefault("TIKTOKEN_CACHE_DIR", str(Path(__file__).parent.parent / ".cache" / "tiktoken"))
    if not load_vocabulary(wait=60):
        pytest.exit("tiktoken has no vocabulary; `make test` fetches it", returncode=2)


@pytest.fixture(scope="session")
def _spare_redis(tmp_path_factory):
    with PrivateRedis(tmp_path_factory.mktemp("redis")) as redis:
        yield redis.url


@pytest.fixture
def redis_url(_spare_redis):
    """An empty Redis, with nothing running on it."""
    with connect(_spare_redis) as redis:
        redis.flushall()
    return _spare_redis


@pytest.fixture(scope="session")
def stack_url(tmp_path_factory):
    """Two replicas and a worker that makes digests. Tests share it, each with its own sessions."""
    with (
        PrivateRedis(tmp_path_factory.mktemp("stack")) as redis,
        in_background(Replica(redis.url), Replica(redis.url), Worker(redis.url)),
    ):
        yield redis.url
