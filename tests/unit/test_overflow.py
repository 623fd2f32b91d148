import json

import anthropic
import openai
import pytest

from compactd.overflow import Rejection, classify
from tests.standin import Failure, StandIn

TOKENS, BYTES = Rejection("tokens"), Rejection("bytes")
MAXIMUM = "This model's maximum context length is 8192 tokens. However, "
INVALID_SIGNATURE = "messages.1.content.0: Invalid `signature` in `thinking` block."
MESSAGES = {
    "prompt is too long: 213462 tokens > 200000 maximum": Rejection("tokens", 213462, 200000),
    "prompt is too long: 213,462 tokens > 200,000 maximum": Rejection("tokens", 213462, 200000),
    "input length and `max_tokens` exceed context limit: 188240 + 21333 > 200000": Rejection(
        "tokens", 188240, 200000, 21333
    ),
    "ValidationException: Input is too long for requested model.": TOKENS,
    "ValidationException: input tokens exceeded": TOKENS,
    "Error code: 413 - Prompt is too long": TOKENS,
    "Input tokens exceed the configured limit of 272000 tokens. Your messages resulted in 300000 tokens.": (
        Rejection("tokens", 300000, 272000)
    ),
    "Your input exceeds the context window of this model.": TOKENS,
    MAXIMUM + "you requested 9000 tokens (8000 in the messages, 1000 in the completion).": Rejection(
        "tokens", 8000, 8192, 1000
    ),
    MAXIMUM + "you requested 1000 output tokens and your prompt contains at least 7193 input tokens": (
        Rejection("tokens", None, 8192, 1000)
    ),
    "The decoder prompt (length 9000) is longer than the maximum model length of 8192.": Rejection(
        "tokens", 9000, 8192
    ),
    "request (9000 tokens) exceeds the available context size (8192 tokens)": Rejection("tokens", 9000, 8192),
    "The input token count (9000) exceeds the maximum number of tokens allowed (8192)": Rejection(
        "tokens", 9000, 8192
    ),
    "This endpoint's maximum context length is 8192 tokens. However, you requested about 9000 tokens": (
        Rejection("tokens", None, 8192)
    ),
    "Prompt contains 9000 tokens, too large for model with 8192 maximum context length": Rejection(
        "tokens", 9000, 8192
    ),
    "Please reduce the length of the messages or completion.": TOKENS,
    "Request exceeds the maximum size": BYTES,
    "<h1>413 Request Entity Too Large</h1>": BYTES,
    "Too much media: 601 images > 600": BYTES,
    "A maximum of 100 PDF pages may be provided.": BYTES,
    f"{INVALID_SIGNATURE} The block is bound to a different conversation.": Rejection("thinking"),
    INVALID_SIGNATURE: None,
    "`thinking` blocks in the latest assistant message cannot be modified": None,
    "Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 45000.": Rejection(
        "quota", 45000, 30000
    ),
    "Rate limit reached on tokens per minute (TPM): Limit 8000, Used 7900, Requested 900.": None,
    "ThrottlingException: Too many tokens, please wait before trying again.": None,
    "max_tokens=9000 cannot be greater than max_model_len=8192": None,
    "Your credit balance is too low to access the API.": None,
    "You have reached your specified API usage limits.": None,
    "": None,
}


@pytest.mark.parametrize(("message", "expected"), MESSAGES.items())
def test_a_message_reads_alike_as_text_exception_and_body(message, expected):
    body = {"type": "error", "error": {"message": message}}
    for form in (message, RuntimeError(message), body, [body], json.dumps(body).encode()):
        assert classify(form) == expected


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ({"error": {"code": "context_length_exceeded"}}, TOKENS),
        ({"type": "response.failed", "response": {"error": {"code": "context_length_exceeded"}}}, TOKENS),
        ({"type": "invalid_request_prompt_too_long", "code": 3059}, TOKENS),
        (
            {"error": {"type": "exceed_context_size_error", "n_prompt_tokens": 9000, "n_ctx": 8192}},
            Rejection("tokens", 9000, 8192),
        ),
        (
            {"error": {"metadata": {"raw": r'{"message":"prompt is too long: 9 tokens \u003e 8 maximum"}'}}},
            Rejection("tokens", 9, 8),
        ),
        ({"Error": {"Code": "ValidationException", "Message": "Input is too long"}}, TOKENS),
        ({"type": "message", "stop_reason": "model_context_window_exceeded"}, TOKENS),
        ({"type": "message_delta", "delta": {"stop_reason": "model_context_window_exceeded"}}, TOKENS),
        ({"error": {"type": "request_too_large"}}, BYTES),
        ({"error": {"details": {"error_code": "request_json_values_limit_exceeded"}}}, BYTES),
        ({"error": {"details": {"error_code": "image_dimensions_too_large"}}}, BYTES),
        ({"status_code": 413, "error": {"code": "rate_limit_exceeded"}}, None),
        ({"error": {"code": "string_above_max_length"}}, None),
        ({"stop_reason": "end_turn", "content": [{"type": "text", "text": "prompt is too long"}]}, None),
        ({"type": "response.output_text.delta", "delta": "prompt is too long"}, None),
        (None, None),
    ],
)
def test_codes_and_events_are_read_and_the_models_own_words_are_not(body, expected):
    assert classify(body) == expected


def test_an_error_that_contains_itself_ends():
    body = {"message": "prompt is too long"}
    body["error"] = body
    assert classify(body) == TOKENS


def test_the_sdks_exceptions_are_read():
    request = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "word " * 500}]}
    with StandIn(lambda call: Failure(413, "No."), window=100) as provider:
        claude = anthropic.Anthropic(base_url=provider.url, api_key="test")
        gpt = openai.OpenAI(base_url=provider.url + "/v1", api_key="test")
        for create in (claude.messages.create, gpt.chat.completions.create):
            for window, cause in ((100, "tokens"), (10_000, "bytes")):
                provider.window = window
                with pytest.raises((anthropic.APIError, openai.APIError)) as raised:
                    create(**request)
                overflow = Rejection("tokens", provider.calls[-1].tokens, 100)
                assert classify(raised.value) == (overflow if cause == "tokens" else BYTES)
