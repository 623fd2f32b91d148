"""Anthropic Messages. A part is a content block."""

from collections.abc import Collection, Sequence
from typing import Any

from compactd.marks import Message, blocks_of
from compactd_service.formats.base import Edits, Format, content_of, optional_text, required, role_of
from compactd_service.formats.parts import Kind, Media, Part, Role

_ROLES = {"user": Role.USER, "assistant": Role.ASSISTANT, "system": Role.SYSTEM}
_ESSENTIAL = ("compaction", "tool_search_tool_result", "mcp_tool_listing", "container_upload")
_ATTACHMENTS = ("image", "document", "search_result")


class Anthropic(Format):
    removable_thinking = takes_marks = unique_call_ids = opens_with_user = batches_results = True

    def read(self, message: Message) -> tuple[Role, list[Part]]:
        role = role_of(message, _ROLES)
        if message.get("content") is None:
            required(message, "content", list)
        blocks = blocks_of(content_of(message, "content"))
        return role, [_part(block, f".content[{i}]") for i, block in enumerate(blocks)]

    def mended(self, message: Message) -> Message | None:
        given = blocks_of(message["content"])
        blocks = _without_blanks(given)
        if message["role"] == "user" and len(blocks) > 1:
            blocks.sort(key=_results_first)
        if not blocks and "output_config" not in message:
            return None
        return message if blocks == given else {**message, "content": blocks}

    def edit(self, message: Message, edits: Edits) -> Message:
        blocks = []
        for position, block in enumerate(blocks_of(message["content"])):
            if position not in edits:
                blocks.append(block)
            elif (part := edits[position]) is not None:
                blocks.append(_edited(block, part))
        if message["role"] == "user":
            blocks.sort(key=_results_first)
        return {**message, "content": blocks}

    def note(self, texts: Sequence[str]) -> Message:
        return {"role": "user", "content": [_text(text) for text in texts]}

    def answers(self, caller: Message, call_ids: Collection[str], text: str) -> list[Message]:
        results = [
            {"type": "tool_result", "tool_use_id": block["id"], "content": text, "is_error": True}
            | {field: block[field] for field in ("toolset_name",) if block.get(field)}
            for block in blocks_of(caller["content"])
            if block["type"] == "tool_use" and block["id"] in call_ids
        ]
        return [{"role": "user", "content": results}]

    def joined(self, first: Message, second: Message) -> Message:
        return {**second, "content": [*blocks_of(first["content"]), *blocks_of(second["content"])]}


def _text(text: str) -> Message:
    return {"type": "text", "text": text}


def _results_first(block: Message) -> bool:
    return bool(block["type"] != "tool_result")


def _without_blanks(blocks: list[Message]) -> list[Message]:
    return [
        {**block, "content": _without_blanks(block["content"])}
        if block["type"] == "tool_result" and isinstance(block.get("content"), list)
        else block
        for block in blocks
        if block["type"] != "text" or (block["text"] and not block["text"].isspace())
    ]


def _part(block: Any, path: str) -> Part:
    kind = required(block, "type", str, path)
    if kind == "text":
        return Part(Kind.TEXT, required(block, "text", str, path), cites=bool(block.get("citations")))
    if kind == "tool_use":
        call_id, name = required(block, "id", str, path), required(block, "name", str, path)
        return Part(Kind.CALL, "", call_id, name, block.get("input"))
    if kind == "tool_result":
        return _result(block, path)
    if kind in ("thinking", "redacted_thinking"):
        return Part(Kind.THINKING, optional_text(block, "thinking"))
    if kind in _ATTACHMENTS:
        return _attachment(block)
    is_call = kind.endswith("_tool_use")
    return Part(
        Kind.OPAQUE,
        call_id=optional_text(block, "id" if is_call else "tool_use_id"),
        input=block,
        running=is_call,
        essential=kind in _ESSENTIAL,
        citable=kind in ("web_fetch_tool_result", "web_search_tool_result"),
    )


def _attachment(block: Message) -> Part:
    kind, source = block["type"], block.get("source")
    if kind == "search_result":
        heading = [optional_text(block, "title"), optional_text(block, "source")]
        return Part(Kind.MEDIA, "\n".join([*heading, *_texts(block.get("content"))]), citable=True)
    form = optional_text(source, "type")
    if isinstance(source, dict) and form in ("text", "content"):
        text = optional_text(source, "data") or "\n".join(_texts(source.get("content")))
        return Part(Kind.MEDIA, text, citable=True)
    return Part(Kind.MEDIA, media=(Media(kind, optional_text(source, "data")),), citable=kind == "document")


def _texts(content: Any) -> list[str]:
    blocks = blocks_of(content)
    return [optional_text(block, "text") for block in blocks] if isinstance(blocks, list) else []


def _result(block: Message, path: str) -> Part:
    result = Part(Kind.RESULT, "", required(block, "tool_use_id", str, path))
    result.failed, result.running = bool(block.get("is_error")), block.get("status") == "running"
    content = content_of(block, "content", path)
    if isinstance(content, str):
        result.text = content
        return result
    inner = [_part(item, f"{path}.content[{i}]") for i, item in enumerate(content)]
    result.text = "\n".join(part.text for part in inner if part.text)
    result.media = tuple(media for part in inner for media in part.media)
    result.input = [part.input for part in inner if part.kind is Kind.OPAQUE] or None
    result.citable = any(part.citable for part in inner)
    result.essential = any(item["type"] == "tool_reference" for item in content)
    return result


def _edited(block: Message, part: Part) -> Message:
    if part.kind is Kind.CALL:
        return {**block, "id": part.call_id, "input": part.input}
    if part.kind is Kind.RESULT:
        return {**block, "tool_use_id": part.call_id} | _new_content(block, part)
    if block["type"] != "text":
        return _text(part.text)
    return {k: v for k, v in block.items() if k != "citations" or part.cites} | {"text": part.text}


def _new_content(block: Message, part: Part) -> Message:
    old = _result(block, "")
    if (old.text, old.media) == (part.text, part.media):
        return {}
    inner = [(item, _part(item, "")) for item in blocks_of(block.get("content") or [])]
    kept = [item for item, was in inner if was.kind is Kind.OPAQUE or (was.media and part.media)]
    return {"content": [_text(part.text), *kept] if kept else part.text}
