"""A loopback server that the real `anthropic` and `openai` SDKs talk to, as strict as the providers.

    with StandIn(window=8_000, script=lambda call: Reply("Hello")) as provider:
        claude = anthropic.Anthropic(base_url=provider.url, api_key="test")
        gpt = openai.OpenAI(base_url=provider.url + "/v1", api_key="test")
        bedrock = anthropic.AnthropicBedrock(base_url=provider.url, api_key="test", aws_region="us-east-1")
        vertex = anthropic.AnthropicVertex(
            base_url=provider.url + "/v1", access_token="test", project_id="test", region="us-east5"
        )

Each request is checked against `rules`, then against the window, and only then given to the script. The
script takes a `Call` (`.format`, `.body`, `.headers`, `.tokens`) on the server's thread and returns a string,
a `Reply` or a `Failure`:

    Reply("Done.", thinking="Let me see.")                  thinking is signed for this very request
    Reply(tools=[ToolCall("read", {"path": "a.py"})])
    Reply("Half a sum", stop="length")                      also "refusal"; text past `max_tokens` is cut off
    Reply("Late.", delay=30)                                leaving the `with` block ends the wait
    Failure(529, "Overloaded", "overloaded_error", headers={"retry-after": "0"})
    Failure(529, "Overloaded", "overloaded_error", in_stream=True)      a 200, then an error event

`provider.calls` records every model call, with its `.rejection` or `.usage`; `provider.rejections` and
`provider.overflows` select from it. `script`, `window`, `max_bytes` and `batch_polls` may be changed at any
time. The prompt cache is billed by breakpoints and never expires until `provider.cache.clear()`.

Message Batches go through the same rules and script. A batch ends when it has been retrieved `batch_polls`
times, or on the first retrieval after a cancel; `provider.batches` holds them by id.

Not modelled: threads (refused as unsupported), server-side compaction and context editing (accepted and
ignored), the price of media by its dimensions, and thinking whose text was edited.
"""

from tests.standin.records import Call, Failure, Reply, ToolCall, Usage
from tests.standin.rules import Rejected
from tests.standin.server import StandIn

__all__ = ["Call", "Failure", "Rejected", "Reply", "StandIn", "ToolCall", "Usage"]
