"""Ways in which a compacted request comes to be refused. `talk.call` applies the provider's rules."""

import json

import pytest

from tests.behaviour import oddities
from tests.conversations import Conversation, lines, messages_in, strings_in, text_in


def test_a_cut_never_parts_parallel_calls_from_their_results(session, talk):
    for round in range(25):
        ids = talk.reply("", *[("shell", {"command": f"job {round} {n}"}) for n in range(3)])
        talk.results({id: lines(id, 12) for id in ids}).call(session)
    assert sum("collapse" in report.levels for report in talk.reports) >= 2
    assert not any(report.repairs for report in talk.reports)


def test_a_result_given_twice_is_quoted_the_second_time(session):
    talk = Conversation("chat").say("Begin.").step(2)
    talk.messages.append(talk.messages[-1])
    prepared = talk.call(session)
    assert prepared.report.repairs and "unpaired-tool-output" in prepared.request["messages"][-1]["content"]


@pytest.mark.parametrize("oddity", oddities.ODDITIES)
def test_odd_input_gives_valid_views_wherever_a_cut_falls(open_session, talk, oddity):
    session, talk.fields["tools"] = open_session(ceiling=4_000), [{"type": "wait_20261101", "name": "wait"}]
    for serial in range(6):
        oddity(talk, serial, lambda: talk.call(session))
        talk.call(session)
        talk.step(40 * (serial % 3))
        typed = [text for text in strings_in(talk.messages) if text.startswith("Rule")]
        text = text_in(talk.call(session).request)
        assert all(words in text for words in typed)
    talk.work(8, size=40).call(session)
    assert any("collapse" in report.levels for report in talk.reports)


def test_words_typed_after_an_empty_reply_survive_when_the_last_round_needs_the_room(session, talk):
    oddities.an_empty_reply(talk.work(20), 1, None)
    talk.say(lines("essay", 230))
    text = text_in(talk.call(session).request)
    assert "Rule 1: say something." in text and lines("essay", 230) in text


@pytest.mark.parametrize(
    "odd", [{"content": [], "tool_calls": []}, {"content": None}, {"content": "Hm.", "tool_calls": []}]
)
def test_chat_messages_with_empty_fields_are_mended(session, odd):
    talk = Conversation("chat").say("Begin.").step(2)
    talk.messages[1]["content"] = []
    talk.messages.append({"role": "assistant", **odd})
    assert len(talk.say("Go on.").call(session).report.repairs) == 2


def test_chat_calls_that_share_an_id_or_go_unanswered_are_mended(session):
    talk = Conversation("chat").say("Begin.")
    talk.reply("", ("shell", {"command": "sleep 9"}))
    first, _ = talk.reply("", ("shell", {"command": "a"}), ("shell", {"command": "b"}))
    talk.messages[-1]["tool_calls"][1]["id"] = first
    talk.results({first: "from a"}).results({first: "from b"})
    messages = talk.call(session).request["messages"]
    assert [call["id"] for call in messages[-3]["tool_calls"]] == [m["tool_call_id"] for m in messages[-2:]]


def test_blank_text_inside_a_result_is_removed(session):
    talk = Conversation().say("Begin.").use("shell", {"command": "true"}, [{"type": "text", "text": ""}])
    assert talk.call(session).report.repairs


def test_a_call_that_is_still_running_stays_until_its_final_result(session):
    talk = Conversation(tools=[{"type": "wait_20261101", "name": "wait"}]).say("Deploy it.")
    talk.use("deploy", {"to": "staging"}, "Waiting for approval.")
    interim = talk.messages[-1]["content"][0]
    interim["status"] = "running"
    talk.work(30, session)
    talk.messages[-1]["content"].append({**interim, "status": "completed", "content": "Deployed."})
    prepared = talk.call(session)
    assert prepared.request["messages"][-1] == talk.messages[-1] and not prepared.report.repairs


