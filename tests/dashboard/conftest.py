import pytest

from compactd import Client
from compactd_ops.roles import in_background
from compactd_service.server.replica import Replica
from compactd_workers.worker import Worker
from tests.dashboard.helpers import Model, visiting


@pytest.fixture
def visitor(redis_url):
    with visiting(redis_url) as visitor:
        yield visitor


@pytest.fixture
def model():
    return Model()


@pytest.fixture
def client(redis_url, model):
    """A client of one replica, beside one worker that uses `model`."""
    roles = Worker(redis_url, model, breaker_pause=0), Replica(redis_url)
    with in_background(*roles), Client(redis_url) as client:
        yield client
        model.hangs = False
