import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from compactd_service.engine.working_set import WorkingSet, deed
from compactd_service.tokens import estimate

from .recording import Recording, module


def busy_session():
    session = Recording()
    session.read("tax.py", module("tax"))
    for n in range(30):
        session.read(f"other{n}.py", module(f"other{n}"))
        if n % 10 == 0:
            session.edit("tax.py", f"total * TAX_RATE_{n // 10}", f"round(total * TAX_RATE_{n // 10})")
    return session


@pytest.mark.parametrize("budget", [0, 30, 200, 1_000, 5_000])
def test_the_text_fills_its_budget_and_stays_within_it(budget):
    assert budget * 0.85 - 60 <= estimate(busy_session().text(budget)) <= budget * 1.05


def test_what_the_agent_wrote_outranks_newer_files_that_it_only_read(session):
    written = session.edit("tax.py", "pass", "\n".join(module("tax")))
    reads = [session.read(f"other{n}.py", module(f"other{n}")) for n in range(10)]
    assert session.excerpts("tax.py", budget=1_000) == [("part", module("tax"))]
    assert session.excerpts("other0.py", budget=1_000) == []
    usefulness = session.working_set().usefulness
    assert usefulness(written.input_handle) > usefulness("out8") > usefulness(reads[0].output_handle) > 0


def test_the_lines_below_the_latest_edit_outrank_those_above_it(session):
    lines = module("tax", 40)
    session.read("tax.py", lines)
    session.edit("tax.py", lines[123], lines[123] + " or 1")
    text = session.text(700)
    assert "def tax_step_24(" in text
    assert "def tax_step_16(" not in text


def test_a_read_that_was_made_again_is_of_no_use(session):
    first, second = (session.read("tax.py", module("tax")) for _ in range(2))
    usefulness = session.working_set().usefulness
    assert usefulness(first.output_handle) == 0 < usefulness(second.output_handle)


def test_it_wants_no_more_than_there_is_to_carry(session):
    session.read("tax.py", module("tax"))
    assert estimate(session.text()) <= session.working_set().wanted(50_000) < 1_000
    assert session.working_set().wanted(100) == 100
    assert WorkingSet(session.events, recent_from=0).wanted(50_000) == 0


def test_names_that_left_are_indexed_under_their_source_with_its_handle():
    session = busy_session()
    shown, _, index = session.text(4_000).partition("Names no longer shown")
    place, _, names = index.split("\n")[1].partition(": ")
    path, handle = place.split()
    source = next(event for event in session.events if f"[{event.output_handle}]" == handle)
    assert source.input["file_path"] == path
    for name in names.split():
        assert name in source.output or name == path
        assert name not in shown


def test_a_support_agent_keeps_the_record_that_the_conversation_is_about(session):
    for n in range(40):
        record = {
            "order": f"ORD-{7000 + n}",
            "parcel": f"ZX{n}9921",
            "note": "Leave it at the side door. " * 4,
        }
        session.call({"order": record["order"]}, json.dumps(record), tool="get_order")
    session.say("Where is ORD-7003 now?", by_person=True)
    text = session.text(600)
    assert '=== result of get_order(ORD-7003) [out3]\n{"order": "ORD-7003", "parcel": "ZX39921"' in text
    assert '"ORD-7004"' not in text


def test_a_part_of_one_very_long_row_of_records_can_be_carried(session):
    session.call(
        {"query": "orders"}, json.dumps([{"order": f"ORD-{7000 + n}", "total": n} for n in range(900)])
    )
    session.say("Refund ORD-7555.", by_person=True)
    assert '{"order": "ORD-7555", "total": 555}' in session.text(1_000)


def test_code_that_the_agent_proposed_is_carried(session):
    session.say("I plan this:\n```python\n" + "\n".join(module("tax", 15)) + "\n```")
    assert "=== text of an earlier reply [said0]\nI plan this:" in session.text()


def test_the_text_is_the_same_in_every_process():
    program = "from tests.working_set.test_selection import busy_session; print(busy_session().text(2_000))"
    root = Path(__file__).parents[2]
    texts = {
        subprocess.check_output(
            [sys.executable, "-c", program], env={**os.environ, "PYTHONHASHSEED": seed}, cwd=root
        )
        for seed in ("1", "2")
    }
    assert len(texts) == 1


@pytest.mark.parametrize(
    "unit", ["a", " ", "\n", '"', "\\", ".", "<<A\n", "1\t", "echo a;", "a.py ", "\n@@", "語"]
)
def test_a_megabyte_of_one_thing_stays_within_the_budget(session, unit):
    text = unit * (1_000_000 // len(unit))
    session.call({"command": text}, text)
    session.call({"path": "a.py"}, text)
    session.edit("a.py", unit, unit * 2, replace_all=True)
    session.call({"path": "b.py", "content": text})
    session.call("*** Begin Patch\n*** Update File: a.py\n" + text, text)
    session.say("```" + text)
    assert estimate(session.text(2_000)) <= 2_100


VOCABULARY = "cat sed -n -i 1,2p a.py / . .. * '' ' | && ; > cd git checkout stash pop -- diff rm cp mv <<A A"
WORDS = st.sampled_from([*VOCABULARY.split(), "echo", "\n"])
TEXTS = st.lists(WORDS, max_size=7).map(" ".join) | st.text(max_size=5)
KEYS = st.sampled_from(
    ["command", "path", "old_string", "new_string", "content", "edits", "offset", "workdir"]
)
VALUES = st.recursive(
    TEXTS | st.none() | st.integers(-2, 9),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner),
    max_leaves=4,
)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.dictionaries(KEYS, TEXTS, max_size=3) | VALUES, TEXTS), max_size=6))
def test_calls_of_any_shape_are_survived(calls):
    session = Recording()
    for tool_input, output in calls:
        assert deed(session.call(tool_input, output)).wording
    assert estimate(session.text(500)) <= 525
