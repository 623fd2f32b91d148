"""The content lists that OpenAI's two formats have in common."""

from typing import Any

from compactd.marks import Message
from compactd_service.formats.base import Edits, optional_text, required
from compactd_service.formats.parts import Kind, Media, Part

_TEXT = ("text", "input_text", "output_text")


def read_content(content: str | list[Any], path: str) -> list[Part]:
    if isinstance(content, str):
        return [Part(Kind.TEXT, content)]
    return [_part(block, f"{path}[{i}]") for i, block in enumerate(content)]


def _part(block: Any, path: str) -> Part:
    kind = required(block, "type", str, path)
    if kind in _TEXT:
        return Part(Kind.TEXT, required(block, "text", str, path))
    if kind in ("image_url", "input_image"):
        image = block.get("image_url")
        url = image if isinstance(image, str) else optional_text(image, "url")
        detail = optional_text(block, "detail") or optional_text(image, "detail") or "auto"
        return Part(Kind.MEDIA, media=(Media("image", url if url.startswith("data:") else "", detail),))
    if kind in ("file", "input_file"):
        return Part(
            Kind.MEDIA, media=(Media("document", optional_text(block.get("file", block), "file_data")),)
        )
    if kind == "input_audio":
        return Part(Kind.MEDIA, media=(Media("audio", optional_text(block.get(kind), "data")),))
    return Part(Kind.OPAQUE, input=block)


def edit_content(content: Any, edits: Edits, text_type: str) -> Any:
    if isinstance(content, str):
        return getattr(edits[0], "text", "") if 0 in edits else content
    blocks = []
    for position, block in enumerate(content or ()):
        if position not in edits:
            blocks.append(block)
        elif part := edits[position]:
            blocks.append((block if block["type"] in _TEXT else {"type": text_type}) | {"text": part.text})
    return blocks if content else content


def read_result(call_id: str, content: str | list[Any], path: str) -> Part:
    inner = read_content(content, path)
    return Part(
        Kind.RESULT,
        "\n".join(part.text for part in inner if part.text),
        call_id,
        input=[part.input for part in inner if part.kind is Kind.OPAQUE] or None,
        media=tuple(media for part in inner for media in part.media),
    )


def edit_result(content: Any, part: Part, text_type: str) -> str | list[Message]:
    inner = [(block, _part(block, "")) for block in content] if isinstance(content, list) else []
    kept = [block for block, was in inner if was.kind is Kind.OPAQUE or (was.media and part.media)]
    return [{"type": text_type, "text": part.text}, *kept] if kept else part.text
