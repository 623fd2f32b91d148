"""Each level does its own job, and the next one does not run when that was enough."""

import json
import re

import pytest

from compactd import Client, Policy
from compactd.errors import ContextOverflow
from compactd_ops.roles import in_background
from compactd_service import tokens
from compactd_service.server.replica import Replica
from tests.conversations import Conversation, extends, lines, picture, text_in

SUMMARY = "Topic: the checks\nDone: ran them, and all passed"


@pytest.fixture
def open_session():
    with Client() as client:
        yield lambda **policy: client.session("levels", Policy(**policy))


def levels_of(report):
    """Dropping the thinking that a rewrite unbinds is a consequence, not a choice."""
    return [level for level in report.levels if level != "thinking"]


def reasons_of(report):
    return {removal.why for removal in report.removed}


def until_rewritten(talk, session, step, before_each=lambda: None):
    for _ in range(100):
        step()
        before_each()
        if (prepared := talk.call(session)).report.rewritten:
            return prepared
    raise AssertionError("no rewrite came")


def chatter(talk):
    """A round that holds nothing for snip or microcompact to take."""
    serial = len(talk.messages)
    talk.use("shell", {"command": f"make part{serial}"}, "ok", text=lines(f"remark{serial}", 15))


# Level 0, and the reply budget


def test_an_oversized_result_is_cut_before_its_first_send_without_a_rewrite(open_session, talk):
    session, log = open_session(), lines("log", 3_000)
    before = talk.work(2, session).call(session)
    prepared = talk.use("shell", {"command": "make"}, log).call(session)
    text, (removal,) = text_in(prepared.request), prepared.report.removed
    assert extends(prepared.request, before.request) and not prepared.report.rewritten
    assert list(prepared.report.levels) == ["truncate"] and session.recall(removal.handle) == log
    assert log[:9_000] in text and log[-9_000:] in text and len(text) < 25_000
    assert re.search(rf"\[snipped \d+ lines; recall {removal.handle}\]", text)


def test_a_truncated_json_result_is_still_json(open_session):
    rows = [{"id": n, "name": f"row {n}"} for n in range(5_000)]
    talk = Conversation("chat").say("List them.").use("query", {}, json.dumps(rows))
    shown = json.loads(talk.call(open_session()).request["messages"][-1]["content"])
    assert (shown[0], shown[-1]) == (rows[0], rows[-1]) and len(shown) < 1_000


@pytest.mark.parametrize(("used", "allowed"), [(20, 8_000), (35, 6_000), (55, 4_000), (75, 2_000)])
def test_the_reply_budget_falls_as_the_window_fills_but_only_applies_if_asked(open_session, used, allowed):
    talk = Conversation(max_tokens=8_000).say("Begin.")
    for applied in (False, True):
        session = open_session(window=100_000, reply_budget=applied)
        session.prepare(talk.request()).observe({"usage": {"input_tokens": used * 1_000}})
        prepared = session.prepare(talk.request())
        assert prepared.report.max_tokens == allowed
        assert prepared.request["max_tokens"] == (allowed if applied else 8_000)


# Level 1


def test_snipping_duplicates_is_enough_when_they_are_the_bulk(open_session, talk):
    session, status = open_session(ceiling=12_000), lines("status", 70)
    prepared = until_rewritten(talk, session, lambda: talk.use("shell", {"command": "status"}, status))
    assert levels_of(prepared.report) == ["snip"] and "duplicate" in reasons_of(prepared.report)
    assert status in text_in(prepared.request) and prepared.report.size <= prepared.report.target


def test_snip_takes_superseded_lists_repeated_reminders_and_spent_thinking(open_session):
    talk, session = Conversation().say("Begin."), open_session(ceiling=12_000)
    reminder = f"<system-reminder>{lines('reminder', 20)}</system-reminder>"

    def update_the_list():
        todos = [{"content": lines(f"task{len(talk.messages)}", 20), "status": "pending"}]
        talk.use("plan", {"todos": todos}, "Saved.")
        talk.messages[-1]["content"].append({"type": "text", "text": reminder})

    report = until_rewritten(talk, session, update_the_list).report
    assert levels_of(report) == ["snip"] and {"superseded", "repeated", "spent thinking"} <= reasons_of(
        report
    )


def test_snip_cuts_long_old_results_to_their_ends_if_that_is_enough(open_session, talk):
    session = open_session(ceiling=60_000)
    report = until_rewritten(talk, session, lambda: talk.step(700).work(1, size=2)).report
    assert levels_of(report) == ["snip"] and "long and old" in reasons_of(report)


# Level 2


