"""A segment's summary made by code: what was done to which files, what failed, and how the agent left it."""

from collections import Counter
from collections.abc import Iterable, Sequence

from compactd_service.engine.desk import flattened
from compactd_service.engine.events import Event, Exchange, Said
from compactd_service.engine.redact import redact
from compactd_service.engine.working_set import edits_files, files_named

_CHARACTERS_PER_TOKEN = 4
_CALL_CHARACTERS = 80
_READ_AHEAD = 2_000  # so that a secret is redacted whole before the line is cut


def digest(events: Sequence[Event], budget: int) -> str:
    """At most about `budget` tokens."""
    room = budget * _CHARACTERS_PER_TOKEN
    exchanges = [event for event in events if isinstance(event, Exchange)]
    changed: dict[str, None] = {}
    read: dict[str, None] = {}
    others = []
    for exchange in exchanges:
        files = files_named(exchange.input)
        if files and not exchange.failed:
            (changed if edits_files(exchange) else read).update(dict.fromkeys(map(_short_path, files)))
        else:
            others.append(exchange)
    tools = Counter(exchange.tool for exchange in exchanges)
    lines = [
        _listed("Calls", (f"{tool} x{count}" for tool, count in tools.most_common()), room // 8),
        _listed("Changed", changed, room // 5),
        _listed("Looked at", (path for path in read if path not in changed), room // 6),
        _listed("Failed", (_call(e) for e in reversed(others) if e.failed), room // 6),
        _listed("Ran", (_call(e) for e in reversed(others) if not e.failed), room // 6),
    ]
    lines = [line for line in lines if line]
    said = [event.text for event in events if isinstance(event, Said) and not event.by_person]
    if said:
        # The longest remark is usually the agent's own account of its work; the last says where it stood.
        chosen = list(dict.fromkeys([max(said, key=len), said[-1]]))
        left = max(room - sum(map(len, lines)), room // 4)
        last = min(len(chosen[-1]), left // len(chosen))
        lines += [f"Agent: {_line(text, last if text is chosen[-1] else left - last)}" for text in chosen]
    return "\n".join(lines) or "Nothing was done."


def _listed(title: str, items: Iterable[str], room: int) -> str:
    shown: list[str] = []
    for item in items:
        if item in shown:
            continue
        if shown and room < len(item):
            shown.append("…")
            break
        shown.append(item)
        room -= len(item) + 2
    return f"{title}: {', '.join(shown)}" if shown else ""


def _call(exchange: Exchange) -> str:
    values = list(exchange.input.values())[:2] if isinstance(exchange.input, dict) else exchange.input
    return f"{exchange.tool}({_line(flattened(values), _CALL_CHARACTERS)})"


def _short_path(path: str) -> str:
    return "/".join(path.split("/")[-3:])


def _line(text: str, length: int) -> str:
    line = " ".join(redact(text[: length + _READ_AHEAD]).split())
    return line if len(line) <= length else line[:length].rsplit(" ", 1)[0] + " …"
