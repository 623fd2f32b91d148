import pytest

from .recording import Recording


@pytest.fixture
def session():
    return Recording()
