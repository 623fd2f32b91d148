"""A seeded coding agent. It reads, edits and tests a generated project, in Anthropic's format."""

import random
from collections.abc import Callable
from typing import Any

Message = dict[str, Any]
ToolUse = tuple[str, dict[str, Any], str]  # the tool, its input and its result

MODEL = "claude-sonnet-5-5"
RULE = "Never change the public API, and do not commit anything."
SYSTEM = "You are a careful software engineer. Read before you edit, and run the tests after."
_TOOL_FIELDS = {"read": ["path"], "edit": ["path", "old_string", "new_string"], "bash": ["command"]}
TOOLS = [
    {
        "name": name,
        "description": f"The {name} tool.",
        "input_schema": {"type": "object", "properties": {field: {"type": "string"} for field in fields}},
    }
    for name, fields in _TOOL_FIELDS.items()
]

_NOUNS = ("invoice", "ledger", "parcel", "route", "tariff", "depot", "refund", "carrier", "quota", "manifest")
_VERBS = ("load", "merge", "price", "verify", "settle", "split", "rank", "expire", "reserve", "audit")
_ROUNDS_IN_A_TASK = 14


class CodingAgent:
    """`messages` is its whole history, which always ends where a model call is due."""

    def __init__(self, seed: int = 0) -> None:
        self._random = random.Random(seed)
        self._files: dict[str, list[str]] = {}
        self._task_files: list[str] = []
        self.rounds = 0
        self.messages: list[Message] = [{"role": "user", "content": f"{self._new_task()} {RULE}"}]

    def request(self) -> dict[str, Any]:
        return {
            "model": MODEL,
            "max_tokens": 4_096,
            "system": SYSTEM,
            "tools": TOOLS,
            "cache_control": {"type": "ephemeral"},
            "messages": self.messages,
        }

    def step(self) -> None:
        """Adds one round: a reply, and the result or the person's next request that answers it."""
        self.rounds += 1
        if self.rounds % _ROUNDS_IN_A_TASK == 0:
            done = f"Done. The limits in {', '.join(self._task_files)} are updated, and the tests pass."
            self.messages += [
                {"role": "assistant", "content": done},
                {"role": "user", "content": self._new_task()},
            ]
            return
        actions: list[Callable[[str], ToolUse]] = [self._read, self._edit, self._test, self._search]
        path = self._random.choice(self._task_files)
        action = self._random.choices(actions, [4, 3, 2, 1])[0] if path in self._files else self._read
        tool, arguments, output = action(path)
        id = f"toolu_{self.rounds:06}"
        remark = {"type": "text", "text": f"Next I will use {tool} on {path}."}
        call = {"type": "tool_use", "id": id, "name": tool, "input": arguments}
        result = {"type": "tool_result", "tool_use_id": id, "content": output}
        self.messages += [
            {"role": "assistant", "content": [remark, call]},
            {"role": "user", "content": [result]},
        ]

    def _name(self) -> str:
        return f"{self._random.choice(_VERBS)}_{self._random.choice(_NOUNS)}_{self._random.randrange(1000)}"

    def _new_task(self) -> str:
        self._task_files = [*self._task_files[-1:], *(f"shipping/{self._name()}.py" for _ in range(3))]
        return f"Raise the limits in {self._task_files[-1]} and whatever calls it."

    def _function(self) -> list[str]:
        thing, limit = self._random.choice(_NOUNS), self._random.randrange(10, 900)
        return [
            f"def {self._name()}({thing}s, limit={limit}):",
            f'    """Returns the {thing}s that are within the limit."""',
            f"    chosen = [{self._name()}({thing}) for {thing} in {thing}s if {thing}.weight < limit]",
            f"    if len(chosen) > {self._random.randrange(2, 99)}:",
            f'        raise ValueError("too many {thing}s for {self._name()}")',
            f"    return sorted(chosen, key={self._name()})",
            "",
        ]

    def _read(self, path: str) -> ToolUse:
        if path not in self._files:
            self._files[path] = [
                line for _ in range(self._random.randint(10, 26)) for line in self._function()
            ]
        numbered = (f"{number:6}\t{line}" for number, line in enumerate(self._files[path], 1))
        return "read", {"path": path}, "\n".join(numbered)

    def _edit(self, path: str) -> ToolUse:
        lines = self._files[path]
        at = 7 * self._random.randrange(len(lines) // 7)
        old = "\n".join(lines[at : at + 4])
        lines[at] = f"{lines[at].rpartition('=')[0]}={self._random.randrange(1000, 9000)}):"
        return (
            "edit",
            {"path": path, "old_string": old, "new_string": "\n".join(lines[at : at + 4])},
            f"Edited {path}.",
        )

    def _test(self, path: str) -> ToolUse:
        tests = f"tests/test_{path.rpartition('/')[2]}"
        passed = [f"{tests}::test_{self._name()} PASSED" for _ in range(self._random.randint(20, 60))]
        return "bash", {"command": f"pytest -v {tests}"}, "\n".join([*passed, f"{len(passed)} passed"])

    def _search(self, _: str) -> ToolUse:
        verb = self._random.choice(_VERBS)
        hits = [
            f"{path}:{number}:{line}"
            for path in list(self._files)[-8:]
            for number, line in enumerate(self._files[path], 1)
            if f"def {verb}_" in line
        ]
        return "bash", {"command": f"grep -rn 'def {verb}_' shipping"}, "\n".join(hits) or "No matches."
