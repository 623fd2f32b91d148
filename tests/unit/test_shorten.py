import copy
import json
import random
import re

import pytest

from compactd_service.engine.shorten import shorten, shorten_input

WHERE = "recall 3fa2b1c4d5e6"
LINES = [f"line {number} of the output" for number in range(1_000)]


def snipped(text, unit):
    return sum(int(amount) for amount in re.findall(rf"\[snipped (\d+) {unit}", text))


def test_text_that_fits_is_returned_itself():
    text = "x" * 100
    assert shorten(text, 100, WHERE) is text


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_whole_lines_stay_at_both_ends_and_the_marker_counts_the_rest(newline):
    short = shorten(newline.join(LINES), 500, WHERE)
    kept = short.splitlines()
    gap = kept.index(f"[snipped {1_001 - len(kept)} lines; {WHERE}]")
    assert kept[:gap] == LINES[:gap] and kept[gap + 1 :] == LINES[gap + 1 - len(kept) :]
    assert 400 < len(short) <= 500


@pytest.mark.parametrize("character", ["x", "[", " ", "語", '"', "\ud800"], ids=ascii)
def test_one_huge_line_is_cut_by_characters(character):
    head, marker, tail = shorten(character * 1_000_000, 300, WHERE).split("\n")
    assert len(head) + snipped(marker, "characters") + len(tail) == 1_000_000
    assert 290 < len(head + marker + tail) <= 298


def test_a_log_keeps_each_distinct_error_and_its_end():
    lines = [*LINES, "3 failed, 997 passed"]
    lines[200:220] = [f"ERROR retry {number} timed out" for number in range(20)]
    lines[600] = "KeyError: 'tenant'"
    short = shorten("\n".join(lines), 1_000, WHERE)
    assert short.count("timed out") == 1 and "\nKeyError: 'tenant'\n" in short
    assert short.endswith("3 failed, 997 passed") and len(short) <= 1_000


def test_a_numbered_source_file_is_no_log():
    lines = [f"{number:6}\t    log(ERROR, {'x' * (number % 9)})" for number in range(500)]
    assert shorten("\n".join(lines), 1_000, WHERE).count("[snipped") == 1


def test_every_line_is_kept_in_order_or_counted():
    rng = random.Random(1)
    for _ in range(300):
        words = ["ERROR", "ok", "", "fatal: x", "fine", "passed"]
        lines = [
            f"{n} " + " ".join(rng.choices(words, k=rng.randrange(4))) for n in range(rng.randint(200, 400))
        ]
        keep = rng.randint(200, 1_200)
        short = shorten("\n".join(lines), keep, WHERE)
        position = 0
        for line in short.split("\n"):
            assert snipped(line, "lines") or line == lines[position]
            position += snipped(line, "lines") or 1
        assert position == len(lines) and len(short) <= keep and WHERE in short


@pytest.mark.parametrize("start", ["", "\ufeff\r\n"])
def test_json_keeps_its_first_and_last_items_and_their_count(start):
    rows = [{"id": number, "name": f"row {number}"} for number in range(500)]
    short = json.loads(shorten(start + json.dumps({"rows": rows, "next": "p2"}, indent=2), 600, WHERE))
    assert short["next"] == "p2" and (short["rows"][0], short["rows"][-1]) == (rows[0], rows[-1])
    assert f"[snipped {501 - len(short['rows'])} of 500 items; {WHERE}]" in short["rows"]


def test_json_numbers_are_copied_as_written():
    numbers = "[1.10,1E400,-0,123456789012345678901234567890.000]"
    assert numbers in shorten(f'{{"n": {numbers}, "text": "{"x" * 900}"}}', 300, WHERE)


def test_json_with_repeated_keys_loses_nothing_silently():
    assert WHERE in shorten("{" + '"a":1,' * 99 + '"a":2}', 200, WHERE)


def random_json(rng, depth):
    kind = rng.randrange(5 if depth else 3)
    if kind < 3:
        return [rng.random(), None, rng.choice(['a"\\', "語\n", "\x01", "word "]) * rng.randrange(300)][kind]
    values = [random_json(rng, depth - 1) for _ in range(rng.randrange(8))]
    return values if kind == 3 else {f"key {n}": value for n, value in enumerate(values)}


def test_json_stays_valid_and_within_its_size():
    rng = random.Random(2)
    for _ in range(300):
        text = json.dumps([random_json(rng, 3), "x" * 200], indent=rng.choice([None, 1]))
        keep = rng.randint(100, 3_000)
        short = shorten(text, keep, WHERE)
        assert isinstance(json.loads(short), list) and len(short) <= keep
        assert short is text or WHERE in short


@pytest.mark.parametrize("depth", [50, 100_000])
def test_deep_json_is_cut(depth):
    short = shorten("[" * depth + f'"{"x" * 900}"' + "]" * depth, 900, WHERE)
    assert len(short) <= 900 and WHERE in short


def test_an_input_keeps_its_shape_and_the_original_is_untouched():
    value = {
        "path": "a.py",
        "edits": [{"new": "def f():\n" + "    pass\n" * 99, "all": True}],
        "ids": [7] * 900,
    }
    before = copy.deepcopy(value)
    short = shorten_input(value, 100, "[cut]")
    assert short["path"] == "a.py" and short["edits"] == [{"new": "def f(): [cut]", "all": True}]
    assert len(short["ids"]) < 40 and short["ids"][-2:] == [7, "[cut]"]
    assert value == before


def test_an_input_with_nothing_to_cut_is_returned_itself():
    value = {"ids": list(range(20)), "note": "short"}
    for _ in range(5_000):
        value = [value]
    assert shorten_input(value, 100, "[cut]") is value
