"""One client of each kind, all behind the async client's interface."""

import inspect
import uuid

import pytest

from compactd import AsyncClient, Client, Policy
from compactd.client import Prepared, Session
from tests.conversations import FORMATS, Conversation


class Awaitable:
    """Lets a test await the sync client's methods."""

    def __init__(self, target):
        self._target = target

    def __getattr__(self, name):
        member = getattr(self._target, name)
        if not inspect.ismethod(member) or name in ("observe", "recall_tool"):
            return member
        if name == "session":
            return lambda *args, **options: Awaitable(member(*args, **options))

        async def call(*args, **options):
            result = member(*args, **options)
            return Awaitable(result) if isinstance(result, Prepared | Session) else result

        return call


@pytest.fixture(params=["sync-service", "async-service", "sync-in-process", "async-in-process"])
async def connect(request):
    """Opens clients of one kind. Those of a service share it; each in-process one is alone."""
    url = request.getfixturevalue("stack_url") if request.param.endswith("service") else None
    opened = []

    def connect(**options):
        is_async = request.param.startswith("async")
        opened.append(AsyncClient(url, **options) if is_async else Awaitable(Client(url, **options)))
        return opened[-1]

    connect.url = url
    yield connect
    for client in opened:
        await client.close()


@pytest.fixture
def client(connect):
    return connect()


@pytest.fixture
def session(client):
    return client.session(uuid.uuid4().hex, Policy(ceiling=6_000))


@pytest.fixture(params=FORMATS)
def talk(request):
    return Conversation(request.param).say("Fix the parser, and never commit.")


@pytest.fixture
def claude():
    return Conversation().say("Fix the parser, and never commit.")
