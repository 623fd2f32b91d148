"""Ways in which sizes are misjudged, so that compaction comes too early, too late or without end."""

import pytest

from compactd.errors import ContextOverflow, NotOverflow
from compactd_service import tokens
from tests.conversations import Conversation, lines, picture, text_in


def test_images_are_priced_by_their_dimensions_and_kept_from_the_summarizer(open_session, talk):
    prompts = []
    session = open_session(lambda prompt: prompts.append(prompt) or "Done: looked at the pages")
    for n in range(20):
        talk.use("render", {"page": n}, lines(f"page{n}", 10), image=picture(800, 600 + n, size=100_000))
    report = talk.call(session).report
    assert not report.rewritten and 10_000 < report.size < 30_000
    session.compact()
    assert "[image]" in prompts[0] and "AAAAAAAA" not in "".join(prompts)


def test_a_body_that_outgrows_its_bytes_sheds_the_oldest_media_and_keeps_every_round(open_session, talk):
    talk.fields["model"] = "anthropic.claude-opus-5-6"  # Bedrock takes 20 MB
    for n in range(7):
        talk.use("screenshot", {}, f"frame {n}.", image=picture(800, 600 + n, size=3_000_000))
    prepared = talk.call(open_session())
    assert prepared.report.reason == "bytes" and "collapse" not in prepared.report.levels
    assert 3_000_000 < len(text_in(prepared.request)) < 15_000_000


@pytest.mark.parametrize("has_vocabulary", [True, False])
def test_chinese_is_not_counted_as_four_characters_to_a_token(session, talk, monkeypatch, has_vocabulary):
    if not has_vocabulary:
        monkeypatch.setattr(tokens._vocabulary, "encode", None)
        monkeypatch.setattr(tokens._vocabulary, "load", lambda wait: False)
    talk.fields["model"] = "gpt-5.5" if talk.format != "anthropic" else "claude-opus-4-6"
    assert 550 < talk.say("请把解析器写得更短些" * 100).call(session).report.size < 1_250


def test_special_token_text_and_unknown_blocks_are_counted_like_anything_else(session, talk):
    talk.use("fetch", {}, "<|endoftext|> <|endofprompt|>")
    talk.messages.append({"role": "user", "content": [{"type": "hologram", "text": lines("beam", 100)}]})
    prepared = talk.call(session)
    assert prepared.request == talk.request() and prepared.report.size > 1_000


def test_a_million_of_one_character_is_counted_in_bounded_pieces(open_session, talk, monkeypatch):
    lengths, encode = [], tokens._vocabulary.encode
    monkeypatch.setattr(tokens._vocabulary, "encode", lambda text: lengths.append(len(text)) or encode(text))
    prepared = talk.use("fetch", {}, "a" * 1_000_000).call(open_session())
    assert "truncate" in prepared.report.levels and sum(lengths) < 250_000


@pytest.mark.parametrize(
    "usage",
    [
        {"input_tokens": 100, "cache_read_input_tokens": 4_000, "cache_creation_input_tokens": 400},
        {"prompt_tokens": 4_500, "prompt_tokens_details": {"cached_tokens": 4_000}},
        {"input_tokens": 4_500, "input_tokens_details": {"cached_tokens": 4_000}},
    ],
)
def test_cached_tokens_count_once(session, talk, usage):
    session.prepare(talk.request()).observe({"usage": usage})
    assert session.prepare(talk.request()).report.size == 4_500


@pytest.mark.parametrize("response", [{}, {"usage": None}, {"usage": {"input_tokens": 0}}])
def test_missing_usage_leaves_the_estimate_standing(session, talk, response):
    first = session.prepare(talk.work(3).request())
    first.observe(response)
    assert session.prepare(talk.request()).report.size == first.report.size > 0


def test_usage_from_before_a_rewrite_does_not_cause_another(session, talk):
    old = talk.work(8).call(session)
    assert session.compact().rewritten
    old.observe({"usage": {"input_tokens": 5_990}})
    report = talk.step().call(session).report
    assert not report.rewritten and report.size < 4_000


