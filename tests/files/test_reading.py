"""Request bodies, lists of messages, folders, and files as people really save them."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from compactd_ops.transcripts import find, read
from tests.files.samples import (
    ANTHROPIC,
    CHAT,
    RESPONSES,
    coding_session,
    lines,
    reading_of,
    rollout,
    save,
    transcript_of,
)

HISTORIES = {"anthropic": ANTHROPIC, "chat": CHAT, "responses": RESPONSES}
SAMPLES = [*HISTORIES.values(), rollout(), coding_session(2).records]


@pytest.mark.parametrize("format", HISTORIES)
@pytest.mark.parametrize("shape", ["body", "list", "lines", "batch"])
def test_the_content_decides_the_format(tmp_path, format, shape):
    history = HISTORIES[format]
    body = {"model": "m", "input" if format == "responses" else "messages": history}
    content = {
        "body": json.dumps(body, indent=2),
        "list": json.dumps(history),
        "lines": lines(history),
        "batch": lines([{"custom_id": "1", "body": body}]),
    }[shape]

    transcript = transcript_of(tmp_path, content)

    assert (transcript.format, transcript.history) == (format, history)
    assert [call.length for call in transcript.calls] == [len(history) - 2, len(history)]


def test_lines_of_requests_are_a_transcript_each(tmp_path):
    reading = reading_of(tmp_path, [{"messages": CHAT}, {"input": "Hello."}])

    assert [(t.id, t.format) for t in reading.transcripts] == [
        ("sample-1", "chat"),
        ("sample-2", "responses"),
    ]


def test_a_logged_response_is_cut_down_to_a_message(tmp_path):
    response = {**ANTHROPIC[1], "id": "msg_1", "type": "message", "stop_reason": "tool_use", "usage": {}}

    assert transcript_of(tmp_path, [ANTHROPIC[0], response, ANTHROPIC[2]]).history == ANTHROPIC


@pytest.mark.parametrize("sample", SAMPLES)
@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\n" + text.replace("\n", "\n \n"),
        lambda text: "// exported\n" + text.rstrip(),
        lambda text: text.encode() + '{"role": "user", "content": "é'.encode()[:-1],
        lambda text: json.dumps([json.loads(line) for line in text.splitlines()], indent=1),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, sample, resave):
    assert transcript_of(tmp_path, resave(lines(sample))) == transcript_of(tmp_path, sample)


def test_a_last_line_cut_at_any_byte_is_noted_and_no_problem(tmp_path):
    last = json.dumps({"role": "user", "content": "😀 \\", "a": [True, None, -1.5e3]})
    for end in range(1, len(last)):
        reading = reading_of(tmp_path, lines(CHAT) + last[:end])
        assert (reading.problems, [note.line for note in reading.notes]) == ([], [5]), last[:end]


def test_half_an_emoji_is_readable(tmp_path):
    assert len(transcript_of(tmp_path, '{"role": "user", "content": "cut \\ud83d"}').history) == 1


def test_a_broken_line_is_reported_and_the_others_are_read(tmp_path):
    reading = reading_of(tmp_path, lines(CHAT[:2]) + '{"role": "us\n' + lines(CHAT[2:]))

    assert [problem.line for problem in reading.problems] == [3]
    assert reading.transcripts[0].history == CHAT


@pytest.mark.parametrize(
    ("content", "line", "cause"),
    [
        ("", None, "holds no"),
        ('{"name": "package"}', None, "holds no"),
        ('{"messages": []}', 1, "no messages"),
        ('{"messages": ["hello"]}', 1, "messages[0]"),
        ('{\n "messages": [\n  {"role": "user", "content": "a"},\n  oops\n ]\n}', 4, "not valid JSON"),
        (json.dumps({"messages": CHAT})[:-20], 1, "not valid JSON"),
        ('{"messages": [{"role": "user", "content": NaN}]}', 1, "NaN"),
        (b"\n\n\xff\xfe{}", 3, "UTF-8"),
        ('{"input": "a", "top_p": 1e999}', 1, "finite"),
        pytest.param('{"input": "a", "x": ' + "[" * 300 + "]" * 300 + "}", None, "200 levels", id="nested"),
        pytest.param("[" * 100_000, 1, "nested", id="deep"),
        pytest.param("prose\n" * 100_000, 21, "gave up", id="prose"),
    ],
)
def test_unreadable_input_names_its_line_and_cause(tmp_path, content, line, cause):
    reading = reading_of(tmp_path, content)

    assert reading.transcripts == []
    assert reading.problems[-1].line == line and cause in reading.problems[-1].text


def test_a_folder_yields_each_file_once_under_a_name_of_its_own(tmp_path):
    for name in ("a.json", "a.jsonl", "deep/a.jsonl", "notes.md"):
        save(tmp_path / name, CHAT)

    sources, notes = find([tmp_path, tmp_path / "a.json"])

    assert [source.name for source in sources] == ["a", "a-2", "deep/a"]
    assert [note.source for note in notes] == [str(tmp_path), str(tmp_path / "a.json")]


def test_other_json_in_a_folder_is_noted_and_no_problem(tmp_path):
    save(tmp_path / "agent.meta.json", '{"agentType": "explore"}')

    reading = read(find([tmp_path])[0][0])

    assert (reading.transcripts, reading.problems, len(reading.notes)) == ([], [], 1)


def places(value):
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(inner, dict | list):
            yield from places(inner)


JUNK = [
    None,
    True,
    7,
    "",
    "\ud83d",
    "record-1",
    "user",
    "assistant",
    "tool_result",
    [],
    [1],
    {},
    [{}],
    {"type": []},
]


@settings(max_examples=400, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(data=st.data())
def test_no_damage_makes_the_reader_raise_or_fall_silent(tmp_path, data):
    values = json.loads(json.dumps(data.draw(st.sampled_from(SAMPLES))))
    for _ in range(data.draw(st.integers(0, 4))):
        slots = list(places(values))
        holder, key = slots[data.draw(st.integers(0, len(slots) - 1))]
        holder[key] = json.loads(json.dumps(data.draw(st.sampled_from(JUNK))))
    content = lines(values).encode()
    at = data.draw(st.integers(0, len(content)))

    reading = reading_of(tmp_path, content[:at] + data.draw(st.binary(max_size=2)) + content[at:])

    assert reading.transcripts or reading.problems
    for transcript in reading.transcripts:
        lengths = [call.length for call in transcript.calls]
        assert transcript.history and all(isinstance(message, dict) for message in transcript.history)
        assert lengths == sorted(set(lengths)) and all(0 < n <= len(transcript.history) for n in lengths)
