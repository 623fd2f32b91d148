"""Generated transcripts, in the shapes that harnesses write."""

import json
from datetime import UTC, datetime

from compactd_ops.transcripts import Source, read

MODEL = "claude-sonnet-4-6"


def stamp(seconds):
    return datetime.fromtimestamp(1_800_000_000 + seconds, UTC).isoformat().replace("+00:00", "Z")


def text(words):
    return {"type": "text", "text": words}


def call(id, name="Read", **input):
    return {"type": "tool_use", "id": id, "name": name, "input": input}


def result(id, content="done"):
    return {"type": "tool_result", "tool_use_id": id, "content": content}


class ClaudeCode:
    """Writes a session's records. Each one's parent is the record before, unless it is given."""

    def __init__(self):
        self.records, self.last, self.clock = [], None, 0

    def add(self, type, **fields):
        uuid = f"record-{len(self.records)}"
        self.clock += 2
        link = {"uuid": uuid, "parentUuid": self.last, "sessionId": "abc", "timestamp": stamp(self.clock)}
        self.records.append({"type": type, **link, **fields})
        self.last = uuid
        return uuid

    def user(self, content, **fields):
        return self.add("user", message={"role": "user", "content": content}, **fields)

    def assistant(self, id, block, model=MODEL, usage=None, **fields):
        message = {"id": id, "role": "assistant", "model": model, "content": [block], "stop_reason": None}
        return self.add("assistant", message={**message, "usage": usage}, **fields)


def source_file(number, lines=60):
    return "\n".join(f"limit_{number}_{line} = scale(reading_{number}, {line * 7})" for line in range(lines))


def coding_session(rounds=30):
    """Reads a new file in each round."""
    session = ClaudeCode()
    session.user("Tidy the sensor limits.")
    for number in range(rounds):
        session.assistant(f"msg_{number}", call(f"toolu_{number}", file_path=f"src/sensor_{number}.py"))
        session.user([result(f"toolu_{number}", source_file(number))])
    return session


def codex(type, **payload):
    return {"timestamp": stamp(0), "type": type, "payload": payload}


def item(kind, **fields):
    return {**codex("response_item"), "payload": {"type": kind, **fields}}


def event(kind, **fields):
    return {**codex("event_msg"), "payload": {"type": kind, **fields}}


def said(role, words):
    kind = "output_text" if role == "assistant" else "input_text"
    return item("message", role=role, content=[{"type": kind, "text": words}])


def counted(tokens):
    usage = {"input_tokens": tokens, "cached_input_tokens": 5, "output_tokens": 9}
    return event("token_count", info={"last_token_usage": usage})


def rollout():
    return [
        codex("session_meta", id="thread-1", base_instructions={"text": "Be brief."}),
        codex("turn_context", model="gpt-5.5"),
        said("user", "List the files."),
        event("user_message", message="List the files."),
        event("token_count", info=None),
        item("reasoning", summary=[], content=None, encrypted_content="opaque"),
        item("function_call", name="shell", arguments='{"cmd": "ls"}', call_id="call_1"),
        item("function_call_output", call_id="call_1", output="a.py"),
        counted(100),
        said("assistant", "There is one."),
        counted(130),
    ]


CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "List the files, café."},
    {
        "role": "assistant",
        "content": None,
        "tool_calls": [{"id": "c1", "type": "function", "function": {"name": "ls", "arguments": "{}"}}],
    },
    {"role": "tool", "tool_call_id": "c1", "content": "a.py"},
]
ANTHROPIC = [
    {"role": "user", "content": "List the files."},
    {"role": "assistant", "content": [call("t1")]},
    {"role": "user", "content": [result("t1")]},
]
RESPONSES = [
    {"role": "user", "content": "List the files."},
    {"type": "function_call", "name": "ls", "arguments": "{}", "call_id": "c1"},
    {"type": "function_call_output", "call_id": "c1", "output": "a.py"},
]


def lines(values):
    return "".join(json.dumps(value) + "\n" for value in values)


def save(path, content):
    content = lines(content) if isinstance(content, list) else content
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def reading_of(folder, content):
    return read(Source(str(save(folder / "sample.txt", content)), "sample"))


def transcript_of(folder, content):
    reading = reading_of(folder, content)
    assert reading.problems == []
    (transcript,) = reading.transcripts
    return transcript