def test_microcompact_clears_old_results_and_keeps_every_round(open_session, talk):
    session = open_session(ceiling=60_000)
    for n in range(20):  # output that nothing refers to, so the working set has no use for it
        talk.use("poll", {"n": n}, f"{n}: " + ". - " * 2_000, text=f"Running check {n}.")
    prepared = talk.call(session)
    text = text_in(prepared.request)
    assert levels_of(prepared.report)[-1] == "microcompact" and "compactd:summary" not in text
    assert all(remark in text for remark in re.findall(r"Running check \d+", text_in(talk.request())))
    cleared = next(removal for removal in prepared.report.removed if removal.level == "microcompact")
    assert f"[cleared; recall {cleared.handle}]" in text and session.recall(cleared.handle) not in text


@pytest.mark.parametrize(("minutes", "is_idle"), [(59, False), (61, True)])
def test_results_idle_for_an_hour_are_cleared_first(open_session, talk, minutes, is_idle):
    session, talk.now = open_session(ceiling=20_000, cold_rewrites=False), 0
    talk.work(2, session, size=120).call(session)
    talk.now += minutes * 60
    report = until_rewritten(talk, session, lambda: talk.step(120)).report
    whys = [removal.why for removal in report.removed if removal.level == "microcompact"]
    assert whys[:3] == ["idle for an hour" if is_idle else "least useful"] * 2 + ["least useful"]


def test_clearing_can_be_left_to_the_provider(open_session):
    talk = Conversation().say("Begin.").work(3)
    session = open_session(ceiling=20_000, clearing="provider", protected_tools=["skill"])
    request = talk.call(session).request
    (edit,) = request["extra_body"]["context_management"]["edits"]
    assert edit["trigger"]["value"] < 20_000 and edit["exclude_tools"] == ["skill"]
    assert request["messages"] == talk.messages and "context-management" in str(request["extra_headers"])
    assert "microcompact" not in until_rewritten(talk, session, lambda: talk.step(120)).report.levels


def test_clearing_stays_with_compactd_where_the_provider_has_none(open_session):
    talk, session = Conversation("chat").say("Begin."), open_session(ceiling=20_000, clearing="provider")
    prepared = until_rewritten(talk, session, lambda: talk.step(120))
    assert "microcompact" in prepared.report.levels and "extra_body" not in prepared.request


def test_too_many_images_shed_the_oldest_and_nothing_else(open_session):
    talk = Conversation(model="claude-haiku-4-5").say("Watch the screen.")
    for n in range(101):
        talk.use("screenshot", {}, f"frame {n}", image=picture(20, 20 + n))
    prepared = talk.call(open_session())
    text = text_in(prepared.request)
    assert prepared.report.reason == "bytes" and "collapse" not in prepared.report.levels
    assert picture(20, 120) in text and picture(20, 20) not in text


def test_a_cold_cache_is_a_chance_to_rewrite_for_free(open_session):
    talk, session = Conversation().say("Begin."), open_session(ceiling=20_000)
    talk.now = 0
    talk.work(6, session, size=120).call(session)
    talk.now += 200
    assert not talk.call(session).report.rewritten
    talk.now += 400
    report = talk.call(session).report
    assert (report.reason, report.cache_forfeited) == ("cold", 0) and report.size < report.size_before


# Level 3


def test_collapse_swaps_in_staged_summaries(talk):
    with Client(summarizer=lambda prompt: SUMMARY) as client:
        session = client.session("levels", Policy(ceiling=12_000))
        prepared = until_rewritten(talk, session, lambda: chatter(talk), session.wait)
    assert levels_of(prepared.report)[-1] == "collapse" and "summarized" in reasons_of(prepared.report)
    assert "digested, with no summary staged" not in reasons_of(prepared.report)
    assert SUMMARY in text_in(prepared.request) and prepared.report.size <= prepared.report.target


def test_with_no_worker_the_foreground_makes_digests(redis_url, talk):
    with in_background(Replica(redis_url)), Client(redis_url) as client:
        session = client.session("levels", Policy(ceiling=12_000))
        prepared = until_rewritten(talk, session, lambda: chatter(talk))
    assert "digested, with no summary staged" in reasons_of(prepared.report) and not prepared.report.degraded
    assert "make part" in text_in(prepared.request).partition("</compactd:summary>")[0]


def test_a_small_ceiling_gives_few_digests_and_each_says_something(open_session, talk):
    session = open_session(ceiling=12_000)
    for n in range(120):
        talk.call(session)
        talk.use("read", {"path": f"src/part_{n}.py"}, lines(f"part{n}", 25))
    summaries = re.findall(
        r"<compactd:summary.*?</compactd:summary>", text_in(talk.call(session).request), re.S
    )
    assert 1 <= len(summaries) <= 8 and all("src/part_" in summary for summary in summaries)


