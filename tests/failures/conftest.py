import pytest

from compactd import Client, Policy
from tests.conversations import FORMATS, Conversation


@pytest.fixture(params=FORMATS)
def talk(request):
    return Conversation(request.param).say("Fix the parser.")


@pytest.fixture
def open_session():
    """Each session is in a host of its own."""
    clients = []

    def open_session(summarizer=None, **policy):
        clients.append(Client(summarizer=summarizer))
        return clients[-1].session("failures", Policy(**policy))

    yield open_session
    for client in clients:
        client.close()


@pytest.fixture
def session(open_session):
    return open_session(ceiling=6_000)
