"""Reads originals back: as events, as a transcript, by handle or by search."""

import re
from collections.abc import Iterator

from compactd.errors import InvalidRequest, UnknownHandle
from compactd.report import Hit
from compactd_service.engine.desk import Desk, flattened
from compactd_service.engine.events import Event, Exchange, Said
from compactd_service.engine.handles import HANDLE, part_handle
from compactd_service.engine.shorten import shorten
from compactd_service.engine.words import typed_in
from compactd_service.formats.parts import Kind, Part, Role

_EXCERPT_MARGIN = 100
_SEARCH_BATCH = 200


def events_in(desk: Desk, history: list[bytes], start: int, stop: int, first_round: int = 0) -> list[Event]:
    desk.load(history[start:stop])
    events: list[Event] = []
    calls: dict[str, Exchange] = {}
    round, replying = first_round, start > 0
    for key in history[start:stop]:
        facts = desk.facts(key)
        round += facts.role is Role.ASSISTANT and not replying
        replying = facts.role is Role.ASSISTANT
        for position, (part, tokens) in enumerate(zip(desk.parts(key), facts.parts, strict=True)):
            handle = part_handle(key, position, len(facts.parts))
            if part.kind is Kind.CALL:
                calls[part.call_id] = Exchange(round, part.name, part.input, handle, tokens)
                events.append(calls[part.call_id])
            elif part.kind is Kind.RESULT and (call := calls.get(part.call_id)):
                call.output, call.output_handle, call.output_tokens = part.text, handle, tokens
                call.failed, call.running = part.failed, part.running
            elif part.kind is Kind.TEXT and facts.role is not Role.SYSTEM:
                text = part.text if replying else typed_in(part.text)
                events += [Said(round, not replying, text, handle)] if text else []
    return events


def text_of(part: Part) -> str:
    if part.kind is Kind.CALL or part.kind is Kind.OPAQUE:
        return _arguments(part.input)
    return "\n".join(filter(None, [part.text, *(f"[{media.kind}]" for media in part.media)]))


def _arguments(value: object) -> str:
    if not isinstance(value, dict):
        return flattened(value)
    return "\n".join(f"{name}: {flattened(argument)}" for name, argument in value.items())


def label(role: Role, part: Part) -> str:
    if part.kind is Kind.CALL:
        return f"call to {part.name}"
    if part.kind is Kind.RESULT:
        return "failed tool result" if part.failed else "tool result"
    if part.kind is Kind.THINKING:
        return "thinking"
    if role is Role.USER and part.kind is Kind.TEXT and not typed_in(part.text):
        return "harness"
    return role.name.lower()


def _labelled(desk: Desk, key: bytes) -> Iterator[tuple[Part, str, str]]:
    facts = desk.facts(key)
    for position, part in enumerate(desk.parts(key)):
        yield part, label(facts.role, part), part_handle(key, position, len(facts.parts))


def transcript(desk: Desk, keys: list[bytes], longest_part: int | None = None) -> str:
    desk.load(keys)
    sections = []
    for key in keys:
        for part, what, handle in _labelled(desk, key):
            if part.kind is not Kind.THINKING and (text := text_of(part)):
                text = shorten(text, longest_part, f"recall {handle}") if longest_part else text
                sections.append(f"[{what} {handle}]\n{text}")
    return "\n\n".join(sections)


def resolve(desk: Desk, handle: str) -> tuple[list[bytes], int | None]:
    """The messages behind a handle, and the position of the part if it names one."""
    session = desk.session
    if found := HANDLE.fullmatch(handle.strip()):
        start, part, length = bytes.fromhex(found[1]), found[2], found[3]
        known = session.by_history if length else session.facts
        key = next((key for key in known if key.startswith(start)), None)
        if key and length:
            state = session.state(session.by_history[key])
            stop = state.chain.index(key) + 1
            if 0 < int(length) <= stop:
                return state.history[stop - int(length) : stop], None
        elif key and part and 0 < int(part) <= len(session.facts[key].parts):
            return [key], int(part) - 1
        elif key and not part and (session.facts[key].parts or session.facts[key].flawed):  # not a frame
            return [key], None
    raise UnknownHandle(
        f"this session holds nothing under the handle {handle!r:.80}; originals do not expire by themselves, "
        "so check the handle or search before repeating a call"
    )


def recall(desk: Desk, handle: str) -> str:
    keys, position = resolve(desk, handle)
    if position is None and (len(keys) > 1 or len(desk.parts(keys[0])) != 1):
        return transcript(desk, keys)
    return text_of(desk.parts(keys[0])[position or 0])


def search(desk: Desk, originals: list[tuple[int, bytes]], text: str, limit: int) -> list[Hit]:
    """From the last of `originals` back. Each is a message's index and key."""
    if not text.strip():
        raise InvalidRequest("text must hold something to search for")
    pattern = re.compile(re.escape(text), re.IGNORECASE)
    hits: list[Hit] = []
    newest_first = originals[::-1]
    for done, (index, key) in enumerate(newest_first):
        if done % _SEARCH_BATCH == 0:
            desk.load(key for _, key in newest_first[done : done + _SEARCH_BATCH])
        for part, what, handle in _labelled(desk, key):
            if found := pattern.search(content := text_of(part)):
                excerpt = content[max(0, found.start() - _EXCERPT_MARGIN) : found.end() + _EXCERPT_MARGIN]
                hits.append(Hit(handle, index, what, excerpt))
        if len(hits) >= limit:
            break
    return hits[:limit]
