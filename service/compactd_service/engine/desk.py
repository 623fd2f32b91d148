"""One command's access to messages: it reads the stored ones, and collects the new ones with their facts."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from msgspec import DecodeError, json

from compactd import limits
from compactd.errors import InvalidRequest
from compactd.fingerprint import fingerprint, hashed
from compactd.marks import Message, blocks_of, unmarked
from compactd.wire import Call, Usage
from compactd_service import tokens
from compactd_service.engine.media import media_tokens
from compactd_service.engine.records import Facts, Size
from compactd_service.engine.session import Session
from compactd_service.engine.words import holds_note, is_reference, typed_in
from compactd_service.formats import FORMATS
from compactd_service.formats.parts import Kind, Part, Role
from compactd_service.models import model_named

Fetch = Callable[[Sequence[bytes]], Sequence[bytes]]
"""Returns the session's stored bodies for these keys."""

PART_TOKENS = 4  # the framing of a block
_EXACTLY_COUNTED_BYTES = 2 * 2**20  # of one request, newest first; older text is about to leave anyway
# An addition of about a twentieth to a view that the provider has just counted is only estimated. That is
# several times quicker, moves the size by a percent at worst, and the next report corrects it.
_SLIGHT_BYTES_PER_TOKEN, _SLIGHT_BYTES = 0.2, 16_000
_ENCRYPTED_CHARACTERS_PER_TOKEN = 5


class Desk:
    def __init__(self, session: Session, fetch: Fetch, call: Call, now: float = 0.0) -> None:
        self.session, self.now = session, now
        self.format, self.model = FORMATS[call.format], model_named(call.model)
        self.pins = session.pins
        self.new_facts: dict[bytes, Facts] = {}
        self.new_bodies: dict[bytes, bytes] = {}
        self._fetch = fetch
        self._bodies: dict[bytes, bytes] = {}
        self._read: dict[bytes, tuple[Message, list[Part]]] = {}

    def facts(self, key: bytes) -> Facts:
        return self.session.facts.get(key) or self.new_facts[key]

    def weigh(self, size: Size) -> float:
        return self.model.ratio * size.text + self.model.per_call * size.calls + size.media

    def load(self, keys: Iterable[bytes]) -> None:
        """Fetches many bodies in one go."""
        if missing := [key for key in dict.fromkeys(keys) if key not in self._bodies]:
            self._bodies.update(zip(missing, self._fetch(missing), strict=True))

    def body(self, key: bytes) -> bytes:
        if key not in self._bodies:
            self.load([key])
        return self._bodies[key]

    def read(self, key: bytes) -> tuple[Message, list[Part]]:
        if key not in self._read:
            message = json.decode(self.body(key))
            self._read[key] = message, self.format.read(message)[1]
        return self._read[key]

    def parts(self, key: bytes) -> list[Part]:
        return self.read(key)[1]

    def receive(
        self, bodies: Sequence[bytes], first_index: int, usage: Usage | None = None, old: bool = False
    ) -> list[bytes]:
        """Checks and counts the caller's new messages, and returns their keys. `old`: more will follow."""
        keys, left = [], sum(map(len, bodies))
        limits.check_history(first_index + len(bodies), left)
        is_slight = usage is not None and left <= min(usage.prompt * _SLIGHT_BYTES_PER_TOKEN, _SLIGHT_BYTES)
        for index, body in enumerate(bodies, first_index):
            left -= len(body)
            count = tokens.estimate if old or is_slight or left > _EXACTLY_COUNTED_BYTES else tokens.count
            try:
                message, body = _decoded(body)
                keys.append(self._add(message, body, None, count))
            except InvalidRequest as error:
                raise type(error)(f"{self.format.field}[{index}]{error}") from None
        return keys

    def claim(self, keys: Iterable[bytes]) -> bool:
        """Takes up messages that were sent ahead. False if the session lacks one."""
        for key in keys:
            if key not in self.session.facts and key not in self.new_facts:
                if key not in self.session.received:
                    return False
                self.new_facts[key] = self.session.received[key]
        return True

    def key_of(self, body: bytes, checked: bool = False) -> bytes:
        """`checked`: it must be a message of the desk's format, which is known once there is a history."""
        try:
            message, _ = _decoded(body)
            if checked:
                self.format.read(message)
            elif not (isinstance(message, dict) and message):
                raise InvalidRequest(f" must be an object with fields, not {message!r:.60}")
        except InvalidRequest as error:
            raise type(error)(f"message{error}") from None
        return fingerprint(message)

    def worth_storing(self, keys: Iterable[bytes]) -> tuple[dict[bytes, Facts], dict[bytes, bytes]]:
        """The new ones among `keys`. Drafts that were given up are left behind."""
        facts = {key: self.new_facts[key] for key in keys if key in self.new_facts}
        return facts, {key: self.new_bodies[key] for key in facts if key in self.new_bodies}

    def write(self, message: Message, counts: Sequence[int] | None = None) -> bytes:
        """Stores a message of compactd's own. `counts` are its parts' tokens, if they are known."""
        return self._add(message, json.encode(message), counts, tokens.count)

    def write_text(self, text: str) -> bytes:
        body = text.encode()
        key = hashed(body)
        self._bodies[key] = self.new_bodies[key] = body
        return key

    def receive_frame(self, body: bytes) -> tuple[bytes, bytes]:
        """Returns the frame's key, and a hash of the part of it that thinking and the cache are bound to."""
        try:
            frame, _ = _decoded(body)
            system = blocks_of(unmarked(frame.get("system") or frame.get("instructions") or []))
            tools = unmarked([*(frame.get("tools") or ()), *(frame.get("functions") or ())])
        except (InvalidRequest, AttributeError, TypeError) as error:
            raise InvalidRequest(f"the system prompt or tools cannot be read: {error}") from None
        loaded = [tool for tool in tools if not (isinstance(tool, dict) and tool.get("defer_loading"))]
        key = hashed(body)
        self._bodies[key] = body
        if key not in self.session.facts:
            text = tokens.count(flattened(system) + json.encode(loaded).decode()) if system or loaded else 0
            self.new_facts[key] = Facts(Role.SYSTEM, Size(text, len(body)), (), self.now)
            self.new_bodies[key] = body
        return key, hashed(b"".join([fingerprint(system), *sorted(map(fingerprint, loaded))]))

    def _add(
        self, message: Message, body: bytes, counts: Sequence[int] | None, count: Callable[[str], int]
    ) -> bytes:
        role, parts = self.format.read(message)
        key = fingerprint(message)
        if key not in self.session.facts and key not in self.new_facts:
            if counts is None or len(counts) != len(parts):
                counts = [part_tokens(part, count) for part in parts]
            self.new_facts[key] = self._describe(role, parts, counts, len(body))
            self.new_facts[key].flawed = self.format.mended(message) is not message
            self.new_bodies[key] = body
        self._bodies.setdefault(key, body)
        self._read.setdefault(key, (message, parts))
        return key

    def _describe(self, role: Role, parts: list[Part], counts: Sequence[int], length: int) -> Facts:
        facts = Facts(role, Size(), tuple(counts), self.now)
        calls, results = [], []
        media = images = 0
        for part, count in zip(parts, counts, strict=True):
            kind = part.kind
            if kind is Kind.RESULT:
                results.append(part.call_id)
                facts.longest = max(facts.longest, len(part.text))
                facts.refers |= is_reference(part.text)
            else:
                if kind is Kind.CALL:
                    calls.append(part)
                elif kind is Kind.TEXT:
                    if role is Role.USER and (words := typed_in(part.text)):
                        facts.typed += 1 + count * len(words) // len(part.text)
                    facts.is_note |= role is Role.USER and holds_note(part.text)
                elif kind is Kind.THINKING:
                    facts.thinking = True
                elif kind is Kind.MEDIA:
                    facts.typed += role is Role.USER
                elif part.call_id:
                    facts.links += (part.call_id,)
            if part.media:
                media += self.media_tokens(part)
                images += len(part.media)
            if part.running:
                facts.opens += (part.call_id,)
            facts.essential |= part.essential
            facts.citable += part.citable
        if calls:
            facts.calls, facts.tools = tuple(c.call_id for c in calls), tuple({c.name: 0 for c in calls})
        facts.results = tuple(results)
        facts.size = Size(sum(counts), length, len(calls), media, images)
        return facts

    def media_tokens(self, part: Part) -> int:
        return sum(media_tokens(media, self.model) for media in part.media)


