"""OpenAI Chat Completions. A message's parts are its content, then its calls, then its reasoning."""

from collections.abc import Collection, Sequence
from typing import Any

from compactd.marks import Message, blocks_of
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
from compactd_service.formats.parts import Kind, Part, Role

_ROLES = {
    "system": Role.SYSTEM,
    "developer": Role.SYSTEM,
    "user": Role.USER,
    "assistant": Role.ASSISTANT,
    "tool": Role.USER,
    "function": Role.USER,
}
_BESIDE_CONTENT = ("tool_calls", "function_call", "refusal", "audio")


class Chat(Format):
    alternates = True  # the chat templates of many compatible servers insist
    splits_replies = False

    def read(self, message: Message) -> tuple[Role, list[Part]]:
        role, content = role_of(message, _ROLES), content_of(message, "content")
        if message["role"] == "tool":
            return role, [read_result(required(message, "tool_call_id", str), content, ".content")]
        if message["role"] == "function":
            return role, [read_result(required(message, "name", str), content, ".content")]
        parts = read_content(content, ".content")
        if message.get("tool_calls"):
            calls = required(message, "tool_calls", list)
            parts += [_call(call, f".tool_calls[{i}]") for i, call in enumerate(calls)]
        if legacy := message.get("function_call"):  # it has no id, and is answered by name
            name = required(legacy, "name", str, ".function_call")
            parts.append(
                Part(Kind.CALL, "", name, name, decoded_arguments(optional_text(legacy, "arguments")))
            )
        if reasoning := optional_text(message, "reasoning_content"):
            parts.append(Part(Kind.THINKING, reasoning))
        return role, parts

    def mended(self, message: Message) -> Message | None:
        if message.get("content") and message.get("tool_calls") != []:
            return message
        mended = {name: value for name, value in message.items() if (name, value) != ("tool_calls", [])}
        says_more = message["role"] == "function" or any(map(message.get, _BESIDE_CONTENT))
        if message.get("content") == [] or (message.get("content") is None and not says_more):
            mended["content"] = None if says_more else ""
        return message if mended == message else mended

    def edit(self, message: Message, edits: Edits) -> Message:
        content = message.get("content")
        if message["role"] in ("tool", "function"):
            part = edits[0]
            assert part is not None
            if part.kind is Kind.TEXT:
                return self.note([part.text])
            answered = {"tool_call_id": part.call_id} if message["role"] == "tool" else {}
            return {**message, **answered, "content": edit_result(content, part, "text")}
        edited = {**message, "content": edit_content(content, edits, "text")} if content else dict(message)
        if message.get("tool_calls"):
            first = len(blocks_of(content_of(message, "content")))
            edited["tool_calls"] = [
                _edited_call(call, edits.get(position))
                for position, call in enumerate(message["tool_calls"], first)
            ]
        return edited

    def note(self, texts: Sequence[str]) -> Message:
        return {"role": "user", "content": "\n\n".join(texts)}

    def answers(self, caller: Message, call_ids: Collection[str], text: str) -> list[Message]:
        made = [call["id"] for call in caller.get("tool_calls") or ()]
        answers = [{"role": "tool", "tool_call_id": id, "content": text} for id in made if id in call_ids]
        if (name := optional_text(caller.get("function_call"), "name")) in call_ids:
            answers.append({"role": "function", "name": name, "content": text})
        return answers

    def joined(self, first: Message, second: Message) -> Message:
        contents = [first.get("content") or "", second.get("content") or ""]
        if all(isinstance(content, str) for content in contents):
            return {**first, "content": "\n\n".join(contents)}
        return {
            **first,
            "content": [block for content in contents if content for block in blocks_of(content)],
        }


def _call(call: Any, path: str) -> Part:
    call_id = required(call, "id", str, path)
    if "custom" in call:
        name = required(call["custom"], "name", str, f"{path}.custom")
        return Part(Kind.CALL, "", call_id, name, optional_text(call["custom"], "input"))
    function = required(call, "function", dict, path)
    name = required(function, "name", str, f"{path}.function")
    return Part(Kind.CALL, "", call_id, name, decoded_arguments(optional_text(function, "arguments")))


def _edited_call(call: Message, part: Part | None) -> Message:
    if part is None:
        return call
    holder, field = ("custom", "input") if "custom" in call else ("function", "arguments")
    return {**call, "id": part.call_id, holder: {**call[holder], field: encoded_arguments(part.input)}}
