"""Reads a provider's error to tell whether, and by how much, a request was too big."""

import re
from collections.abc import Iterator, Mapping
from typing import Literal

from msgspec import Struct


class Rejection(Struct, frozen=True, omit_defaults=True):
    """A provider's refusal that a different view can mend."""

    cause: Literal["tokens", "quota", "bytes", "thinking"]
    """For "quota", `size` is the provider's guess for the request, and `window` a whole minute's tokens."""
    size: int | None = None
    """The prompt's tokens, where the error states them exactly."""
    window: int | None = None
    """The most tokens that the provider accepts, where the error states it."""
    reply: int = 0
    """Tokens of the reply's allowance that the provider counted against the window."""


# Only these fields are read, so a reply that merely talks about an overflow is not taken for one.
_FIELDS = (
    *("body", "error", "Error", "response", "delta", "details", "detail", "metadata", "raw"),
    *("message", "Message", "type", "code", "Code", "error_code", "status_code", "stop_reason"),
    *("n_prompt_tokens", "n_ctx"),
)
_MAX_DEPTH = 5
_MAX_CHARACTERS = 20_000  # some servers echo the whole request after their message

# A quota is no window, though its errors speak of tokens and some arrive as 413.
_NOT_MENDABLE = (
    "rate_limit",
    "rate limit",
    "tokens per min",
    "throttlingexception",
    "cannot be greater than max_model_len",
    "string_above_max_length",
)
# Without "Used": no wait would help a request that is larger than the whole quota.
_OVER_QUOTA = re.compile(r"\(i?tpm\): limit (\d{1,12}), requested (\d{1,12})")
_THINKING = "bound to a different conversation"
_TOKENS = (
    "prompt is too long",
    "prompt_too_long",
    "input is too long",
    "input tokens exceed",
    "exceed context limit",
    "exceeds the context window",
    "context_length_exceeded",
    "model_context_window_exceeded",
    "maximum context length",
    "longer than the maximum model length",
    "exceed_context_size_error",
    "exceeds the available context size",
    "exceeds the maximum number of tokens allowed",
    "reduce the length of the messages",
)
_BYTES = (
    "request_too_large",
    "request exceeds the maximum size",
    "request entity too large",
    "payload too large",
    "content too large",
    "error code: 413",
    "status_code: 413",
    "request_json_values_limit_exceeded",
    "document_text_limit_exceeded",
    "image_dimensions_too_large",
    "many-image requests",
    "image exceeds",
    "too much media",
    "too many images",
    "pdf pages may be provided",
)

# Each <name> is a figure. The first to state a figure wins, and `total` is the prompt plus the reply.
# "At least" and "about" match nothing here: vLLM's is only the window less the reply, plus one.
_FIGURES = (
    r"too long: <size> tokens \S{1,10} <window> maximum",
    r"context limit: <size> \+ <reply> \S{1,10} <window>",
    r"configured limit of <window> tokens",
    r"maximum context length is <window>",
    r"with <window> maximum context length",
    r"maximum model length of <window>",
    r"available context size \(<window> tokens",
    r"tokens allowed \(?<window>",
    r"n_ctx\W{1,6}<window>",
    r"messages resulted in <size> tokens",
    r"(?:request has|prompt contains) <size> (?:input )?tokens",
    r"prompt \(length <size>\)",
    r"request \(<size> tokens\)",
    r"input token count \(<size>\)",
    r"n_prompt_tokens\W{1,6}<size>",
    r"you requested <total> tokens",
    r"you requested <reply> output tokens",
    r"[ (]<reply> (?:in|for) the (?:completion|output)",
    r"tokens' is too large: <reply>",
)


def classify(error: object) -> Rejection | None:
    """What a provider's refusal says, or None if no view can mend it.

    `error` is an exception, its text, a decoded error body, a stream's event or a response.
    """
    text = "\n".join(_statements(error, _MAX_DEPTH)).lower()
    if (quota := _OVER_QUOTA.search(text)) and int(quota[2]) > int(quota[1]):
        return Rejection("quota", int(quota[2]), int(quota[1]))
    if any(sign in text for sign in _NOT_MENDABLE):
        return None
    if _THINKING in text:
        return Rejection("thinking")
    if any(sign in text for sign in _TOKENS):
        return _with_figures(text)
    if any(sign in text for sign in _BYTES):
        return Rejection("bytes")
    return None


def _statements(value: object, depth: int, label: str = "") -> Iterator[str]:
    if value is None or depth < 0:
        return
    if isinstance(value, bytes):
        value = value[:_MAX_CHARACTERS].decode(errors="replace")
    if isinstance(value, str | int):
        if label != "delta":  # as a string, that is the model's own streamed text
            yield f"{label}: {str(value)[:_MAX_CHARACTERS]}"
    elif isinstance(value, list):  # Google wraps its error body in one
        for item in value[:1]:
            yield from _statements(item, depth - 1)
    else:
        if isinstance(value, BaseException):
            yield str(value)[:_MAX_CHARACTERS]
            yield from _statements(value.__cause__, depth - 1)
        for name in _FIELDS:
            field = value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)
            yield from _statements(field, depth - 1, name)


def _with_figures(text: str) -> Rejection:
    figures: dict[str, int] = {}
    for template in _FIGURES:
        pattern = re.sub(r"<(\w+)>", r"(?P<\1>[0-9]{1,3}(?:,[0-9]{3}){1,3}|[0-9]{1,12})", template)
        if match := re.search(pattern, text):
            figures = {name: int(n.replace(",", "")) for name, n in match.groupdict().items()} | figures
    reply = figures.get("reply", 0)
    size = figures.get("size", figures.get("total", 0) - reply)
    return Rejection("tokens", size if size > 0 else None, figures.get("window") or None, reply)