def part_tokens(part: Part, count: Callable[[str], int] = tokens.count) -> int:
    total = PART_TOKENS + (count(part.text) if part.text else 0)
    if part.input is not None:
        total += count(f"{part.name}\n{flattened(part.input)}")
    return total


def flattened(value: Any) -> str:
    """Keys and values as a model reads them, without JSON's escapes."""
    pieces, stack = [], [value]
    while stack:
        item = stack.pop()
        if isinstance(item, str):
            pieces.append(item)
        elif isinstance(item, dict):
            for key, inner in reversed(item.items()):
                if isinstance(inner, str) and key.startswith("encrypted"):
                    inner = " a" * (len(inner) // _ENCRYPTED_CHARACTERS_PER_TOKEN)
                stack += inner, key
        elif isinstance(item, list):
            stack += reversed(item)
        else:
            pieces.append(str(item))
    return "\n".join(pieces)


def _is_too_deep(values: Iterable[Any], levels: int) -> bool:
    for value in values:
        kind = type(value)
        if (kind is dict or kind is list) and (
            not levels or _is_too_deep(value.values() if kind is dict else value, levels - 1)
        ):
            return True
    return False


def _decoded(body: bytes) -> tuple[Any, bytes]:
    """A message and its JSON, both without cache marks."""
    try:
        message = json.decode(body)
    except (DecodeError, UnicodeDecodeError) as error:
        raise InvalidRequest(f" is not JSON: {error}") from None
    except RecursionError:
        raise limits.too_deep("") from None
    if _is_too_deep([message], limits.NESTING):
        raise limits.too_deep("")
    if b'"cache_control"' in body or b'"prompt_cache_breakpoint"' in body:
        message = unmarked(message)
        body = json.encode(message)
    return message, body
