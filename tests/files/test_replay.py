import json

import pytest

from compactd_ops.cli.exits import Exit
from compactd_ops.replay.billing import Bill
from compactd_ops.replay.quotes import quotes_by_call
from compactd_service.models import model_named
from tests.files.samples import (
    CHAT,
    MODEL,
    ClaudeCode,
    call,
    coding_session,
    result,
    save,
    source_file,
    text,
    transcript_of,
)


def totals(run, path, *flags):
    code, out, _ = run("replay", path, "--json", *flags)
    assert code == Exit.OK
    return json.loads(out)["total"]


def quoting_session():
    session = coding_session()
    for number in range(10):
        old = "\n".join(source_file(number).splitlines()[30:33])
        session.assistant(f"edit_{number}", call(f"edit_{number}", "Edit", old=old))
        session.user([result(f"edit_{number}")])
    return session


def test_a_low_ceiling_saves_tokens_and_misses_quotes_and_a_high_one_does_neither(run, tmp_path):
    path = save(tmp_path / "a.jsonl", quoting_session().records)

    recorded, low, high = totals(run, path, "--ceiling", 6_000, "--ceiling", 150_000)

    assert {**high, "policy": "as recorded"} == recorded
    assert (recorded["calls"], recorded["lines_quoted"], recorded["lines_missed"]) == (40, 30, 0)
    assert low["peak"] <= 6_000 and low["tokens"] < recorded["tokens"] / 2
    assert low["rewrites"] > recorded["rewrites"] == 0 and low["lines_missed"] > 0


def test_the_recording_includes_the_harnesss_own_compaction(run, tmp_path):
    session = coding_session(3)
    session.user("Summary.", isCompactSummary=True)
    session.assistant("last", call("last", "Edit", old=source_file(0).splitlines()[0]))

    recorded, default = totals(run, save(tmp_path / "a.jsonl", session.records))

    assert (recorded["rewrites"], recorded["lines_missed"]) == (1, 1)
    assert (default["rewrites"], default["lines_missed"]) == (0, 0)


def test_recorded_prompt_sizes_are_not_taken_for_the_views(run, tmp_path):
    session = ClaudeCode()
    for reply in ("m1", "m2", "m3"):
        session.user("Again.")
        session.assistant(reply, text("Done."), usage={"input_tokens": 90_000, "output_tokens": 4})

    assert totals(run, save(tmp_path / "a.jsonl", session.records), "--ceiling", 2_000)[1]["peak"] < 200


def test_a_quote_is_what_a_call_repeats_from_earlier_whatever_its_margin(tmp_path):
    patch = "-    total = add_up(prices, tax_rate)\n+    total = something_new(prices, 0.2)"
    history = [
        {"role": "user", "content": "Fix it."},
        {"type": "function_call", "name": "sh", "call_id": "a", "arguments": '{"cmd": "grep -n add_up"}'},
        {
            "type": "function_call_output",
            "call_id": "a",
            "output": "cart.py:12:    total = add_up(prices, tax_rate)",
        },
        {"type": "function_call", "name": "patch", "call_id": "b", "arguments": json.dumps({"diff": patch})},
    ]

    first, second = quotes_by_call(transcript_of(tmp_path, history))

    assert (first.lines, first.names) == ([], [])
    assert (second.lines, second.names) == (["total = add_up(prices, tax_rate)"], ["add_up", "tax_rate"])


@pytest.mark.parametrize(
    ("long_cache", "pause", "extends", "input_weight"),
    [
        (False, 60, True, 1.25 * 12_000 + 0.1 * 10_000),
        (False, 60, False, 1.25 * 22_000),
        (False, 600, True, 1.25 * 22_000),
        (True, 600, True, 2 * 12_000 + 0.1 * 10_000),
    ],
)
def test_the_cache_serves_only_an_extension_that_comes_in_time(long_cache, pause, extends, input_weight):
    model, bill = model_named(MODEL), Bill(long_cache)

    bill.charge(model, size=10_000, output=0, now=0, extends=True)
    bill.charge(model, size=12_000, output=100, now=pause, extends=extends)

    assert bill.usd == pytest.approx((input_weight * model.input_price + 100 * model.output_price) / 1e6)


def test_an_unknown_model_has_no_cost_until_one_is_named(run, tmp_path):
    path = save(tmp_path / "a.jsonl", CHAT)

    assert totals(run, path)[0]["usd"] is None and "no known price" in run("replay", path)[1]
    assert totals(run, path, "--model", "gpt-4o")[0]["usd"] > 0


def test_the_table_compares_policies_for_each_session_and_in_total(run, tmp_path):
    for name in ("a", "b\x1b[31m"):
        save(tmp_path / f"{name}.jsonl", coding_session(2).records)

    code, out, _ = run(
        "replay", tmp_path, "--ceiling", 9_000, "--policy", "{}", "--policy", '{"target": 2000}'
    )

    assert code == Exit.OK and "All 2 sessions" in out and "\x1b" not in out
    assert out.count("as recorded") == out.count("ceiling 9,000, target 2,000") == 3


def test_the_page_charts_each_session_and_keeps_text_as_text(run, tmp_path):
    save(tmp_path / "in/<b>one.json", [{"model": "<script>", "messages": CHAT}])
    save(tmp_path / "in/two.jsonl", coding_session(2).records)
    save(tmp_path / "in/<u>broken.json", "oops")

    code, _, _ = run(
        "replay", tmp_path / "in", "--html", tmp_path / "r.html", "--policy", '{"protected_tools": ["<em>"]}'
    )

    page = (tmp_path / "r.html").read_text()
    assert code == Exit.FAILED and page.count("<svg") == 2
    for tag in ("b", "script", "u", "em"):
        assert f"&lt;{tag}&gt;" in page and f"<{tag}>" not in page


def test_a_recording_too_long_for_its_model_is_flagged(run, tmp_path):
    path = save(tmp_path / "a.jsonl", coding_session(12).records)

    assert "overstated" in run("replay", path, "--model", "gpt-4")[1]
    assert "overstated" not in run("replay", path)[1]
