"""What every client does alike: sync or async, through the service or in process."""

import copy
import itertools
import uuid

import anthropic.types
import openai.types.chat
import pytest

from compactd import Client, Policy
from compactd.errors import (
    CannotUndo,
    ContextOverflow,
    InvalidRequest,
    NotOverflow,
    UnknownHandle,
)
from tests.behaviour.calls import call, work
from tests.conversations import (
    FORMATS,
    Conversation,
    extends,
    handles_in,
    lines,
    messages_in,
    picture,
    sent_form,
    text_in,
)

MARK = {"type": "ephemeral"}


async def test_a_request_that_fits_comes_back_as_it_was(session, talk):
    request = talk.work(3).request(temperature=0.5, metadata={"user_id": "u1"})
    prepared = await session.prepare(request)
    assert prepared.request == request
    assert not (prepared.report.rewritten or prepared.report.degraded or prepared.report.repairs)


async def test_views_grow_between_rare_rewrites_and_the_history_stays_whole(session, talk):
    before = await call(session, talk)
    for _ in range(30):
        prepared = await call(session, talk.step())
        assert prepared.report.rewritten != extends(prepared.request, before.request)
        assert talk.tokens(prepared.request) <= 6_000 and "never commit" in text_in(prepared.request)
        before = prepared
    assert 1 <= sum(report.rewritten for report in talk.reports) <= 7
    assert await session.history() == messages_in(talk.request())


async def test_observed_usage_replaces_the_estimate(session, claude):
    first = await session.prepare(claude.request())
    first.observe({"usage": {"input_tokens": 3_000}})
    second = await session.prepare(claude.step(1).request())
    assert first.report.size < 100 and 3_000 < second.report.size < 3_400


async def test_recover_gives_a_request_that_fits_the_real_window(session, talk):
    refused = await work(session, talk, 8)
    size = talk.tokens(refused.request)
    prepared = talk.accept(await refused.recover(f"prompt is too long: {size} tokens > 2400 maximum"))
    assert prepared.report.reason == "overflow" and talk.tokens(prepared.request) < 2_400 - 500 < size
    assert (await call(session, talk.step())).report.ceiling < 2_400


async def test_recover_refuses_an_error_that_size_did_not_cause(session, claude):
    prepared = await work(session, claude, 3)
    with pytest.raises(NotOverflow, match="credit balance"):
        await prepared.recover(RuntimeError("Your credit balance is too low"))
    assert (await call(session, claude)).request == prepared.request


async def test_after_waiting_a_rewrite_swaps_in_what_was_staged(session, claude):
    await work(session, claude, 6)
    assert await session.wait(10)
    report = await session.compact()
    assert "summarized" in {removal.why for removal in report.removed}


async def test_whatever_left_can_be_recalled_and_found(session, talk):
    prepared = await call(session, talk.work(30))
    assert lines("check1", 25) not in text_in(prepared.request)
    recalled = "\n".join([await session.recall(handle) for handle in handles_in(prepared.request)])
    assert lines("check1", 25) in recalled
    (hit,) = await session.search("CHECK1 line 7")
    assert hit.what == "tool result" and await session.recall(hit.handle) == lines("check1", 25)
    assert await session.recall_messages(hit.handle) == [messages_in(talk.request())[hit.index]]
    for removal in prepared.report.removed:
        assert await session.recall(removal.handle)


@pytest.mark.parametrize("by", ["message", "index", "handle"])
async def test_a_pin_brings_a_message_back_and_keeps_it(session, claude, by):
    assert lines("check1", 25) not in text_in((await call(session, claude.work(30))).request)
    (hit,) = await session.search("check1 line 7")
    await session.pin({"message": claude.messages[2], "index": 2, "handle": hit.handle}[by])
    prepared = await call(session, claude)
    assert prepared.report.reason == "pin" and claude.messages[2] in prepared.request["messages"]
    assert claude.messages[2] in (await work(session, claude, 12)).request["messages"]


async def test_an_unpinned_message_leaves_and_can_be_pinned_again(connect, claude):
    id, policy = uuid.uuid4().hex, Policy(ceiling=6_000)
    session = connect().session(id, policy)
    other = connect().session(id, policy) if connect.url else session
    await call(session, claude.work(3))
    await session.pin(2)
    assert claude.messages[2] in (await work(other, claude, 15)).request["messages"]
    await session.unpin(claude.messages[2])
    assert claude.messages[2] not in (await work(other, claude, 15)).request["messages"]
    await session.pin(2)
    assert claude.messages[2] in (await call(other, claude)).request["messages"]


