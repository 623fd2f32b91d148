"""OpenAI Responses. Each input item is a message; a reasoning item leaves only with its whole round."""

from collections.abc import Collection, Sequence

from compactd.errors import InvalidRequest
from compactd.marks import Message
from compactd_service.formats.base import (
    Edits,
    Format,
    content_of,
    decoded_arguments,
    encoded_arguments,
    optional_text,
    required,
    role_of,
)
from compactd_service.formats.openai_content import edit_content, edit_result, read_content, read_result
from compactd_service.formats.parts import Kind, Media, Part, Role

_ROLES = {"system": Role.SYSTEM, "developer": Role.SYSTEM, "user": Role.USER, "assistant": Role.ASSISTANT}
_CALLS = {"function_call": "arguments", "custom_tool_call": "input"}
_BUILT_IN_CALLS = {"shell_call": "action", "local_shell_call": "action", "apply_patch_call": "operation"}
_OUTPUTS = tuple(f"{call}_output" for call in (*_CALLS, *_BUILT_IN_CALLS))
_FROM_THE_CALLER = ("_output", "_response", "_trigger")
_ESSENTIAL = ("compaction", "mcp_list_tools", "tool_search_output")
_STREAMS = ("stdout", "stderr")
_FAILED = {"type": "exit", "exit_code": 1}


class Responses(Format):
    field = "input"
    results_first = False
    thinking_needs_sequel = True

    def read(self, message: Message) -> tuple[Role, list[Part]]:
        if not isinstance(message, dict):
            raise InvalidRequest(f" must be an object, not {message!r:.60}")
        kind = _kind(message)
        if kind == "message":
            return role_of(message, _ROLES), read_content(content_of(message, "content"), ".content")
        if kind in _CALLS:
            raw = required(message, _CALLS[kind], str)
            arguments = decoded_arguments(raw) if kind == "function_call" else raw
            call_id, name = required(message, "call_id", str), required(message, "name", str)
            return Role.ASSISTANT, [Part(Kind.CALL, "", call_id, name, arguments)]
        if kind in _BUILT_IN_CALLS:
            call_id, arguments = (
                required(message, "call_id", str),
                required(message, _BUILT_IN_CALLS[kind], dict),
            )
            return Role.ASSISTANT, [Part(Kind.CALL, "", call_id, kind.removesuffix("_call"), arguments)]
        if kind in _OUTPUTS:
            return Role.USER, [_result(kind, message)]
        if kind == "reasoning":
            return Role.ASSISTANT, [Part(Kind.THINKING)]
        return Role.USER if kind.endswith(_FROM_THE_CALLER) else Role.ASSISTANT, [_opaque(kind, message)]

    def edit(self, message: Message, edits: Edits) -> Message:
        kind = _kind(message)
        if kind == "message":
            text_type = "output_text" if message["role"] == "assistant" else "input_text"
            return {**message, "content": edit_content(message.get("content"), edits, text_type)}
        part = edits[0]
        assert part is not None
        if part.kind is Kind.CALL and kind in _BUILT_IN_CALLS:
            return {**message, _BUILT_IN_CALLS[kind]: part.input}
        if part.kind is Kind.CALL:
            return {**message, _CALLS[kind]: encoded_arguments(part.input)}
        if part.kind is Kind.RESULT and kind == "shell_call_output":
            runs = message.get("output") or [{"outcome": _FAILED}]
            telling = next((run for run in runs if _has_failed(run)), runs[-1])
            return {**message, "output": [{**telling, "stdout": part.text, "stderr": ""}]}
        if part.kind is Kind.RESULT:
            return {**message, "output": edit_result(message.get("output"), part, "input_text")}
        return self.note([part.text])

    def note(self, texts: Sequence[str]) -> Message:
        return {"role": "user", "content": [{"type": "input_text", "text": text} for text in texts]}

    def answers(self, caller: Message, call_ids: Collection[str], text: str) -> list[Message]:
        answer = {"type": f"{caller['type']}_output", "call_id": caller["call_id"], "output": text}
        particulars: dict[str, Message] = {
            "shell_call": {"output": [{"stdout": "", "stderr": text, "outcome": _FAILED}]},
            "local_shell_call": {"id": caller["call_id"]},
            "apply_patch_call": {"status": "failed"},
        }
        return [answer | particulars.get(caller["type"], {})]


def _kind(item: Message) -> str:
    if item.get("type") is None:
        return "item_reference" if "id" in item and "role" not in item else "message"
    return required(item, "type", str)


def _result(kind: str, item: Message) -> Part:
    is_named_by_id = kind == "local_shell_call_output" and "call_id" not in item
    call_id, output = required(item, "id" if is_named_by_id else "call_id", str), content_of(item, "output")
    if kind != "shell_call_output":
        result = read_result(call_id, output, ".output")
        result.failed = item.get("status") == "failed"
        return result
    runs = required(item, "output", list)
    streams = [required(run, name, str, f".output[{i}]") for i, run in enumerate(runs) for name in _STREAMS]
    return Part(Kind.RESULT, "\n".join(filter(None, streams)), call_id, failed=any(map(_has_failed, runs)))


def _has_failed(run: Message) -> bool:
    outcome = run.get("outcome")
    return isinstance(outcome, dict) and outcome.get("exit_code") != 0


def _opaque(kind: str, item: Message) -> Part:
    link = optional_text(item, "call_id") or optional_text(item, "approval_request_id")
    if kind == "mcp_approval_request":
        link = optional_text(item, "id")
    part = Part(Kind.OPAQUE, call_id=link, input=item, essential=kind in _ESSENTIAL)
    image = optional_text(item.get("output"), "image_url") or optional_text(item, "result")
    if image and kind in ("computer_call_output", "image_generation_call"):
        part.input, part.media = None, (Media("image", image),)
    return part
