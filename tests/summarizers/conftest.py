import pytest

from compactd_workers.summarizers import summarizer_named
from tests.standin import StandIn
from tests.summarizers.samples import KEY, SUMMARY


class Spend(list):
    async def __call__(self, completion):
        self.append(completion)


@pytest.fixture
def spend():
    return Spend()


@pytest.fixture
def provider(monkeypatch):
    with StandIn(lambda call: SUMMARY) as provider:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", provider.url)
        monkeypatch.setenv("OPENAI_BASE_URL", provider.url + "/v1")
        monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        yield provider


@pytest.fixture
async def named(provider):
    """Makes summarizers that talk to the stand-in, and closes them."""
    made = []

    def make(name, **options):
        made.append(summarizer_named(name, **options))
        return made[-1]

    yield make
    for summarizer in made:
        await summarizer.aclose()
