"""A segment's summary made by code: what was done to which files, what failed, and how the agent left it."""

from collections.abc import Iterable, Sequence

from compactd_service.engine.events import Event, Exchange, Said
from compactd_service.engine.redact import redact
from compactd_service.engine.working_set import Deed, deed
from compactd_service.tokens import estimate

_CHARACTERS_PER_TOKEN = 3.3
_CALL_CHARACTERS = 70
_READ_AHEAD = 2_000  # so that a secret is redacted whole before the line is cut


def digest(events: Sequence[Event], budget: int) -> str:
    """At most about `budget` tokens. Each line may also use the room that those before it left."""
    deeds = [deed(event) for event in events if isinstance(event, Exchange)]
    said = [event.text for event in events if isinstance(event, Said) and not event.by_person]
    sample = max(said, key=len, default="")[:500]  # other scripts have far fewer characters to a token
    room = int(budget * min(_CHARACTERS_PER_TOKEN, (len(sample) + 4) / (estimate(sample) + 1)))
    changed = dict.fromkeys(_short_path(path) for done in deeds for path in done.changed)
    read = (_short_path(path) for done in deeds if done.only_looks and not done.failed for path in done.files)
    ran = [done for done in reversed(deeds) if not (done.changed or (done.only_looks and done.files))]
    lines: list[str] = []
    for title, items, share in (
        ("Changed", changed, 0.3),
        ("Failed", (_call(done) for done in ran if done.failed and not done.only_looks), 0.45),
        ("Looked at", (path for path in read if path not in changed), 0.65),
        ("Ran", (_call(done) for done in sorted(ran, key=lambda d: d.only_looks) if not done.failed), 1.0),
    ):
        allowed = room * share * (0.6 if said else 1)
        lines += _listed(title, items, allowed - sum(map(len, lines)))
    if said:
        # The longest remark is usually the agent's own account of its work; the last says where it stood.
        account, last = max(said, key=len), said[-1]
        left = max(room - sum(map(len, lines)), room // 4)
        ending = [] if last is account else [f"Agent, last: {_line(last, left // 3)}"]
        lines += [f"Agent: {_line(account, left - sum(map(len, ending)))}", *ending]
    return "\n".join(lines) or "Nothing was done."


def _listed(title: str, items: Iterable[str], room: float) -> list[str]:
    shown: list[str] = []
    room -= len(title)
    for item in items:
        if item in shown:
            continue
        if shown and room < len(item):
            shown.append("…")
            break
        shown.append(item)
        room -= len(item) + 2
    return [f"{title}: {'; '.join(shown)}"] if shown else []


def _call(done: Deed) -> str:
    return _line(done.wording, _CALL_CHARACTERS)


def _short_path(path: str) -> str:
    return "/".join(path.split("/")[-2:])


def _line(text: str, length: int) -> str:
    length = max(length, 20)
    line = " ".join(redact(text[: length + _READ_AHEAD]).split())
    if len(line) <= length:
        return line
    return line[: max(line.rfind(" ", length // 2, length), 0) or length] + " …"
