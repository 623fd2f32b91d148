"""Codex rollouts, as a Responses request."""

from datetime import datetime
from typing import Any

from msgspec import Struct

from compactd_ops.transcripts.bodies import by_model
from compactd_ops.transcripts.parsing import Log, Value, seconds, shaped
from compactd_ops.transcripts.records import Call, Compaction, Json, Transcript

_HARNESS_FIELDS = ("internal_chat_message_metadata_passthrough",)
_HARNESS_ITEMS = ("ghost_snapshot", "other")


class _Record(Struct):
    type: str
    payload: Json
    timestamp: datetime | None = None


class _Instructions(Struct):
    text: str = ""


class _Meta(Struct):
    id: str = ""
    base_instructions: _Instructions | str | None = None
    history_base: Any = None


class _Turn(Struct):
    model: str | None = None


class _Compacted(Struct):
    message: str = ""
    replacement_history: list[Json] | None = None


class _Usage(Struct):
    input_tokens: int = 0
    cached_input_tokens: int = 0
    output_tokens: int = 0
    reasoning_output_tokens: int = 0


class _Counts(Struct):
    last_token_usage: _Usage | None = None


class _TokenCount(Struct):
    info: _Counts | None = None


def is_record(data: Any) -> bool:
    return isinstance(data, dict) and "payload" in data and data.get("type") in _Rollout.KINDS


def read(values: list[Value], name: str, log: Log) -> Transcript | None:
    rollout = _Rollout(log)
    for line, record in shaped(values, _Record, log):
        rollout.add(record, line)
    if not rollout.history:
        return None
    instructions = rollout.meta.base_instructions
    settings = {
        "model": rollout.model,
        "instructions": instructions.text if isinstance(instructions, _Instructions) else instructions,
    }
    request: Json = {**{key: value for key, value in settings.items() if value}, "input": rollout.history}
    id = rollout.meta.id
    return Transcript(
        id or name, log.source, "responses", request, rollout.calls, rollout.compactions, bool(id)
    )


class _Rollout:
    KINDS = ("session_meta", "response_item", "turn_context", "compacted", "event_msg")

    def __init__(self, log: Log) -> None:
        self.log = log
        self.meta = _Meta()
        self.model: str | None = None
        self.history: list[Json] = []
        self.calls: list[Call] = []
        self.compactions: list[Compaction] = []
        self.replying = False
        self.last_usage: _Usage | None = None

    def add(self, record: _Record, line: int) -> None:
        payload = Value(line, record.payload)
        match record.type, record.payload.get("type"):
            case "response_item", kind if kind not in _HARNESS_ITEMS:
                self.add_item(record)
            case "session_meta", _:
                if not self.meta.id and (meta := self.log.convert(payload, _Meta)):
                    self.meta = meta  # a fork repeats its parent's after its own
                    if meta.history_base:
                        self.log.note("the session's beginning is in another rollout and is left out", line)
            case "turn_context", _:
                if turn := self.log.convert(payload, _Turn):
                    self.model = turn.model or self.model
            case "compacted", _:
                if compacted := self.log.convert(payload, _Compacted):
                    self.add_compaction(compacted)
            case "event_msg", "token_count":
                if (count := self.log.convert(payload, _TokenCount)) and count.info:
                    self.add_usage(count.info.last_token_usage)
            case "event_msg", "thread_rolled_back":
                self.log.note("turns were rolled back here; the history keeps them", line)
            case _:
                self.log.pass_over("records that are not model input")

    def add_item(self, record: _Record) -> None:
        written = by_model(record.payload)
        if written and not self.replying and self.history:
            self.calls.append(Call(len(self.history), seconds(record.timestamp), self.model))
        self.replying = written
        self.history.append(_as_input(record.payload))

    def add_usage(self, usage: _Usage | None) -> None:
        # A count follows its reply, sometimes after the tools' output, and is repeated at the next turn.
        if usage is None or not usage.input_tokens or usage == self.last_usage:
            return
        self.last_usage, self.replying = usage, False
        if self.calls and self.calls[-1].usage is None:
            self.calls[-1].usage = {
                "input_tokens": usage.input_tokens,
                "input_tokens_details": {"cached_tokens": usage.cached_input_tokens},
                "output_tokens": usage.output_tokens,
                "output_tokens_details": {"reasoning_tokens": usage.reasoning_output_tokens},
            }

    def add_compaction(self, compacted: _Compacted) -> None:
        summary: Json = {"type": "message", "role": "user", "content": compacted.message}
        replacement = [_as_input(item) for item in compacted.replacement_history or [summary]]
        self.replying = False
        if self.history:
            self.log.pass_over("the harness's own summaries of messages that are kept")
            self.compactions.append(Compaction(len(self.history), replacement))
        else:
            self.history += replacement


def _as_input(item: Json) -> Json:
    """Codex writes null where the API wants a field left out."""
    return {key: value for key, value in item.items() if value is not None and key not in _HARNESS_FIELDS}