def test_the_budget_leaves_room_for_the_tools_and_the_reply(open_session, talk):
    allowance = next(field for field in talk.request() if field.startswith("max_"))
    talk.fields |= {allowance: 6_000, "tools": [{"name": "shell", "description": lines("manual", 250)}]}
    session = open_session(window=20_000)
    sizes = [talk.tokens(talk.step(60).call(session).request) for _ in range(20)]
    assert 10_500 < max(sizes) <= 20_000 - 6_000


def test_a_switch_to_a_smaller_model_takes_its_window(open_session):
    talk, session = Conversation("chat").say("Begin.").work(60), open_session()
    assert not talk.call(session).report.rewritten
    prepared = talk.call(session, model="gpt-4")
    assert prepared.report.rewritten and talk.tokens(prepared.request) < 8_192 - 500


def test_a_batch_of_results_each_under_the_cap_is_capped_as_a_whole(open_session, talk):
    ids = talk.reply("", *[("shell", {"command": f"job {n}"}) for n in range(6)])
    prepared = talk.results({id: lines(id, 750) for id in ids}).call(open_session(ceiling=30_000))
    assert talk.tokens(prepared.request) < 30_000
    assert all(f"{id} line 749:" in text_in(prepared.request) for id in ids)


def test_with_no_round_to_cut_the_last_one_shrinks_in_place(session, talk):
    talk.use("write", {"path": "big.txt", "content": lines("big", 1_000)}, lines("echo", 1_000))
    prepared = talk.call(session)
    assert talk.tokens(prepared.request) < 6_000 and "big.txt" in text_in(prepared.request)


def test_a_system_prompt_over_the_ceiling_is_an_error_that_says_so_and_costs_nothing(open_session, talk):
    prompts, talk.system = [], lines("policy", 700)
    session = open_session(prompts.append, ceiling=6_000)
    with pytest.raises(ContextOverflow, match="the system"):
        talk.work(10).call(session)
    assert session.wait(5) and not prompts


def test_a_system_prompt_over_the_target_does_not_make_every_call_a_rewrite(open_session, talk):
    talk.system, talk.fields["model"] = lines("policy", 600), "claude-opus-4-6"
    talk.work(40, open_session(ceiling=12_000), size=10)
    assert 1 <= sum(report.rewritten for report in talk.reports) <= 6


def test_a_rate_limit_that_mentions_tokens_compacts_nothing(session, talk):
    prepared = talk.work(6).call(session)
    with pytest.raises(NotOverflow):
        prepared.recover("429 rate_limit_error: too many tokens, reduce the length of the messages")
    assert talk.call(session).request == prepared.request
    assert prepared.recover("Error code: 401 - Input is too long for requested model").report.rewritten


def test_a_request_larger_than_a_whole_minutes_quota_shrinks_and_stays_within_it(open_session, talk):
    session, error = open_session(), "Request too large on tokens per min (TPM): Limit {}, Requested {}."
    refused = talk.work(30).call(session)
    asked = talk.tokens(refused.request) + 500
    with pytest.raises(NotOverflow, match="allowance of 500 tokens alone"):
        refused.recover(error.format(400, asked))
    talk.accept(refused.recover(error.format(6_000, asked)))
    assert all(talk.tokens(talk.step().call(session).request) + 500 < 6_000 < asked for _ in range(20))


@pytest.mark.parametrize("system", [1, 3_000])
def test_a_document_that_costs_far_more_than_it_seems_is_what_recover_removes(open_session, system):
    talk = Conversation(system=lines("policy", system)).say("Read the manual.")
    talk.use("open", {}, [{"type": "document", "source": {"type": "file", "file_id": "file_1"}}]).work(8)
    prepared = talk.call(open_session()).recover("prompt is too long: 250000 tokens > 200000 maximum")
    assert "file_1" not in text_in(talk.accept(prepared).request)
