"""Short lists made by code: files changed, open errors, running tasks and commands that recur."""

import re
from collections import Counter
from collections.abc import Container

from .calls import Call, shortened
from .files import Files

_ERROR_LIFE = 30
"""Calls after which an error that the agent has not come back to no longer counts as open."""
_ERROR_LINE = re.compile(r"error|fail|exception|panic|denied|not found|undefined", re.IGNORECASE)
_BACKGROUND = re.compile(r"(?:running with session ID|in background with ID:?) ([\w-]{1,40})")
_LONGEST_COMMAND = 600


def changed_files(files: Files) -> list[str]:
    changed = [file for file in files.by_path.values() if file.changed_by]
    return [file.path for file in sorted(changed, key=lambda file: -file.changed_by[-1])[:40]]


def open_errors(calls: list[Call], in_view: Container[str]) -> list[str]:
    """Recent failures after which no call of the same kind has succeeded, newest first."""
    errors = []
    settled: set[tuple[str, ...]] = set()
    for call in reversed(calls[-_ERROR_LIFE:]):
        kinds = _kinds(call)
        hidden = call.exchange.output_handle not in in_view
        if (
            call.failed
            and hidden
            and settled.isdisjoint(kinds)
            and not (call.command and call.command.only_looks())
        ):
            lines = [line for line in call.body[-4_000:].split("\n") if line.strip()]
            telling = [line for line in lines if _ERROR_LINE.search(line)][:2] or lines[-1:]
            errors.append(
                f"{call.title()} -> {shortened(' | '.join(telling), 240)} [{call.exchange.output_handle}]"
            )
        settled.update(kinds)
    return errors[:4]


def _kinds(call: Call) -> list[tuple[str, ...]]:
    if call.command:
        return [tuple(pipeline[0][:2]) for pipeline in call.command.pipelines]
    return [(call.exchange.tool, *(call.files or call.strings)[:1])]


def running_tasks(calls: list[Call], in_view: Container[str]) -> list[str]:
    """Calls that started something whose end no later call has reported."""
    tasks: dict[str, Call] = {}
    for call in calls[-2 * _ERROR_LIFE :]:
        head = call.exchange.output[:400]
        started = _BACKGROUND.search(head)
        if started:
            tasks.setdefault(started[1], call)
        elif call.exchange.running:
            tasks[call.exchange.input_handle] = call
        elif tasks and "running" not in head and isinstance(call.exchange.input, dict):
            for value in call.exchange.input.values():
                if isinstance(value, str | int):
                    tasks.pop(str(value), None)
    hidden = [(task, call) for task, call in tasks.items() if call.exchange.output_handle not in in_view]
    return [f"{call.title()} (id {task})" for task, call in hidden[-4:]]


def repeated_commands(calls: list[Call], in_view: Container[str]) -> list[str]:
    """Commands that do more than look at files and were run more than once, latest first."""
    runs = [
        (call.command.text.strip(), call)
        for call in reversed(calls)
        if call.command and len(call.command.text) <= _LONGEST_COMMAND and not call.command.only_looks()
    ]
    visible = {text for text, call in runs if call.exchange.input_handle in in_view}
    counts = Counter(text for text, call in runs if not call.failed)
    return [text for text, count in counts.items() if count > 1 and text not in visible][:8]