async def test_a_pin_that_could_never_be_sent_is_refused(session, claude):
    await call(session, claude.step(600).step())
    with pytest.raises(ContextOverflow, match="nothing was pinned"):
        await session.pin(2)
    for no_message in ({}, claude.messages[2]["content"][0], True):
        with pytest.raises(InvalidRequest, match=r"message\.role|index"):
            await session.pin(no_message)
    await work(session, claude, 10)


@pytest.mark.parametrize(("first", "then"), list(itertools.permutations(FORMATS, 2)))
def test_a_history_of_plain_text_may_go_on_in_another_format(first, then):
    with Client() as client:
        session, talk = client.session("s", Policy(ceiling=6_000)), Conversation(first, thinking=False)
        for n in range(20):
            talk.say(f"Part {n}.").messages.append({"role": "assistant", "content": lines(f"part{n}", 40)})

        def send():
            request = talk.request()
            messages_in(request)[:] = talk.messages  # with no system message of Chat's
            return talk.accept(session.prepare(request))

        talk.say("Go on.")
        assert send().report.rewritten
        talk.format = then
        talk.step()
        assert send().report.rewritten


async def test_a_protected_tool_keeps_its_call_and_result(client, talk):
    session = client.session(uuid.uuid4().hex, Policy(ceiling=6_000, protected_tools=["skill"]))
    talk.use("skill", {"name": "the-review-skill"}, lines("skill", 40))
    text = text_in((await call(session, talk.work(40))).request)
    assert lines("skill", 40) in text and "the-review-skill" in text and lines("check3", 25) not in text


async def test_compact_shrinks_the_view_and_undo_brings_it_back(session, talk):
    with pytest.raises(CannotUndo):
        await session.undo()
    whole = await work(session, talk, 7)
    assert (await session.compact()).reason == "asked"
    assert talk.tokens((await call(session, talk)).request) < 0.7 * talk.tokens(whole.request)
    assert (await session.undo()).reason == "undo"
    text = text_in((await call(session, talk)).request)
    assert lines("check1", 25) in text and "compactd:" not in text


async def test_undo_is_refused_if_the_earlier_view_does_not_fit(session, claude):
    prepared = await call(session, claude.work(30))
    with pytest.raises(CannotUndo, match="ceiling"):
        await session.undo()
    assert (await call(session, claude)).request == prepared.request


async def test_delete_removes_the_session(session, claude):
    handle = handles_in((await call(session, claude.work(30))).request)[0]
    await session.delete()
    assert await session.history() == []
    with pytest.raises(UnknownHandle):
        await session.recall(handle)


async def test_on_report_sees_every_report_and_cannot_break_a_call(connect, claude):
    seen = []

    def note(report):
        seen.append(report)
        raise RuntimeError("a bug in the hook")

    await work(connect(on_report=note).session(uuid.uuid4().hex), claude, 2)
    assert seen == claude.reports and len(seen) == 3


async def test_a_side_call_leaves_the_main_line_alone(session, talk):
    main = await call(session, talk.work(30))
    side = talk.fork().say(lines("question", 200))
    side.system = "You write titles."
    await call(session, side)
    after = await call(session, talk.step(1))
    assert extends(after.request, main.request) and not after.report.rewritten


def test_a_side_calls_rewrite_stays_off_the_main_line_when_the_host_has_lost_the_session(talk):
    with Client() as client:
        session = client.session("s", Policy(ceiling=6_000))
        main = talk.work(7, session).call(session)
        assert talk.fork().say(lines("question", 250)).call(session).report.rewritten
        client._hosts.close()
        assert extends(talk.step(1).call(session).request, main.request)


async def test_a_rewind_resumes_the_view_of_that_point(session, talk):
    then = await work(session, talk, 20)
    rewound = talk.fork()
    await work(session, talk, 15)
    assert (await call(session, rewound)).request == then.request


async def test_taking_back_the_last_call_gives_the_earlier_request_again(session, claude):
    then = await work(session, claude, 25)
    spans = [r.handle for report in claude.reports for r in report.removed if r.level == "collapse"]
    future = claude.fork()
    future.reply("", ("shell", {"command": "sleep 9"}))
    await session.wait(10)
    await call(session, future)
    for handle in spans[:2]:  # has the host look at other points of the history in between
        await session.recall(handle)
    assert (await call(session, claude)).request == then.request


