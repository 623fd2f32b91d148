"""Short lists made by code: open errors, running tasks, files changed and commands that recur."""

import re
from collections import Counter
from collections.abc import Container, Iterator

from ...tokens import estimate
from .calls import Call, shortened
from .files import Files

_LIFE = 30
"""Calls after which an error or a task that the agent has not come back to no longer counts."""
_ERROR_LINE = re.compile(r"error|fail|exception|panic|denied|not found|undefined|\.\w+:\d+", re.IGNORECASE)
_BACKGROUND = re.compile(r"(?:running with session ID|in background with ID:?) ([\w-]{1,40})")
_STILL_RUNNING = re.compile(r"\brunning\b", re.IGNORECASE)
_LONGEST_COMMAND = 600


def lists(calls: list[Call], files: Files, in_view: Container[str], room: float) -> str:
    finished, tasks = _follow_tasks(calls)
    running = [
        f"{call.title()} [{call.exchange.output_handle or call.exchange.input_handle}]"
        + (f", id {task}" if isinstance(task, str) else "")
        for task, call in tasks.items()
        if call.exchange.input_handle not in in_view and any(call is late for late in calls[-_LIFE:])
    ]
    changed = sorted(
        (file for file in files.by_path.values() if file.changed_by), key=lambda f: -f.last_change
    )
    lines = []
    for heading, items in (
        ("Failed, and not seen to succeed since:", list(_open_errors(finished[-_LIFE:], in_view))[:4]),
        ("Started, and not seen to finish:", running[-4:]),
        ("Files changed, latest first:", [file.path for file in changed[:20]]),
        ("Commands run more than once:", _repeated_commands(calls, in_view)[:6]),
    ):
        pending = [heading]
        for item in items:
            if (cost := estimate("\n".join([*pending, f"- {item}\n"]))) <= room:
                room -= cost
                lines += [*pending, f"- {item}"]
                pending = []
    return "\n".join(lines)


def _follow_tasks(calls: list[Call]) -> tuple[list[tuple[Call, Call]], dict[str | int, Call]]:
    """Pairs each call that began some work with the one that reported its end, and gives what still runs."""
    finished = []
    tasks: dict[str | int, Call] = {}
    for number, call in enumerate(calls):
        head, fields = call.exchange.output[:400], call.exchange.input
        values = fields.values() if tasks and isinstance(fields, dict) else ()
        polled = next((str(v) for v in values if isinstance(v, str | int) and str(v) in tasks), None)
        if " ID" in head and (started := _BACKGROUND.search(head)):
            tasks.setdefault(started[1], call)
        elif call.exchange.running:
            tasks[number] = call
        elif polled is None:
            finished.append((call, call))
        elif not _STILL_RUNNING.search(head):
            finished.append((tasks.pop(polled), call))
    return finished, tasks


def _open_errors(finished: list[tuple[Call, Call]], in_view: Container[str]) -> Iterator[str]:
    settled: set[tuple[str, ...]] = set()
    for began, ended in reversed(finished):
        kinds, handle = _kinds(began), ended.exchange.output_handle
        is_open = ended.failed and kinds and settled.isdisjoint(kinds)
        if is_open and handle not in in_view and ended.body[-4_000:].strip():
            lines = [line for line in ended.body[-4_000:].split("\n") if line.strip()]
            telling = [line for line in lines if _ERROR_LINE.search(line)][:2] or lines[-1:]
            yield f"{began.title()} [{handle}]: {shortened(' | '.join(telling), 240)}"
        settled.update(kinds)


def _kinds(call: Call) -> list[tuple[str, ...]]:
    """What a later call has to share with this one to count as another try. A mere look has none."""
    if call.command:
        return [] if call.command.only_looks() else [tuple(p.stages[0][:2]) for p in call.command.pipelines]
    return [(call.exchange.tool, *(call.files or call.strings)[:1])]


def _repeated_commands(calls: list[Call], in_view: Container[str]) -> list[str]:
    """Latest first, without those that only look at files or are part of another."""
    runs = [
        (call.command.text.strip(), call)
        for call in reversed(calls)
        if call.command and len(call.command.text) <= _LONGEST_COMMAND and not call.command.only_looks()
    ]
    counts = Counter(text for text, _ in runs)
    listed = "\n".join(text for text, call in runs if call.exchange.input_handle in in_view)
    commands = []
    for text in [text for text, count in counts.items() if count > 1][:20]:
        if text not in listed:
            commands.append(text)
            listed += "\n" + text
    return commands
