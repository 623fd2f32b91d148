"""Ways in which clearing output, or keeping state, does harm."""

import uuid

import pytest

from compactd import Client, Policy
from compactd.errors import UnknownHandle
from tests.conversations import Conversation, extends, handles_in, lines, messages_in, strings_in, text_in
from tests.standin import Reply, StandIn


def test_a_truncated_log_keeps_its_verdict_and_the_error_in_its_middle(open_session, talk):
    log = "\n".join(
        [lines("early", 2_500), "ERROR test_quotes: expected 3", lines("late", 2_500), "1 failed"]
    )
    text = text_in(talk.use("shell", {"command": "pytest"}, log).call(open_session()).request)
    assert "1 failed" in text and "ERROR test_quotes" in text and "early line 0:" in text and "recall" in text


def test_the_file_being_edited_outlives_the_clearing_of_its_read(open_session, talk):
    source = [f"def parse_rule_{n}(tokens): return tokens.take({n})" for n in range(60)]
    session = open_session(ceiling=12_000)
    talk.use("read", {"path": "src/parser.py"}, "\n".join(source))
    for n in range(20):
        edit = {"path": "src/parser.py", "old_string": source[n], "new_string": source[n] + " or None"}
        talk.use("edit", edit, "Edited.").step(60).call(session)
        assert all(f"{line} or None" in text_in(talk.sent) for line in source[: n + 1])
    assert sum(report.rewritten for report in talk.reports) >= 2


def test_a_result_just_recalled_is_not_cleared_again_at_once(session, talk):
    talk.work(30).call(session)
    (hit,) = session.search("check1 line 7")
    talk.work(4, session).use("recall", {"handle": hit.handle}, session.recall(hit.handle)).call(session)
    assert session.compact().rewritten and lines("check1", 25) in text_in(talk.call(session).request)


def test_a_warm_cache_is_broken_rarely_and_only_for_a_large_gain(open_session, talk):
    session = open_session(ceiling=20_000)
    before = talk.call(session).request
    for _ in range(70):
        prepared = talk.step().call(session)
        report = prepared.report
        assert (
            report.size < 0.65 * report.size_before if report.rewritten else extends(prepared.request, before)
        )
        before = prepared.request
    assert 1 <= sum(report.rewritten for report in talk.reports) <= 4


def test_the_report_names_what_left_so_that_a_caller_can_forget_it_too(session, talk):
    talk.use("shell", {"command": "uptime"}, lines("notes", 25)).work(30)
    prepared = talk.call(session)
    assert lines("notes", 25) not in text_in(prepared.request)
    assert any(lines("notes", 25) in session.recall(removal.handle) for removal in prepared.report.removed)


UNCHANGED = "File unchanged since last read. Refer to the earlier result."
SOURCE = "\n".join(f"def parse_rule_{n}(tokens): return tokens.take({n})" for n in range(15))


def test_a_reference_to_a_read_that_has_left_is_given_that_read(session, talk):
    talk.use("read", {"path": "parser.py"}, SOURCE).use("read", {"path": "lexer.py"}, lines("lexer", 20))
    talk.work(30, session).call(session)
    session.compact()
    before = talk.call(session).request
    for _ in range(2):
        prepared = talk.use("read", {"path": "parser.py"}, UNCHANGED).call(session)
        assert SOURCE in strings_in(messages_in(prepared.request)[-1]) and prepared.report.repairs
        assert extends(prepared.request, before)
    assert session.history() == messages_in(talk.request())


def test_a_reference_stands_while_its_read_is_shown_and_takes_its_place_when_it_leaves(session, talk):
    talk.use("read", {"path": "parser.py"}, SOURCE).work(6, session)
    request = talk.use("read", {"path": "parser.py"}, UNCHANGED).call(session).request
    assert request == talk.request()
    assert session.compact().rewritten
    request = talk.call(session).request
    assert SOURCE in strings_in(messages_in(request)[-1]) and text_in(request).count("def parse_rule_7(") == 1


def test_the_round_that_loaded_a_tool_stays(session):
    talk = Conversation(tools=[{"name": "deploy", "defer_loading": True}]).say("Begin.")
    talk.use("find_tool", {}, [{"type": "tool_reference", "tool_name": "deploy"}])
    loading = talk.messages[-1]
    assert loading in talk.work(30, session).call(session).request["messages"]


def test_an_original_is_still_there_a_year_later_and_a_miss_says_so(stack_url, talk):
    with Client(stack_url) as client:
        session, talk.now = client.session(uuid.uuid4().hex, Policy(ceiling=6_000)), 0
        handle = handles_in(talk.work(30).call(session).request)[0]
        original = session.recall(handle)
        talk.now = 365 * 86_400
        talk.work(10).call(session)
        assert session.recall(handle) == original
        with pytest.raises(UnknownHandle, match=r"holds nothing.*before repeating"):
            session.recall("0" * 12)


@pytest.mark.parametrize("other", [{"id": "b"}, {"id": "a", "namespace": "rival"}])
def test_nothing_of_one_session_reaches_another(talk, other):
    with Client(
        summarizer=lambda prompt: "Done: the merger" if "merger" in prompt else "Done: checks"
    ) as client:
        mine, theirs = (
            client.session("a", Policy(ceiling=6_000)),
            client.session(policy=Policy(ceiling=6_000), **other),
        )
        innocent = talk.fork()
        talk.use("read", {"path": "merger.txt"}, lines("merger", 25)).work(20, mine).call(mine)
        assert mine.wait(10)
        assert "merger" not in text_in(innocent.work(20, theirs).call(theirs).request)
        assert theirs.search("merger") == []
        with pytest.raises(UnknownHandle):
            theirs.recall(mine.search("merger")[0].handle)


def test_a_report_gives_true_sizes_and_the_cost_of_a_failed_summary(open_session, talk, monkeypatch):
    with StandIn(lambda call: Reply("Done: half a sum", stop="length")) as provider:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", provider.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "test")
        session = open_session("anthropic:claude-haiku-4-5")
        before = talk.tokens(talk.work(12).call(session).request)
        report = session.compact()
    after = talk.call(session).request
    assert (
        report.summarizer_usd > 0
        and "autocompact" not in report.levels
        and "half a sum" not in text_in(after)
    )
    assert report.size_before == before and report.size == pytest.approx(talk.tokens(after), rel=0.2)
    assert not session.compact().rewritten
