"""Request bodies and bare lists of messages, in any of the three formats."""

from typing import Any

from msgspec import Struct

from compactd_ops.transcripts.parsing import Log, Value
from compactd_ops.transcripts.records import Call, Format, Json, Transcript

_ANTHROPIC_BLOCKS = ("tool_use", "tool_result", "thinking", "redacted_thinking", "image", "document")
_RESPONSES_BLOCKS = ("input_text", "output_text", "input_image", "input_file")
_CHAT_BLOCKS = ("image_url", "input_audio", "file", "refusal")
_CHAT_ROLES = ("tool", "function", "developer")
_ITEM_ENDINGS = ("_call", "_output", "reasoning", "compaction", "item_reference")


class _Body(Struct):
    model: str | None = None
    messages: list[Json] | None = None
    input: list[Json] | str | None = None


def is_message(data: Any) -> bool:
    if not isinstance(data, dict):
        return False
    return isinstance(data.get("role"), str) or str(data.get("type")).endswith(_ITEM_ENDINGS)


def body_of(data: Any) -> Json | None:
    """The request in a value: a body, a bare list of messages, or a line of a provider's batch file."""
    if isinstance(data, list):
        if not any(map(is_message, data)):
            return None
        return {"input" if any(map(_is_responses_item, data)) else "messages": data}
    if not isinstance(data, dict) or is_message(data):
        return None
    if "custom_id" in data:
        data = data.get("params", data.get("body"))
    return data if isinstance(data, dict) and ("messages" in data or "input" in data) else None


def read(value: Value, request: Json, name: str, log: Log) -> Transcript | None:
    body = log.convert(Value(value.line, request), _Body)
    if body is None:
        return None
    history = body.messages or body.input
    if not history:
        log.problem("the request holds no messages", value.line)
        return None
    if isinstance(history, str):
        history = [{"role": "user", "content": history}]
    format = _format_of(request, history) if body.messages else "responses"
    transcript = Transcript(name, log.source, format, request, [])
    request[transcript.history_key] = history = [_as_input(message, format, log) for message in history]

    written = [by_model(message) for message in history]
    ends = [index for index in range(1, len(history)) if written[index] and not written[index - 1]]
    transcript.calls = [Call(length) for length in (ends if written[-1] else [*ends, len(history)])]
    return transcript


def by_model(message: Json) -> bool:
    """Whether the model wrote this message, or this item of a Responses history."""
    if "role" in message:
        return bool(message["role"] == "assistant")
    return str(message.get("type")).endswith(("_call", "reasoning"))


def _block_types(message: Json) -> list[Any]:
    content = message.get("content")
    blocks = content if isinstance(content, list) else []
    return [block.get("type") for block in blocks if isinstance(block, dict)]


def _is_responses_item(data: Any) -> bool:
    if not is_message(data):
        return False
    return "role" not in data or "phase" in data or any(t in _RESPONSES_BLOCKS for t in _block_types(data))


def _format_of(request: Json, history: list[Json]) -> Format:
    for message in history:
        types = _block_types(message)
        if any(kind in _ANTHROPIC_BLOCKS for kind in types):
            return "anthropic"
        if message.get("role") in _CHAT_ROLES or "tool_calls" in message:
            return "chat"
        if any(kind in _CHAT_BLOCKS for kind in types):
            return "chat"
    if "system" in request:
        return "anthropic"
    # What is left is plain text, which both accept unless a system message leads.
    is_claude = "claude" in str(request.get("model")) and history[0].get("role") != "system"
    return "anthropic" if is_claude else "chat"


def _as_input(message: Json, format: Format, log: Log) -> Json:
    """Agents often log Anthropic's whole response, whose other fields a request may not hold."""
    if format == "responses" or not {"role", "content", "stop_reason"} <= message.keys():
        return message
    log.pass_over("response fields around a message")
    return {"role": message["role"], "content": message["content"]}
