"""Claude Code sessions, as an Anthropic request.

A session is a tree of records. Its main line runs from the newest message back through each record's
parent. That walk alone misses much: a reply takes a record for each block, and each parallel call's result
hangs off its own call. So the walk only chooses the replies, which then bring their blocks and results.
"""

from collections import defaultdict
from datetime import datetime
from typing import Any

from msgspec import Struct, field

from compactd_ops.transcripts.parsing import Log, Value, seconds, shaped
from compactd_ops.transcripts.records import Call, Compaction, Json, Transcript

_KINDS = ("user", "assistant", "system", "attachment", "progress")
# Attachments whose text reached the model, and its fields. The wording around it is not recorded.
_ATTACHED_TEXT = {
    "edited_text_file": ("filename", "snippet"),
    "hook_additional_context": ("content",),
    "skill_listing": ("content",),
    "mcp_instructions_delta": ("addedBlocks",),
    "deferred_tools_delta": ("addedLines",),
    "agent_listing_delta": ("addedLines",),
}


class _Message(Struct):
    content: str | list[Json] = ""
    id: str | None = None
    model: str | None = None
    usage: Json | None = None


class _Record(Struct, rename="camel", eq=False):
    type: str = ""
    subtype: str | None = None
    uuid: str | None = None
    parent_uuid: str | None = ""  # null at a root; absent from `--output-format stream-json`, which is linear
    parent_tool_use_id: str | None = field(default=None, name="parent_tool_use_id")
    logical_parent_uuid: str | None = None
    session_id: str | None = None
    agent_id: str | None = None
    request_id: str | None = None
    timestamp: datetime | None = None
    is_sidechain: bool | None = None
    is_meta: bool | None = None
    is_compact_summary: bool | None = None
    message: _Message | None = None
    attachment: Json = {}

    @property
    def by_subagent(self) -> bool:
        return bool(self.is_sidechain or self.parent_tool_use_id)


class _Node(Struct, eq=False):
    record: _Record
    line: int
    blocks: list[Json]
    """What the model read or wrote. Empty for a record that only links others."""
    reply: "_Reply | None" = None

    @property
    def answers(self) -> list[str]:
        return [str(block.get("tool_use_id")) for block in self.blocks if block.get("type") == "tool_result"]


class _Reply(Struct, eq=False):
    parts: list[_Node] = field(default_factory=list)
    results: list[_Node] = field(default_factory=list)


def is_record(data: Any) -> bool:
    return isinstance(data, dict) and data.get("type") in _KINDS and ("uuid" in data or "message" in data)


def read(values: list[Value], name: str, log: Log) -> Transcript | None:
    nodes = _nodes(values, log)
    spoken = [node for node in nodes if node.blocks]
    if not spoken:
        return None
    _gather_replies(spoken)
    ordered = _with_replies(_main_line(nodes), spoken)
    if left := set(spoken).difference(ordered):
        first = min(node.line for node in left)
        log.note(f"passed over records off the main line, as after a rewind: {len(left)}", first)

    newest = spoken[-1].record
    session_id = newest.session_id or name
    if newest.is_sidechain:
        session_id += f"-agent-{newest.agent_id or name}"
    transcript = Transcript(
        session_id, log.source, "anthropic", {"messages": []}, [], [], bool(newest.session_id)
    )
    _write_history(transcript, ordered, log)
    return transcript


def _nodes(values: list[Value], log: Log) -> list[_Node]:
    in_tree = [value for value in values if not isinstance(value.data, dict) or is_record(value.data)]
    log.pass_over("records that are not model input", len(values) - len(in_tree))
    records = list(shaped(in_tree, _Record, log))
    if any(record.message and not record.by_subagent for _, record in records):  # else a subagent's own file
        log.pass_over("subagents' records", sum(record.by_subagent for _, record in records))
        records = [(line, record) for line, record in records if not record.by_subagent]
    nodes: dict[str | int, _Node] = {}
    for line, record in records:
        key = record.uuid or len(nodes)
        if key in nodes:
            log.pass_over("repeated records")
        else:
            nodes[key] = _Node(record, line, _blocks(record, log))
    return list(nodes.values())


def _blocks(record: _Record, log: Log) -> list[Json]:
    message = record.message
    if record.type in ("user", "assistant") and message:
        if message.model == "<synthetic>":
            log.pass_over("replies that no model wrote")
            return []
        blocks = _as_blocks(message.content)
        kept = [block for block in blocks if block.get("type") != "text" or str(block.get("text")).strip()]
        log.pass_over("blank text blocks", len(blocks) - len(kept))
        return [_without_tool_references(block) for block in kept]
    if blocks := _attached(record.attachment):
        return blocks
    log.pass_over("records that are not model input")
    return []


