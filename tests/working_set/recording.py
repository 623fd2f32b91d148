"""Builds the events of a made-up session, a round for each call."""

import re

from compactd_service.engine.events import Exchange, Said
from compactd_service.engine.working_set import WorkingSet
from compactd_service.tokens import estimate

SHELL_HEADER = "Chunk ID: 1a2b3c\nWall time: 0.1 seconds\n{}\nOutput:\n"


def module(name, functions=6):
    """The lines of a small source file in which every long line is unique."""
    lines = []
    for n in range(functions):
        lines += [
            f"def {name}_step_{n}(ledger):",
            f"    total = ledger.sum_of('{name}', {n})",
            "    if total:",
            f"        return total * {name.upper()}_RATE_{n}",
            "    return 0",
            "",
        ]
    return lines[:-1]


def numbered(lines, first=1):
    return "\n".join(f"{number:6}→{line}" for number, line in enumerate(lines, first))


class Recording:
    def __init__(self):
        self.events = []

    def call(self, tool_input, output="ok", tool="tool", **flags):
        n = len(self.events)
        wording = (
            "\n".join(map(str, tool_input.values())) if isinstance(tool_input, dict) else str(tool_input)
        )
        exchange = Exchange(
            n, tool, tool_input, f"in{n}", estimate(wording), output, f"out{n}", estimate(output), **flags
        )
        self.events.append(exchange)
        return exchange

    def say(self, text, by_person=False):
        self.events.append(Said(len(self.events), by_person, text, f"said{len(self.events)}"))

    def read(self, path, lines, first=None):
        span = {"offset": first, "limit": len(lines)} if first else {}
        return self.call({"file_path": path, **span}, numbered(lines, first or 1))

    def edit(self, path, old, new, **more):
        return self.call({"file_path": path, "old_string": old, "new_string": new, **more})

    def run(self, command, output="", status="Process exited with code 0", **more):
        return self.call({"cmd": command, **more}, SHELL_HEADER.format(status) + output)

    def working_set(self):
        return WorkingSet(self.events, recent_from=len(self.events))

    def text(self, budget=20_000, in_view=()):
        return self.working_set().render(budget, set(in_view))

    def excerpts(self, path, **options):
        """(label, lines) for each excerpt of the file."""
        found = re.search(
            rf"^=== {re.escape(path)}\n(.*?)(?=\n=== |\n\nNames no longer|\Z)",
            self.text(**options),
            re.M | re.S,
        )
        parts = re.split(r"^@@ (.*)\n", found[1], flags=re.M) if found else [""]
        return [
            (label, text.removesuffix("\n").split("\n"))
            for label, text in zip(parts[1::2], parts[2::2], strict=True)
        ]