async def test_a_caller_may_store_the_view_in_place_of_its_history(connect, talk):
    id, policy = uuid.uuid4().hex, Policy(ceiling=6_000)
    session, originals = connect().session(id, policy), messages_in(talk.work(30).request())
    for restarts in (False, bool(connect.url), False):
        before = await call(session, talk)
        talk.messages = copy.deepcopy(messages_in(before.request))[talk.format == "chat" :]
        held = len(talk.messages)
        originals += talk.step(2).messages[held:]
        session = connect().session(id, policy) if restarts else session
        assert extends((await call(session, talk)).request, before.request)
    assert await session.history() == originals


@pytest.mark.parametrize("ceiling", [9_000, 20_000])
def test_peoples_words_outlive_a_stored_view_whose_history_no_host_knows(talk, ceiling):
    rules = [f"Rule {n}: {lines(f'rule{n}', 6)}" for n in range(12)]
    for restart in range(3):
        with Client() as client:
            session = client.session("stored", Policy(ceiling=ceiling))
            for rule in rules[4 * restart : 4 * restart + 4]:
                talk.work(12, session).reply("Done.")
                talk.say(rule)
            talk.call(session)
            session.compact()
            talk.messages = messages_in(talk.call(session).request)[talk.format == "chat" :]
    text = text_in(talk.request())
    assert [text.count(rule) for rule in rules] == [1] * 12 and sorted(rules, key=text.index) == rules
    assert text.count("<compactd:working-set") <= 1


async def test_moving_cache_marks_is_no_edit(session, claude):
    await call(session, claude.work(30))
    for _ in range(3):
        before, request = claude.sent, copy.deepcopy(claude.step(2).request())
        request["messages"][-1]["content"][-1]["cache_control"] = MARK
        prepared = claude.accept(await session.prepare(request))
        assert extends(prepared.request, before) and not prepared.report.rewritten
        assert prepared.request["messages"][-1]["content"][-1]["cache_control"] == MARK
    assert await session.history() == claude.messages


async def test_an_edit_in_place_is_noticed_and_reported(session, talk):
    await work(session, talk, 20)
    talk.messages[0]["content"] = "Fix the lexer instead."
    prepared = await call(session, talk)
    assert prepared.report.rewritten
    assert "the lexer instead" in text_in(prepared.request) and "never commit" not in text_in(
        prepared.request
    )


async def test_editing_a_prepared_request_does_not_reach_the_next(session, claude):
    first = await call(session, claude.work(30))
    before = sent_form(first.request)
    first.request["messages"][1]["content"].clear()
    assert sent_form((await call(session, claude)).request) == before


@pytest.mark.parametrize("format", ["anthropic", "chat"])
async def test_sdk_objects_count_as_their_json(session, format):
    talk = Conversation(format, thinking=False).say("Begin.").work(30)
    request = copy.deepcopy(talk.request())
    for index, message in enumerate(request["messages"]):
        if message["role"] == "assistant" and format == "chat":
            request["messages"][index] = openai.types.chat.ChatCompletionMessage(**message)
        elif message["role"] == "assistant":
            text, use = message["content"]
            message["content"] = [anthropic.types.TextBlock(**text), anthropic.types.ToolUseBlock(**use)]
    prepared = await session.prepare(request)
    assert prepared.report.rewritten and prepared.request["messages"][-2] is request["messages"][-2]
    assert await session.history() == talk.request()["messages"]
    assert not (await call(session, talk)).report.rewritten


async def test_unknown_blocks_and_fields_pass_through_an_edit(session, claude):
    unknown = {"type": "hologram", "frames": [1, 2]}
    claude.use("shell", {"command": "make"}, lines("log", 2_000))
    claude.messages[-1]["content"][0]["novelty"] = 1
    claude.messages[-1]["content"].append(unknown)
    claude.messages[-1]["origin"] = "test"
    prepared = await call(session, claude, brand_new={"a": 1})
    last = prepared.request["messages"][-1]
    assert "truncate" in prepared.report.levels and prepared.request["brand_new"] == {"a": 1}
    assert (last["origin"], last["content"][0]["novelty"], last["content"][1]) == ("test", 1, unknown)


async def test_broken_pairing_is_repaired_and_reported(session, talk):
    talk.reply("", ("shell", {"command": "sleep 9"}))
    talk.say("Stop that.").reply("Stopped.")
    talk.results({"call_from_nowhere": "late output"}).say("Look.", image=picture())
    prepared = await call(session, talk)
    assert len(prepared.report.repairs) == 2 and "late output" in text_in(prepared.request)
    assert await session.history() == messages_in(talk.request())
