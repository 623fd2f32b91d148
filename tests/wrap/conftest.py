import pytest

from compactd import Client
from tests.standin import StandIn
from tests.wrap.agents import SDKS, settled


@pytest.fixture
def provider():
    with StandIn() as provider:
        yield provider


@pytest.fixture
async def connect(provider):
    """Makes an SDK client of the stand-in, by its name in `SDKS`."""
    made = []

    def connect(name):
        kind, path, credentials = SDKS[name]
        made.append(kind(base_url=provider.url + path, **credentials))
        return made[-1]

    yield connect
    for sdk in made:
        await settled(sdk.close())


@pytest.fixture
def reports():
    return []


@pytest.fixture
def client(reports):
    with Client(on_report=reports.append) as client:
        yield client
