"""What images, documents and audio cost, in the model's own tokens."""

import re
import zlib
from binascii import a2b_base64
from contextlib import suppress
from io import BytesIO
from math import ceil, sqrt

from compactd_service.formats.parts import Media
from compactd_service.models import Model

# Characters of base64 to try in turn: a JPEG's size can lie behind thumbnails and colour profiles.
_HEADER_LENGTHS = (2_048, 131_072, 2_000_000)
_UNKNOWN_SIZE = (2_048, 2_048)
_UNKNOWN_PAGES = 10
_UNKNOWN_AUDIO = 3_000  # five minutes
_BYTES_A_PAGE = 50_000
_MAX_PAGES = 600
_MAX_INFLATED = 32_000_000

_PAGE = re.compile(rb"/Type\s{0,4}/Page\b")
_OBJECT_STREAM = re.compile(rb"/ObjStm\b.{0,300}?stream\r?\n", re.DOTALL)


def media_tokens(media: Media, model: Model) -> int:
    """Never raises: what cannot be read gets a figure on the high side."""
    if media.kind == "image":
        width, height = _dimensions(media.data)
        if model.family == "gpt":
            return _gpt_image(width, height, media.detail, model)
        return _claude_image(width, height, model)
    if media.kind == "audio":
        # Ten tokens a second, at the bit rate of compressed speech.
        return ceil(len(media.data) / 1_000) or _UNKNOWN_AUDIO
    # A page is billed as its text plus a picture of it.
    return _pages(media.data) * (3_000 if model.family == "claude" else 1_500)


def _decode(data: str, length: int) -> bytes:
    start = data.find(",", 0, 256) + 1  # past a data URL's header
    characters = "".join(data[start : start + length].split())
    try:
        return a2b_base64(characters[: len(characters) // 4 * 4])
    except ValueError:
        return b""


def _dimensions(data: str) -> tuple[int, int]:
    import imagesize  # type: ignore[import-untyped]  # slow to import, and most sessions hold no image

    for length in _HEADER_LENGTHS:
        width, height = imagesize.get(BytesIO(_decode(data, length)), exif_rotation=False)
        if 0 < width < 2**32 and 0 < height < 2**32:
            return ceil(width), ceil(height)
    return _UNKNOWN_SIZE


def _patches(width: int, height: int, patch: int, *, max_edge: int, max_patches: int) -> int:
    scale = min(1, max_edge / max(width, height), sqrt(max_patches * patch**2 / (width * height)))
    return min(max_patches, ceil(width * scale / patch) * ceil(height * scale / patch))


def _claude_image(width: int, height: int, model: Model) -> int:
    if model.known and model.version < (4, 7):
        return _patches(width, height, 28, max_edge=1_568, max_patches=1_568)
    return _patches(width, height, 28, max_edge=2_576, max_patches=4_784)


def _gpt_image(width: int, height: int, detail: str, model: Model) -> int:
    if model.version >= (5, 2):
        if detail == "low":
            patches = _patches(width, height, 32, max_edge=512, max_patches=256)
        elif detail == "original" or (detail == "auto" and model.version >= (5, 6)):
            patches = _patches(width, height, 32, max_edge=max(width, height), max_patches=30_000)
        else:
            patches = _patches(width, height, 32, max_edge=2_048, max_patches=2_500)
        return ceil(patches * 6 / 5)
    base, per_tile = (70, 140) if model.version >= (5, 0) else (85, 170)
    if detail == "low":
        return base
    scale = min(1, 2_048 / max(width, height), 768 / min(width, height))
    return base + per_tile * ceil(width * scale / 512) * ceil(height * scale / 512)


def _pages(data: str) -> int:
    if not data:
        return _UNKNOWN_PAGES
    pdf = _decode(data, len(data))
    pages = len(_PAGE.findall(pdf)) or _compressed_pages(pdf)
    return min(_MAX_PAGES, pages or ceil(len(data) * 3 / 4 / _BYTES_A_PAGE))


def _compressed_pages(pdf: bytes) -> int:
    """Since PDF 1.5, page objects may sit inside deflated object streams."""
    pages, allowance = 0, _MAX_INFLATED
    for stream in _OBJECT_STREAM.finditer(pdf):
        deflated = memoryview(pdf)[stream.end() : stream.end() + 100_000]
        allowance -= 20_000  # so that a file of nothing but broken streams ends too
        if allowance <= 0:
            break
        with suppress(zlib.error):
            objects = zlib.decompressobj().decompress(deflated, allowance)
            allowance -= len(objects)
            pages += len(_PAGE.findall(objects))
    return pages
