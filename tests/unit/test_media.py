import base64
import random
import struct
import zlib

import pytest

from compactd_service.engine.media import media_tokens
from compactd_service.formats.parts import Media
from compactd_service.models import model_named


def png(width, height):
    return b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", width, height) + b"\x08\x02" + bytes(60)


def gif(width, height):
    return b"GIF89a" + struct.pack("<HH", width, height) + bytes(60)


def jpeg(width, height):
    profiles = (b"\xff\xe2" + struct.pack(">H", 60_002) + bytes(60_000)) * 3
    return b"\xff\xd8" + profiles + b"\xff\xc0" + struct.pack(">HBHHB", 17, 8, height, width, 3) + bytes(60)


def webp(width, height):
    size = (width - 1).to_bytes(3, "little") + (height - 1).to_bytes(3, "little")
    return b"RIFF\x52\0\0\0WEBPVP8X\n\0\0\0" + bytes(4) + size + bytes(60)


def cost(content, model="claude-opus-5", kind="image", detail="auto"):
    return media_tokens(Media(kind, base64.b64encode(content).decode(), detail), model_named(model))


@pytest.mark.parametrize("image", [png, gif, jpeg, webp])
def test_an_image_costs_its_patches_however_its_base64_is_written(image):
    content = image(280, 140)
    bare = base64.b64encode(content).decode()
    for data in (bare, f"data:image/x;base64,{bare}", base64.encodebytes(content).decode()):
        assert media_tokens(Media("image", data), model_named("claude-opus-5")) == 50


@pytest.mark.parametrize(
    ("model", "detail", "size", "tokens"),
    [
        ("claude-opus-5", "auto", (8000, 8000), 4_784),
        ("claude-haiku-4-5", "auto", (8000, 8000), 1_568),
        ("claude-haiku-4-5", "auto", (3136, 56), 56),
        ("gpt-4o", "auto", (1024, 1024), 765),
        ("gpt-4o", "high", (2048, 4096), 1_105),
        ("gpt-4o", "low", (1024, 1024), 85),
        ("gpt-5", "auto", (1024, 1024), 630),
        ("gpt-5.6-sol", "high", (3200, 3200), 3_000),
        ("gpt-5.6-sol", "auto", (3200, 3200), 12_000),
    ],
)
def test_each_model_scales_a_large_image_its_own_way(model, detail, size, tokens):
    assert cost(png(*size), model, detail=detail) == tokens


@pytest.mark.parametrize(
    "data", ["", "not base64 é", "A" * 1_000_001, base64.b64encode(png(0, 0)).decode()], ids=len
)
def test_an_unreadable_image_costs_as_much_as_a_large_one(data):
    assert media_tokens(Media("image", data), model_named("claude-opus-5")) == 4_784


def test_a_pdf_costs_its_pages_also_when_they_are_compressed():
    pages = b"<< /Type /Pages >>" + b"<< /Type /Page >><</Type/Page/Parent 1 0 R>>" * 2
    compressed = b"<< /Type /ObjStm /Filter /FlateDecode >>\nstream\n" + zlib.compress(pages) + b"\nendstream"
    for body in (pages, compressed):
        assert cost(b"%PDF-1.7\n" + body + b"\n%%EOF\n", kind="document") == 12_000


def test_corrupt_media_always_has_a_cost():
    rng = random.Random(0)
    for _ in range(300):
        content = bytearray(rng.choice([png, gif, webp])(640, 480))
        for _ in range(4):
            content[rng.randrange(30)] = rng.randrange(256)
        model, kind = rng.choice(["gpt-4o", "gpt-6-sol", "x"]), rng.choice(["image", "document", "audio"])
        assert 0 < cost(content[: rng.randrange(80)], model, kind) <= 36_000
