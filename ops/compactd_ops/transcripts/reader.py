"""Reads one source, in whichever format its content shows."""

from itertools import chain
from pathlib import Path
from typing import Any

from compactd.errors import InvalidRequest
from compactd.limits import NESTING, too_deep
from compactd_ops.transcripts import bodies, claude_code, codex
from compactd_ops.transcripts.parsing import Log, Unreadable, Value, parse
from compactd_ops.transcripts.records import Note, Reading, Transcript
from compactd_ops.transcripts.sources import MAX_BYTES, Source, printable

_NO_TRANSCRIPT = "holds no Claude Code session, Codex rollout, request body or list of messages"


def read(source: Source) -> Reading:
    """Never raises for bad input: that is in the reading's `problems`."""
    log = Log(str(source))
    reading = log.reading
    try:
        data = source.load()
        if len(data) > MAX_BYTES:
            raise Unreadable(f"larger than the limit of {MAX_BYTES:,} bytes")
        reading.transcripts = _transcripts(list(parse(data, log)), printable(Path(source.name).name), log)
    except OSError as error:
        reading.problems.append(Note(log.source, error.strerror or str(error)))
    except InvalidRequest as error:
        reading.problems.append(Note(log.source, str(error)))
    except Unreadable as error:
        reading.problems.append(Note(log.source, error.text, error.line))

    if reading.transcripts:
        reading.notes += log.passed_over()
    elif not reading.problems and source.named:
        reading.problems.append(Note(log.source, _NO_TRANSCRIPT))
    elif not reading.problems:
        log.note(f"passed over: {_NO_TRANSCRIPT}")
    for transcript in reading.transcripts:
        transcript.id = transcript.id.encode(errors="replace").decode()
        _keep_time_moving_forward(transcript)
    return reading


def _transcripts(values: list[Value], name: str, log: Log) -> list[Transcript]:
    if len(values) == 1 and isinstance(values[0].data, list) and not bodies.body_of(values[0].data):
        values = [Value(values[0].line, data) for data in values[0].data]  # lines gathered into an array

    found: list[Transcript | None] = []
    if any(codex.is_record(value.data) for value in values):
        found = [codex.read(values, name, log)]
    elif any(claude_code.is_record(value.data) for value in values):
        found = [claude_code.read(values, name, log)]
    elif any(bodies.is_message(value.data) for value in values):
        found = [_read_lines_of_messages(values, name, log)]
    elif any(bodies.body_of(value.data) for value in values):
        for number, value in enumerate(values, 1):
            if request := bodies.body_of(value.data):
                found.append(
                    bodies.read(value, request, f"{name}-{number}" if len(values) > 1 else name, log)
                )
            else:
                log.problem("not a request, unlike other lines", value.line)
    return [transcript for transcript in found if transcript and _is_shallow(transcript, log)]


def _is_shallow(transcript: Transcript, log: Log) -> bool:
    """Checked here so that no later walk through a transcript can run out of stack."""
    level: list[Any] = [
        transcript.request,
        *(compaction.replacement for compaction in transcript.compactions),
    ]
    for _ in range(NESTING):
        inside = chain.from_iterable(held.values() if isinstance(held, dict) else held for held in level)
        if not (level := [value for value in inside if isinstance(value, dict | list)]):
            return True
    log.problem(str(too_deep("a request")), None)
    return False


def _read_lines_of_messages(values: list[Value], name: str, log: Log) -> Transcript | None:
    messages = []
    for value in values:
        if bodies.is_message(value.data):
            messages.append(value.data)
        elif isinstance(value.data, dict) and ("record_type" in value.data or "instructions" in value.data):
            log.pass_over("records that are not model input")  # the oldest Codex rollouts are bare items
        else:
            log.problem("not a message, unlike other lines", value.line)
    return bodies.read(values[0], bodies.body_of(messages) or {}, name, log)


def _keep_time_moving_forward(transcript: Transcript) -> None:
    latest = float("-inf")
    for call in transcript.calls:
        if call.time is not None:
            call.time = latest = max(latest, call.time)