def _without_tool_references(block: Json) -> Json:
    """The API refuses a reference to a tool that is not defined, and a session records no definitions."""
    if block.get("type") != "tool_result" or not isinstance(block.get("content"), list):
        return block
    content = [
        {"type": "text", "text": f"Loaded tool: {part.get('tool_name')}"}
        if part.get("type") == "tool_reference"
        else part
        for part in _as_blocks(block["content"])
    ]
    return {**block, "content": content}


def _as_blocks(content: Any) -> list[Json]:
    parts = content if isinstance(content, list) else [content]
    return [part if isinstance(part, dict) else {"type": "text", "text": str(part)} for part in parts]


def _attached(attachment: Json) -> list[Json]:
    kind = str(attachment.get("type"))
    if kind == "queued_command" and attachment.get("prompt"):  # typed while the agent worked
        return _as_blocks(attachment["prompt"])
    found = [attachment[name] for name in _ATTACHED_TEXT.get(kind, ()) if attachment.get(name)]
    text = "\n".join(str(block.get("text", "")) for value in found for block in _as_blocks(value))
    return _as_blocks(f"<system-reminder>\n{kind}: {text}\n</system-reminder>") if text else []


def _gather_replies(spoken: list[_Node]) -> None:
    """Gives each block of a reply, and the first result of each of its calls, the same `reply`."""
    replies: dict[object, _Reply] = defaultdict(_Reply)
    unanswered: dict[str, _Reply] = {}
    early: dict[str, _Node] = {}  # a quick tool's result can be written before its call

    def attach(result: _Node, reply: _Reply) -> None:
        if result.reply is None:
            result.reply = reply
            reply.results.append(result)

    called: set[str] = set()
    for node in spoken:
        record = node.record
        if record.type == "assistant" and record.message:
            node.reply = replies[(record.message.id, record.request_id) if record.message.id else node]
            node.reply.parts.append(node)
            for call in (str(block.get("id")) for block in node.blocks if block.get("type") == "tool_use"):
                called.add(call)
                if call in early:
                    attach(early.pop(call), node.reply)
                else:
                    unanswered[call] = node.reply
        else:
            for call in node.answers:
                if call in unanswered:
                    attach(node, unanswered.pop(call))
                elif call not in called:
                    early[call] = node


def _main_line(nodes: list[_Node]) -> list[_Node]:
    """From the root to the newest message. Where a parent is missing, the message before stands in."""
    places = {node.record.uuid: place for place, node in enumerate(nodes) if node.record.uuid}

    def message_before(place: int) -> int | None:
        return next((earlier for earlier in range(place - 1, -1, -1) if nodes[earlier].blocks), None)

    walked: dict[int, _Node] = {}
    earliest = len(nodes)
    place = message_before(earliest)
    while place is not None:
        walked[place] = nodes[place]
        earliest = min(earliest, place)
        record = nodes[place].record
        parent = record.parent_uuid or record.logical_parent_uuid
        continues = (
            record.subtype == "compact_boundary" or record.is_compact_summary or record.parent_uuid == ""
        )
        if parent in places and places[parent] not in walked:
            place = places[parent]
        else:
            place = message_before(earliest) if parent or continues else None
    return list(reversed(walked.values()))


def _with_replies(line: list[_Node], spoken: list[_Node]) -> list[_Node]:
    """The line's messages, with each reply whole and followed by its results."""
    on_line = set(line)
    injected: dict[str | None, list[_Node]] = defaultdict(list)
    for node in spoken:
        if node not in on_line and not node.reply and (node.record.is_meta or node.record.attachment):
            injected[node.record.parent_uuid].append(node)

    ordered: dict[_Node, None] = {}
    for node in line:
        if node.reply and node not in ordered:
            beside = [result.record.uuid for result in node.reply.results if result not in on_line]
            followers = [follower for uuid in beside for follower in injected[uuid]]
            ordered.update(dict.fromkeys([*node.reply.parts, *node.reply.results, *followers]))
        elif node.blocks:
            ordered[node] = None
    return list(ordered)


def _write_history(transcript: Transcript, ordered: list[_Node], log: Log) -> None:
    history = transcript.history
    previous: _Node | None = None
    for node in ordered:
        role = "assistant" if node.record.type == "assistant" else "user"
        message = {"role": role, "content": list(node.blocks)}
        if node.record.is_compact_summary and history:
            log.pass_over("the harness's own summaries of messages that are kept")
            transcript.compactions.append(Compaction(len(history), [message]))
        elif node.reply and previous and previous.reply is node.reply and history[-1]["role"] == role:
            history[-1]["content"] += node.blocks
        else:
            if role == "assistant" and node.reply:
                _record_call(transcript, node.reply)
            history.append(message)
        previous = node


def _record_call(transcript: Transcript, reply: _Reply) -> None:
    # Each block's record repeats the usage, and only the last one counts all of the output.
    last = reply.parts[-1].record.message or _Message()
    if last.model:
        transcript.request["model"] = last.model
    if transcript.history:
        time = seconds(reply.parts[0].record.timestamp)
        transcript.calls.append(Call(len(transcript.history), time, last.model, last.usage))
