"""Levels 4 and 5, with real summarizers that talk to the stand-in, and a real worker."""

import threading
import time

import anthropic
import pytest

from compactd import Client, Policy
from compactd.errors import ContextOverflow, NotOverflow
from compactd_ops.roles import in_background
from compactd_service.server.replica import Replica
from compactd_workers.summarizers import from_callable
from compactd_workers.worker import Worker
from tests.behaviour.test_levels import SUMMARY, chatter, reasons_of, until_rewritten
from tests.conversations import MODELS, Conversation, lines, picture, sent_form, text_in
from tests.standin import StandIn
from tests.unit.test_overflow import MESSAGES

WHOLE = "Topic: everything so far\nDone: all the parts"


@pytest.fixture
def provider(monkeypatch):
    with StandIn(lambda call: SUMMARY) as provider:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", provider.url)
        monkeypatch.setenv("OPENAI_BASE_URL", provider.url + "/v1")
        monkeypatch.setenv("ANTHROPIC_API_KEY", "test")
        monkeypatch.setenv("OPENAI_API_KEY", "test")
        yield provider


def chatting(talk, rounds):
    for _ in range(rounds):
        chatter(talk)
    return talk


# Level 4


def test_a_whole_summary_takes_over_when_segment_summaries_outgrow_their_room(talk):
    def summarize(prompt):
        return WHOLE if "note line" in prompt else f"{SUMMARY}\n{lines('note', 12)}"

    with Client(summarizer=summarize) as client:
        session, rewrites = client.session("s", Policy(ceiling=8_000)), []
        while len(rewrites) < 8 and not any("autocompact" in r.report.levels for r in rewrites):
            rewrites.append(until_rewritten(talk, session, lambda: chatter(talk), session.wait))
    first, last = rewrites[0], rewrites[-1]
    assert "autocompact" not in first.report.levels and "autocompact" in last.report.levels
    assert WHOLE in text_in(last.request) and last.report.size <= last.report.target


def test_the_agents_own_model_summarizes_by_a_fork_onto_the_warm_cache(provider):
    talk = chatting(Conversation(cache_control={"type": "ephemeral"}).say("Begin."), 10)
    with Client(summarizer=f"anthropic:{MODELS['anthropic']}") as client, anthropic.Anthropic() as claude:
        session = client.session("s")
        claude.messages.create(**talk.call(session).request)
        report = session.compact("the parser")
        own, fork = provider.calls
        assert sent_form(fork.body)[:-1] == sent_form(own.body) and "the parser" in str(
            fork.body["messages"][-1]
        )
        assert fork.usage.cache_read == own.tokens and report.summarizer_usd > 0
        assert "autocompact" in report.levels and SUMMARY in text_in(talk.call(session).request)


def test_another_model_summarizes_by_a_direct_call(provider, talk):
    with Client(summarizer="anthropic:claude-haiku-4-5") as client:
        session = client.session("s")
        chatting(talk, 10).call(session)
        assert "autocompact" in session.compact().levels
    (call,) = provider.calls
    assert len(call.body["messages"]) == 1 and "tools" not in call.body and "remark" in str(call.body)


def test_a_history_beyond_the_summarizers_window_goes_in_chunks(provider, talk):
    provider.window = 8_192
    with Client(summarizer="openai:gpt-4") as client:
        session = client.session("s")
        chatting(talk, 80).call(session)
        assert "autocompact" in session.compact().levels
    assert len(provider.calls) > 2 and not provider.rejections


def test_past_the_daily_cap_digests_serve(provider, monkeypatch):
    monkeypatch.setenv("COMPACTD_DAILY_USD", "0.000001")
    talk = Conversation().say("Begin.")
    with Client(summarizer="anthropic:claude-haiku-4-5") as client:
        chatting(talk, 10).call(client.session("first"))
        assert client.session("first").compact().summarizer_usd > 0
        for namespace, is_served in (("default", False), ("other", True)):
            session = client.session("second", namespace=namespace)
            talk.call(session)
            assert session.compact().rewritten
            assert (SUMMARY in text_in(talk.call(session).request)) == is_served
    assert len(provider.calls) == 2


def test_a_workers_breaker_opens_probes_and_closes(redis_url):
    prompts, answers = [], [""]

    def summarize(prompt):
        prompts.append(prompt)
        return answers[-1]

    def summarized(id):
        """Whether the model's summary of a new session's one segment was staged."""
        talk, session = Conversation("chat").say(id), client.session(id, Policy(ceiling=20_000))
        talk.work(1, size=700).work(2, size=1).call(session)
        assert session.wait(10)
        session.compact(timeout=0)
        assert session.wait(10)
        return SUMMARY in text_in(talk.call(session).request)

    worker = Worker(redis_url, from_callable(summarize), breaker_pause=3_600)
    with in_background(Replica(redis_url)), in_background(worker), Client(redis_url) as client:
        breaker = worker._summarizing.breaker
        assert not any(summarized(f"failing-{n}") for n in range(3)) and breaker.state == "open"
        asked = len(prompts)
        assert not summarized("refused") and len(prompts) == asked
        answers.append(SUMMARY)
        breaker._clock = lambda: time.monotonic() + 3_600
        assert summarized("probing") and breaker.state == "closed"


