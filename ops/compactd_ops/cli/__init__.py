"""The `compactd` command.

Each command is a function, or a cyclopts App, in a module of its own that is imported only when it runs.
It returns an `Exit`, or None for success, and lets a CompactdError rise. Its docstring is its `--help`,
in Markdown. Put examples in a fenced block after "For example:", since cyclopts drops an "Examples" section.
"""

import os
import sys

from compactd_ops.cli.exits import Exit

# Name: (module:attribute in this package, one line of help), in the order that `--help` lists them.
COMMANDS = {
    "demo": ("demo:demo", "Watch a generated agent outgrow its window. Needs no key."),
    "up": ("services:up", "Run everything, on a private Redis unless given a URL."),
    "serve": ("services:serve", "Run a replica of the service."),
    "worker": ("services:worker", "Run a worker, which summarizes in the background."),
    "dashboard": ("dashboard:dashboard", "Serve the operator's pages and the metrics."),
    "doctor": ("doctor:doctor", "Check the installation, and name the fix for each fault."),
    "compact": ("compact:compact", "Compact transcript files. Needs no Redis."),
    "replay": ("replay:replay", "Show what a policy would have saved and lost. Needs no Redis."),
    "import": ("importing:import_", "Store transcript files, or restore an export."),
    "recompact": ("recompact:recompact", "Rebuild stored sessions' views, on the workers."),
    "export": ("export:export", "Write stored sessions, or their compacted requests."),
    "sessions": ("sessions:sessions", "List, show or delete stored sessions."),
}

OVERVIEW = """\
Usage: compactd COMMAND [OPTIONS]

Context compaction for LLM agents.

Commands:
{commands}

Examples:
  compactd replay ~/.claude/projects --html report.html
  compactd compact session.jsonl --ceiling 50000 > request.json

`compactd COMMAND --help` lists a command's options, and `compactd --version` prints the release.
Every setting is also a variable: --ceiling is COMPACTD_CEILING."""


def main(arguments: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        code = _run(*arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return Exit.INTERRUPTED
    except BrokenPipeError:
        # Python flushes standard output once more as it exits, and would complain there.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return Exit.PIPE_CLOSED
    return code


def _run(name: str = "--help", *arguments: str) -> int:
    # Each branch imports what it needs: cyclopts and rich alone take many times as long as the overview.
    if name in COMMANDS:
        from compactd_ops.cli.dispatch import dispatch

        return dispatch(name, COMMANDS[name][0], list(arguments))
    if name == "--version":
        from importlib.metadata import version

        print(version("compactd"))
        return Exit.OK
    if name in ("--help", "-h", "help"):
        lines = (f"  {command:<11} {summary}" for command, (_, summary) in COMMANDS.items())
        print(OVERVIEW.format(commands="\n".join(lines)))
        return Exit.OK
    print(f"compactd: {name!r} is no command. Begin with one of: {', '.join(COMMANDS)}.", file=sys.stderr)
    return Exit.USAGE
