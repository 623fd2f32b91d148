"""What the stand-in cannot vary: how a stream's bytes are cut, its line endings, and a broken connection."""

import httpx2
import openai
import pytest

from compactd._wrap.modes import Sync, finish
from compactd._wrap.streams import Tap
from tests.wrap.agents import GPT

USAGE = b'data: {"choices":[],"usage":{"prompt_tokens":7}}\n\n'
STREAM = b': waiting\n\ndata: {"choices":[{"delta":{"content":"\xc3\xa9"}}],\ndata: "usage":null}\n\n' + USAGE
STREAM += b"data: [DONE]"


@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("size", [1, 2, 3, 7, 1_000])
def test_only_the_usage_chunk_is_taken_out_however_the_bytes_arrive(size, ending):
    body, observed = STREAM.replace(b"\n", ending), []
    response = httpx2.Response(200, content=(body[at : at + size] for at in range(0, len(body), size)))
    assert finish(Tap(observed.append, hide_usage_chunk=True).open(Sync(), response)) is None
    assert response.read() == STREAM.replace(USAGE, b"").replace(b"\n", ending)
    assert observed == [{"usage": {"prompt_tokens": 7}}]


def test_a_stream_that_breaks_before_its_first_event_raises_the_sdks_own_error(client):
    def broken():
        yield b": waiting\n\n"
        raise httpx2.ReadError("reset")

    http = httpx2.Client(transport=httpx2.MockTransport(lambda _: httpx2.Response(200, content=broken())))
    gpt = client.session("s").wrap(openai.OpenAI(base_url="http://127.0.0.1", api_key="k", http_client=http))
    with pytest.raises(openai.APIConnectionError):
        list(gpt.responses.create(model=GPT, input="Hello", stream=True))
