"""Request bodies and bare lists of messages, in any of the three formats."""

from typing import Any

from msgspec import Struct

from compactd._requests import evident_format, likely_format, messages_field
from compactd.policy import FormatName
from compactd_ops.transcripts.parsing import Log, Value
from compactd_ops.transcripts.records import Call, Json, Transcript

_RESPONSES_BLOCKS = ("input_text", "output_text", "input_image", "input_file")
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
    history = body.messages if messages_field(request) == "messages" else body.input
    if not history:
        log.problem("the request holds no messages", value.line)
        return None
    if isinstance(history, str):
        history = [{"role": "user", "content": history}]
    format = evident_format(request, history) or likely_format(request, history[0])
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


def _is_responses_item(data: Any) -> bool:
    if not is_message(data):
        return False
    blocks = data["content"] if isinstance(data.get("content"), list) else []
    kinds = (block.get("type") for block in blocks if isinstance(block, dict))
    return "role" not in data or "phase" in data or any(kind in _RESPONSES_BLOCKS for kind in kinds)


def _as_input(message: Json, format: FormatName, log: Log) -> Json:
    """Agents often log Anthropic's whole response, whose other fields a request may not hold."""
    if format == "responses" or not {"role", "content", "stop_reason"} <= message.keys():
        return message
    log.pass_over("response fields around a message")
    return {"role": message["role"], "content": message["content"]}