# The last resort


@pytest.mark.parametrize("rounds", [0, 10])
def test_harness_output_in_the_newest_message_gives_way_and_typed_text_does_not(open_session, talk, rounds):
    session, typed = open_session(ceiling=6_000), f"<bash-input>find .</bash-input>\n{lines('question', 50)}"
    if rounds:
        talk.work(rounds).reply("Done.")
    talk.say(f"{typed}\n<bash-stdout>{lines('found', 3_000)}</bash-stdout>")
    for _ in range(12):
        text = text_in(talk.call(session).request)
        assert typed in text and "found line 0:" in text and "found line 2999:" in text
        talk.step()


def test_what_cannot_fit_is_named(open_session, talk):
    session = open_session(ceiling=3_000)
    talk.work(2).call(session)
    session.pin(talk.step(400).messages[-1])
    with pytest.raises(ContextOverflow, match="pins"):
        talk.call(session)
    session.unpin(talk.messages[-1])
    talk.call(session)


def test_compacting_a_small_view_keeps_all_that_was_typed(open_session, talk):
    session, typed = open_session(), [lines(f"wish{n}", 20) for n in range(10)]
    for text in typed:
        talk.step(10).reply("Done.")
        talk.say(text)
    talk.call(session)
    assert session.compact().rewritten
    assert all(text in text_in(talk.call(session).request) for text in typed)


def test_typed_text_that_fills_the_target_is_summarized_and_reported(open_session, talk):
    session = open_session(ceiling=12_000)
    for n in range(30):
        talk.reply("Noted.")
        talk.say(f"第{n}条" + "请把解析器写得更短一些" * 150)
    prepared = talk.call(session)
    assert "the oldest typed text" in {removal.what for removal in prepared.report.removed}
    assert prepared.report.size <= 0.75 * prepared.report.ceiling


def test_without_the_vocabulary_estimates_keep_requests_under_the_ceiling(open_session, talk, monkeypatch):
    monkeypatch.setattr(tokens._vocabulary, "encode", None)
    monkeypatch.setattr(tokens._vocabulary, "load", lambda wait: False)
    session = open_session(ceiling=6_000)
    sizes = [talk.tokens(talk.step().call(session).request) for _ in range(30)]
    assert 4_500 < max(sizes) <= 6_000


def test_many_messages_before_the_first_reply_are_summarized_like_any_typed_text(open_session, talk):
    for n in range(300):
        talk.say(f"Visitor {n} says: {lines(f'chat{n}', 2)}")
    text = text_in(talk.call(open_session(ceiling=6_000)).request)
    assert "never commit" in text and "no longer fit" in text and talk.messages[-2]["content"] in text


def test_words_between_injected_blocks_outlive_their_shortening_and_later_rewrites(open_session, talk):
    session, tags = open_session(ceiling=6_000), ("system-reminder", "ide_selection", "system-reminder")
    first, second, last = (f"<{tag}>{lines(f'{tag}{n}', 600)}</{tag}>" for n, tag in enumerate(tags))
    talk.step().reply("Done.")
    talk.say(f"{first}{second}\nKeep the tabs.\n{last}").call(session)
    talk.reply("I will.")
    talk.say("Go on.")
    for _ in range(15):
        assert "Keep the tabs." in text_in(talk.step().call(session).request)


def test_the_output_of_a_built_in_shell_is_truncated_and_its_calls_are_answered(open_session):
    talk, outcome = Conversation("responses").say("Begin."), {"type": "exit", "exit_code": 2}
    run = {"stdout": lines("log", 3_000), "stderr": "1 failed", "outcome": outcome}
    talk.messages += [
        {"type": "local_shell_call", "call_id": "a", "action": {"type": "exec", "command": ["ls"]}},
        {"type": "function_call_output", "call_id": "a", "output": "parser.py"},
        {"type": "apply_patch_call", "call_id": "b", "operation": {"type": "delete_file", "path": "x.py"}},
        {"type": "shell_call", "call_id": "c", "action": {"commands": ["make"]}},
        {"type": "shell_call_output", "call_id": "c", "output": [run]},
    ]
    *same, shell, patch = talk.call(open_session(ceiling=6_000)).request["input"]
    assert same == talk.messages[:-1] and (patch["call_id"], patch["status"]) == ("b", "failed")
    assert shell["output"][0]["outcome"] == outcome and shell["output"][0]["stdout"].endswith("1 failed")
