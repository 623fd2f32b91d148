"""Reads a tool call by the shape of its input: a command, a patch, an edit, a write or a read."""

import re
import shlex
from collections.abc import Sequence
from itertools import islice
from typing import Any, TypeGuard

from msgspec import Struct, field
from msgspec.structs import replace

from ...tokens import estimate
from ..events import Event, Exchange, Said
from .commands import Command, parse
from .effects import Changed, Effect, Replaced, Shown, Written
from .patches import PATCH_START, patch_effects, patched_files
from .results import LONGEST_TEXT, body_of, failed, number_prefix, numbered_lines, plain_lines
from .shell import diffs_the_tree, shell_effects

_MOST_STRINGS = 200
_LONGEST_TITLE = 1_000
_SHORTEST_PLAN = 1_000  # characters of code
_LONGEST_WORDING = 20_000
_GLANCED_LINES = 5
_LEADING_CD = re.compile(r"^cd \S+ ?(?:&&|;|\n)")
_PATH_KEYS = ("file_path", "path", "filePath", "filepath", "file", "filename", "target_file", "absolute_path")
_OTHER_PATH_KEYS = ("notebook_path", "relative_path", "source", "destination")
_OLD_KEYS = ("old_string", "oldText", "old_str", "oldString", "old_text", "old", "search")
_NEW_KEYS = ("new_string", "newText", "new_str", "newString", "new_text", "new", "replace")
_CONTENT_KEYS = ("content", "contents", "file_text", "text")
_OTHER_EDIT_KEYS = ("insert_line", "new_source", "code_edit", "diff", "patch", "destination", *_NEW_KEYS)
_RANGE_KEYS = ("offset", "start_line", "startLine", "line")
_REMOVED = re.compile(r"\b(?:deleted|removed|moved|renamed)\b", re.IGNORECASE)
_DECLINED = re.compile(r"tool use was rejected|rejected by (?:the )?user", re.IGNORECASE)
_EXTENSION = re.compile(r"\.[A-Za-z]\w{0,9}$")


class Call(Struct):
    """An exchange, read once."""

    exchange: Exchange
    strings: list[str]
    command: Command | None
    files: list[str]
    body: str
    failed: bool
    effects: list[Effect]

    is_mostly_input: bool = False
    """Whether the text that matters is what the agent wrote, rather than what came back."""
    names: set[bytes] = field(default_factory=set)
    """Those in its input."""

    @property
    def tokens(self) -> int:
        return self.exchange.input_tokens + self.exchange.output_tokens

    @property
    def handle(self) -> str:
        return self.exchange.input_handle if self.is_mostly_input else self.exchange.output_handle

    def question(self) -> tuple[str, str]:
        """The same for two calls of which the later gives a newer answer."""
        return self.exchange.tool, self.command.text if self.command else repr(self.strings)

    def diffs_the_tree(self) -> bool:
        return self.command is not None and diffs_the_tree(self.command)

    def wording(self) -> str:
        return "\n".join(self.strings)[:_LONGEST_WORDING]

    def density(self) -> float:
        """Tokens for each character of the text that the call showed or wrote."""
        exchange = self.exchange
        if self.is_mostly_input:
            characters = sum(map(len, self.strings))
            if characters < LONGEST_TEXT:
                return exchange.input_tokens / (characters + 1)
            return estimate(self.wording()) / _LONGEST_WORDING
        tokens, characters = float(exchange.output_tokens), len(exchange.output)
        if self.effects and (prefix := number_prefix(self.body)):
            lines = self.body.count("\n") * characters / len(self.body)
            tokens -= lines * (4 if prefix[0] == " " else 1.6)
            characters -= round(lines * max(len(prefix), 4))
        return max(tokens / max(characters, 1), 0.1)

    def title(self, length: int = 140) -> str:
        """One line that says which call this was."""
        if self.command:
            return "$ " + shortened(_LEADING_CD.sub("", self.command.text[:1_000]), length)
        if not self.exchange.tool:
            return "an earlier reply"
        arguments = ", ".join(text[:length] for text in self.strings[:3] if text)
        return f"{shortened(self.exchange.tool, 60)}({shortened(arguments, length)})"


def shortened(text: str, length: int) -> str:
    line = " ".join(text[: 2 * length].split())
    return line if len(line) <= length and len(text) <= 2 * length else line[:length] + "…"


def files_named(tool_input: Any) -> list[str]:
    """The paths that a call names, in order."""
    return _files(tool_input, _strings(tool_input), _command(tool_input))


class Deed(Struct):
    """What a call did, in brief."""

    wording: str
    files: list[str]
    changed: list[str]
    only_looks: bool
    failed: bool


def deed(exchange: Exchange) -> Deed:
    call = _read(replace(exchange, output="", failed=failed(exchange)), "")  # what it showed is slow to read
    changed = [] if call.failed else [e.path for e in call.effects if is_change(e) and "*" not in e.path]
    only_looks = call.command.only_looks() if call.command else bool(call.files)
    return Deed(call.title(_LONGEST_TITLE), call.files, changed, only_looks and not changed, call.failed)


def is_change(effect: Effect) -> TypeGuard[Written | Replaced | Changed]:
    return isinstance(effect, Written | Replaced | Changed)


def calls_in(events: Sequence[Event]) -> list[Call]:
    """Of a file that is later read whole again, only the first lines are taken in."""
    calls = []
    read_whole: dict[str, Any] = {}
    for event in reversed(events):
        if isinstance(event, Said):
            calls += _plans_in(event)
            continue
        path, output = _path(event.input), event.output
        if path and read_whole.get(path) == event.input:
            output = "\n".join(output.split("\n", _GLANCED_LINES)[:_GLANCED_LINES])
        calls.append(call := _read(event, body_of(output)))
        if path and any(isinstance(effect, Shown) and effect.whole for effect in call.effects):
            read_whole[path] = event.input
    return calls[::-1]


