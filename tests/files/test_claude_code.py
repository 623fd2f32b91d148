from tests.files.samples import MODEL, ClaudeCode, call, reading_of, result, text, transcript_of
from tests.standin.rules import check_anthropic


def contents(transcript):
    return [message["content"] for message in transcript.history]


def test_parallel_calls_come_back_as_one_reply_with_all_their_results(tmp_path):
    session = ClaudeCode()
    session.user("Read both.")
    first = session.assistant("m1", call("a"), usage={"input_tokens": 9, "output_tokens": 1})
    session.user([result("a")])
    session.assistant("m1", call("b"), usage={"input_tokens": 9, "output_tokens": 40}, parentUuid=first)
    session.user([result("b")])

    transcript = transcript_of(tmp_path, session.records)

    assert contents(transcript)[1:] == [[call("a"), call("b")], [result("a"), result("b")]]
    assert [(c.length, c.model, c.usage["output_tokens"]) for c in transcript.calls] == [(1, MODEL, 40)]
    assert (transcript.id, transcript.format) == ("abc", "anthropic")
    check_anthropic(transcript.request)


def test_a_result_written_before_its_call_follows_it(tmp_path):
    session = ClaudeCode()
    session.user("Read it.")
    session.assistant("m1", call("a"))
    session.user([result("a")])
    prompt, asked, answered = session.records

    assert contents(transcript_of(tmp_path, [prompt, answered, asked]))[1:] == [[call("a")], [result("a")]]


def test_a_reused_call_id_keeps_each_result_with_its_own_call(tmp_path):
    session = ClaudeCode()
    session.user("Twice.")
    for reply in ("m1", "m2"):
        session.assistant(reply, call("a"))
        session.user([result("a", reply)])

    assert contents(transcript_of(tmp_path, session.records))[2::2] == [
        [result("a", "m1")],
        [result("a", "m2")],
    ]


def test_a_rewound_turn_is_left_out_and_reported(tmp_path):
    session = ClaudeCode()
    session.user("Start.")
    fork = session.assistant("m1", text("Ready."))
    session.user("Wrong way.")
    session.assistant("m2", call("a"))
    session.user([result("a")])
    session.user("Right way.", parentUuid=fork)

    reading = reading_of(tmp_path, session.records)

    assert contents(reading.transcripts[0]) == [[text("Start.")], [text("Ready.")], [text("Right way.")]]
    assert [(note.line, note.text[-1]) for note in reading.notes] == [(3, "3")]


def test_the_history_runs_through_a_compaction_whose_parent_is_missing(tmp_path):
    session = ClaudeCode()
    session.user("Start.")
    session.assistant("m1", text("Early."))
    session.add("system", subtype="compact_boundary", parentUuid=None, logicalParentUuid="gone")
    session.user("Summary.", isCompactSummary=True)
    session.user("Go on.")

    transcript = transcript_of(tmp_path, session.records)

    assert contents(transcript) == [[text("Start.")], [text("Early.")], [text("Go on.")]]
    assert [(c.length, c.replacement[0]["content"]) for c in transcript.compactions] == [
        (2, [text("Summary.")])
    ]
    assert contents(transcript_of(tmp_path, session.records[2:]))[0] == [text("Summary.")]


def test_subagents_are_left_out_unless_the_file_is_their_own(tmp_path):
    session = ClaudeCode()
    session.user("Main.")
    session.user("Aside.", isSidechain=True, parentUuid=None, agentId="7")

    own = transcript_of(tmp_path, session.records[1:])

    assert contents(transcript_of(tmp_path, session.records)) == [[text("Main.")]]
    assert (own.id, contents(own)) == ("abc-agent-7", [[text("Aside.")]])


def test_what_the_api_would_refuse_is_left_out(tmp_path):
    session = ClaudeCode()
    session.user("Start.")
    session.assistant("m0", text("No response requested."), model="<synthetic>")
    session.assistant("m1", text("\n\n"))
    session.assistant("m1", call("a", "ToolSearch"))
    session.user([result("a", [{"type": "tool_reference", "tool_name": "WebFetch"}])])

    transcript = transcript_of(tmp_path, session.records)

    assert contents(transcript)[1:] == [
        [call("a", "ToolSearch")],
        [result("a", [text("Loaded tool: WebFetch")])],
    ]
    check_anthropic(transcript.request)


def test_words_typed_while_the_agent_worked_are_kept(tmp_path):
    session = ClaudeCode()
    session.user("Start.")
    session.add("attachment", attachment={"type": "queued_command", "prompt": "Use tabs."})
    session.add("attachment", attachment={"type": "edited_text_file", "filename": "a.py", "snippet": "x = 1"})

    _, typed, [attached] = contents(transcript_of(tmp_path, session.records))

    assert typed == [text("Use tabs.")]
    assert attached["text"].startswith("<system-reminder>") and "x = 1" in attached["text"]


def test_records_without_parents_are_read_in_order(tmp_path):
    session = ClaudeCode()
    session.user("Start.")
    session.assistant("m1", text("Done."))
    streamed = [{key: value for key, value in r.items() if key != "parentUuid"} for r in session.records]

    assert contents(transcript_of(tmp_path, streamed)) == [[text("Start.")], [text("Done.")]]


def test_time_never_runs_backwards(tmp_path):
    session = ClaudeCode()
    for reply, clock in (("m1", 100), ("m2", 0)):
        session.clock = clock
        session.user("Again.")
        session.assistant(reply, text("Done."))

    first, second = transcript_of(tmp_path, session.records).calls

    assert first.time == second.time == 1_800_000_104