def test_prepare_never_waits_for_a_summarizer(talk):
    release = threading.Event()
    with Client(summarizer=lambda prompt: release.wait() and SUMMARY) as client:
        session = client.session("s", Policy(ceiling=6_000))
        report = until_rewritten(talk, session, lambda: chatter(talk)).report
        assert not session.wait(0) and "digested, with no summary staged" in reasons_of(report)
        release.set()


# Level 5


def overflow(talk, prepared, window):
    return f"prompt is too long: {talk.tokens(prepared.request)} tokens > {window} maximum"


def test_recover_first_drains_what_is_staged(talk):
    prompts = []
    with Client(summarizer=lambda prompt: prompts.append(prompt) or SUMMARY) as client:
        session = client.session("s", Policy(ceiling=20_000))
        while talk.tokens(talk.request()) < 14_000:
            chatter(talk)
        refused = talk.call(session)
        assert session.wait(10) and not refused.report.rewritten
        asked = len(prompts)
        report = talk.accept(refused.recover(overflow(talk, refused, 9_000))).report
    assert len(prompts) == asked and "summarized" in reasons_of(report)
    assert not {"autocompact", "reactive"} & set(report.levels)


def test_with_too_little_staged_recover_waits_for_a_whole_summary(talk):
    with Client(summarizer=lambda prompt: WHOLE) as client:
        refused = chatting(talk, 45).call(client.session("s"))
        prepared = talk.accept(refused.recover(overflow(talk, refused, 9_000)))
    assert "autocompact" in prepared.report.levels and "reactive" not in prepared.report.levels
    assert WHOLE in text_in(prepared.request)


def test_when_the_summary_is_late_recover_sheds_the_oldest_rounds(talk):
    release = threading.Event()
    with Client(summarizer=lambda prompt: release.wait() and WHOLE) as client:
        refused = chatting(talk, 45).call(client.session("s"))
        prepared = talk.accept(refused.recover(overflow(talk, refused, 9_000), timeout=0.05))
        release.set()
    assert "reactive" in prepared.report.levels and talk.tokens(prepared.request) < 8_500
    assert "never commit" in text_in(prepared.request)


def test_when_nothing_more_can_go_recover_fails_honestly(talk):
    with Client() as client:
        session = client.session("s")
        talk.work(5).reply("Done.")
        refused = talk.say(lines("essay", 400)).call(session)
        with pytest.raises(ContextOverflow, match="newest message"):
            refused.recover(overflow(talk, refused, 3_000))
        assert talk.call(session).request == refused.request


@pytest.mark.parametrize(("error", "rejection"), MESSAGES.items(), ids=range(len(MESSAGES)))
def test_recover_mends_exactly_the_errors_that_another_view_can(error, rejection):
    talk = Conversation().say("Begin.")
    for n in range(12):
        talk.use("screenshot", {}, lines(f"frame{n}", 10), image=picture(300, 300 + n, size=20_000))
    with Client() as client:
        refused = talk.call(client.session("s"))
        if rejection is None:
            with pytest.raises(NotOverflow):
                refused.recover(error)
            return
        request = talk.accept(refused.recover(error)).request
    if rejection.cause in ("tokens", "quota"):
        assert talk.tokens(request) <= 0.8 * talk.tokens(refused.request)
    elif rejection.cause == "bytes":
        assert len(str(request)) <= 0.8 * len(str(refused.request))
    else:
        assert "Thought" not in text_in(request) and lines("frame0", 10) in text_in(request)


def test_thinking_bound_to_a_history_that_compactd_never_saw_is_mended_for_good(provider):
    talk = Conversation().say("Begin.").work(3)
    talk.messages[0] = {"role": "user", "content": "An opening that the thinking was not made with."}
    with Client() as client, anthropic.Anthropic() as claude:
        session = client.session("s")
        refused = session.prepare(talk.request())
        with pytest.raises(anthropic.BadRequestError) as refusal:
            claude.messages.create(**refused.request)
        prepared = talk.accept(refused.recover(refusal.value))
        assert prepared.report.reason == "thinking"
        with pytest.raises(NotOverflow, match="holds none"):
            prepared.recover(refusal.value)
        assert text_in(talk.step().call(session).request).count("Thought") == 1