def _read(exchange: Exchange, body: str) -> Call:
    strings, command = _strings(exchange.input), _command(exchange.input)
    files = _files(exchange.input, strings, command)
    call = Call(exchange, strings, command, files, body, failed(exchange), [])
    call.effects = _effects(call)
    call.is_mostly_input = any(isinstance(effect, Written | Replaced) for effect in call.effects) or (
        not call.effects and exchange.input_tokens > max(2 * exchange.output_tokens, 100)
    )
    return call


def _plans_in(said: Said) -> list[Call]:
    """A reply that holds code, read like the input of a call: the agent often writes that code next."""
    text = said.text[:_LONGEST_WORDING]
    if said.by_person or sum(map(len, text.split("```")[1::2])) < _SHORTEST_PLAN:
        return []
    exchange = Exchange(said.round, "", text, said.handle, estimate(text), output_handle=said.handle)
    return [Call(exchange, [text], None, [], "", failed=False, effects=[], is_mostly_input=True)]


def _strings(tool_input: Any) -> list[str]:
    strings, values = [], [tool_input]
    for value in values:
        if isinstance(value, str):
            strings.append(value[:LONGEST_TEXT])
        elif isinstance(value, dict | list):
            items = value.values() if isinstance(value, dict) else value
            values += islice(items, max(_MOST_STRINGS - len(values), 0))
        elif isinstance(value, int | float) and not isinstance(value, bool):
            strings.append(str(value))
    return strings


def _text(fields: Any, keys: tuple[str, ...]) -> str | None:
    if isinstance(fields, dict):
        for key in keys:
            if key in fields and isinstance(value := fields[key], str):
                return value
    return None


def _path(fields: Any) -> str | None:
    path = _text(fields, _PATH_KEYS) or _text(fields, _OTHER_PATH_KEYS)
    return path if path and len(path) < 1_000 and "\n" not in path else None


def _command(fields: Any) -> Command | None:
    if (
        not isinstance(fields, dict)
        or not (line := fields.get("command") or fields.get("cmd"))
        or _path(fields)
    ):
        return None
    if isinstance(line, list):
        words = [str(word) for word in line[:_MOST_STRINGS]]
        line = words[-1] if words[1:2] in (["-c"], ["-lc"]) else shlex.join(words)
    if not isinstance(line, str) or PATCH_START in line:
        return None
    return parse(line[:LONGEST_TEXT], _text(fields, ("workdir", "cwd")) or "")


def _files(fields: Any, strings: list[str], command: Command | None) -> list[str]:
    if command:
        paths = command.files()
    elif path := _path(fields):
        paths = [path] if _EXTENSION.search(path[-12:]) or len(strings) == 1 or "path" not in fields else []
    else:
        paths = [path for text in strings for path in patched_files(text)]
    return list(dict.fromkeys(paths))


def _effects(call: Call) -> list[Effect]:
    fields = call.exchange.input
    if call.command:
        if _DECLINED.search(call.exchange.output, 0, 100) and call.failed:
            return []
        return shell_effects(call.command, call.body, call.failed)
    if call.failed:
        return []
    if path := _path(fields):
        effects = _edits(path, fields) or _reads(path, call)
    else:
        effects = [effect for text in call.strings for effect in patch_effects(text)]
    if call.exchange.running or any(len(text) >= LONGEST_TEXT for text in call.strings):
        return [Changed(effect.path) for effect in effects if is_change(effect)]
    return effects


def _edits(path: str, fields: dict[str, Any]) -> list[Effect]:
    edits = fields["edits"] if isinstance(fields.get("edits"), list) else [fields]
    effects: list[Effect] = []
    for edit in edits:
        old, new = _text(edit, _OLD_KEYS), _text(edit, _NEW_KEYS)
        if old is not None and new is not None:
            everywhere = bool(edit.get("replace_all") or edit.get("replaceAll"))
            effects.append(Replaced(path, _unix(old), _unix(new), everywhere))
        elif edit is not fields or not fields.keys().isdisjoint(_OTHER_EDIT_KEYS) or "old_str" in fields:
            return [Changed(path)]
    if not effects and (content := _text(fields, _CONTENT_KEYS)) is not None:
        # A position or a mode means that the content is only a part of the file.
        partial = (
            any(value and not isinstance(value, str) for value in fields.values())
            or "append" in fields.values()
        )
        return [Changed(path) if partial else Written(path, _unix(content))]
    return effects


def _unix(text: str) -> str:
    return text[:LONGEST_TEXT].replace("\r\n", "\n")


def _reads(path: str, call: Call) -> list[Effect]:
    fields, body = call.exchange.input, call.body
    if any(key in fields for key in ("pattern", "query", "regex")):
        return []
    whole = all(isinstance(value, str) for value in fields.values())
    if not number_prefix(body) and "cat -n" in body[:100]:
        body = body.partition("\n")[2]
    if number_prefix(body):
        return [*numbered_lines(path, body, whole)]
    if body.count("\n", 0, 5_000) < 2:
        return [Changed(path)] if _REMOVED.search(body[:300]) else []
    if not _EXTENSION.search(path[-12:]) or sum(isinstance(value, str) for value in fields.values()) > 1:
        return []
    # Tools disagree on whether an offset counts from zero or one.
    offset = next((fields[key] for key in _RANGE_KEYS if isinstance(fields.get(key), int)), None)
    return [
        *plain_lines(
            path, body, offset or 1, exact=whole or fields.keys() - _PATH_KEYS == {"limit"}, whole=whole
        )
    ]
