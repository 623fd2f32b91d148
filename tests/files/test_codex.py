from tests.files.samples import codex, counted, item, rollout, said, transcript_of
from tests.standin.rules import check_responses


def test_a_rollout_becomes_a_responses_request(tmp_path):
    transcript = transcript_of(tmp_path, rollout())

    assert (transcript.id, transcript.format) == ("thread-1", "responses")
    assert (transcript.request["model"], transcript.request["instructions"]) == ("gpt-5.5", "Be brief.")
    kinds = [entry["type"] for entry in transcript.history]
    assert kinds == ["message", "reasoning", "function_call", "function_call_output", "message"]
    check_responses(transcript.request)


def test_each_count_belongs_to_the_reply_before_it_and_a_repeat_to_none(tmp_path):
    records = [*rollout(), said("user", "More."), said("assistant", "No."), counted(130), counted(150)]

    calls = transcript_of(tmp_path, records).calls

    assert [(call.length, call.usage["input_tokens"]) for call in calls] == [(1, 100), (4, 130), (6, 150)]


def test_what_only_the_harness_reads_is_left_out(tmp_path):
    output = item(
        "function_call_output", call_id="c", output="", internal_chat_message_metadata_passthrough={}
    )

    history = transcript_of(tmp_path, [*rollout(), item("ghost_snapshot"), output]).history

    assert history[1] == {"type": "reasoning", "summary": [], "encrypted_content": "opaque"}
    assert history[5:] == [{"type": "function_call_output", "call_id": "c", "output": ""}]


def test_a_compaction_replaces_nothing_unless_it_is_all_there_is(tmp_path):
    summary = said("user", "Summary.")["payload"]
    compacted = codex("compacted", message="", replacement_history=[summary])

    transcript = transcript_of(tmp_path, [*rollout(), compacted])

    assert len(transcript.history) == 5
    assert [(c.length, c.replacement) for c in transcript.compactions] == [(5, [summary])]
    assert transcript_of(tmp_path, [compacted]).history == [summary]