def test_a_result_that_comes_long_after_its_call_is_still_shown(session, talk):
    (id,) = talk.reply("", ("deploy", {}))
    talk.say("While that waits for approval, run the checks.").work(20, session)
    assert "Approved and deployed." in text_in(
        talk.results({id: "Approved and deployed."}).call(session).request
    )


def test_thinking_is_kept_exactly_or_dropped_whole(session, talk):
    def thinking_in(messages):
        blocks = [b for m in messages if isinstance(m.get("content"), list) for b in m["content"]]
        return [item for item in [*messages, *blocks] if item.get("type") in ("thinking", "reasoning")]

    for _ in range(25):
        shown = thinking_in(messages_in(talk.step().call(session).request))
        assert all(item in thinking_in(talk.messages) for item in shown)
    assert any(report.rewritten for report in talk.reports)


@pytest.mark.parametrize(
    ("model", "is_kept"), [("claude-opus-5-6", False), ("claude-nova-9", False), ("claude-opus-4-6", True)]
)
def test_thinking_behind_a_changed_prefix_goes_only_where_it_is_bound_to_it(session, model, is_kept):
    prepared = Conversation(model=model).say("Begin.").work(30).call(session)
    assert ("Thought" in text_in(prepared.request)) == is_kept
    assert ("thinking" in prepared.report.levels) != is_kept


def test_a_compacted_view_starts_with_the_user_alternates_and_ends_as_the_history_does(session, talk):
    for n in range(15):
        talk.step(40).reply(f"Part {n} is done.")
        talk.say(f"Now part {n + 1}.")
    messages = [m for m in messages_in(talk.call(session).request) if m.get("role") != "system"]
    assert messages[0]["role"] == "user" and messages[-1] == talk.messages[-1]
    if talk.format == "chat":
        assert "user user" not in " ".join(message["role"] for message in messages)


def test_a_history_that_begins_with_the_assistant_gets_an_opening(session):
    talk = Conversation(thinking=False).step()
    assert talk.call(session).report.repairs
    assert session.compact().size and talk.call(session).request["messages"][0]["role"] == "user"
    for _ in range(12):
        talk.use("poll", {}, f"{len(talk.messages)}: " + ". - " * 500).call(session)
    assert any(report.rewritten for report in talk.reports)


def test_reasoning_whose_reply_is_taken_back_goes_with_it(session):
    talk = Conversation("responses").say("Begin.").step()
    talk.call(session)
    del talk.messages[2:]
    assert talk.say("No, wait.").call(session).report.repairs


@pytest.mark.parametrize("format", ["chat", "responses"])
def test_shortened_arguments_are_still_json(open_session, format):
    talk = Conversation(format).say("Write the notes.")
    for n in range(12):
        talk.use("post", {"channel": "notes", "body": f'"quoted\\" {lines(f"note{n}", 150)}'}, "Posted.")
    messages = messages_in(talk.call(open_session(ceiling=16_000)).request)
    calls = [c["function"] for m in messages for c in m.get("tool_calls", ())] or messages
    arguments = [json.loads(call["arguments"]) for call in calls if "arguments" in call]
    assert any("cleared; recall" in item["body"] for item in arguments)
    assert all(item["channel"] == "notes" for item in arguments)


def test_half_an_emoji_never_reaches_the_provider(session, talk):
    talk.use("shell", {"command": "echo \ud83d"}, "😀" * 30_000 + "\ud83d").say("See \udc00?")
    request = session.prepare(talk.request()).request
    assert "See \ufffd?" in json.dumps(request, ensure_ascii=False).encode().decode()
    assert talk.messages[-1]["content"] == "See \udc00?"


def test_a_citation_goes_when_its_source_is_truncated(open_session):
    source = {
        "type": "search_result",
        "source": "wiki",
        "content": [{"type": "text", "text": lines("w", 2_000)}],
    }
    talk = Conversation().say("Look it up.").use("search", {}, [source]).step()
    talk.messages[-2]["content"][1]["citations"] = [
        {"type": "search_result_location", "search_result_index": 0}
    ]
    assert "citations" not in str(talk.call(open_session()).request)
