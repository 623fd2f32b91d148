"""What a git command does to the files in the working tree."""

import re

from .commands import Pipeline, is_file
from .effects import EVERY_FILE, Changed, Doubted, Effect, Stashed, Switched

_MERGED_FILE = re.compile(r"(?:Auto-merging |Merge conflict in |\n )(\S{1,300})(?= {1,200}\| |\n|$)")
_BRANCH = re.compile(r"^On branch (\S+)|^\[(\S+) [0-9a-f]{7,40}\]", re.MULTILINE)
_MERGES = frozenset({"pull", "merge", "rebase", "cherry-pick", "revert"})


def git_effects(words: list[str], pipeline: Pipeline, output: str) -> list[Effect]:
    """`words` follow `git`; `output` is that of the whole command line."""
    while words[:1] in (["-C"], ["-c"]):
        words = words[2:]
    action, *rest = words or [""]
    operands = [word for word in rest if word[:1] != "-"]
    if action in ("status", "commit") and (branch := _BRANCH.search(output, 0, 2_000)):
        return [Switched(branch[1] or branch[2], "reported")]
    if action in ("rm", "mv"):
        return [] if "--cached" in rest else _changed(operands, pipeline)
    if action == "restore":
        return [] if "--staged" in rest and "--worktree" not in rest else _changed(operands, pipeline)
    if action in ("checkout", "switch"):
        return _checkout(rest, operands, pipeline, output)
    if action == "stash":
        if operands[:1] in (["list"], ["show"], ["drop"], ["clear"]):
            return []
        back = operands[:1] in (["pop"], ["apply"])
        return [Changed(EVERY_FILE) if back and (operands[1:] or "CONFLICT" in output) else Stashed(back)]
    if action in _MERGES:
        if "--abort" in rest:
            return [Doubted(EVERY_FILE, f"git {action} --abort")]
        if "Already up to date" in output:
            return []
        # These keep the branch's own work, and name only some of the other files that they change.
        merged = _MERGED_FILE.findall(output[:20_000])[:200]
        changed = [Changed(path.replace(".../", "*/"), by_merge=True) for path in merged]
        return [*changed, Doubted(EVERY_FILE, f"git {action}")]
    if action in ("apply", "am") or (action == "reset" and "--hard" in rest):
        return [Changed(EVERY_FILE)]
    return []


def _checkout(words: list[str], operands: list[str], pipeline: Pipeline, output: str) -> list[Effect]:
    if "--" in words:
        return _changed(words[words.index("--") + 1 :], pipeline)
    created = not {"-b", "-B", "-c", "-C"}.isdisjoint(words)
    if not created and (paths := [word for word in operands if is_file(word)]):
        return _changed(paths, pipeline)
    if ("error:" in output or "fatal:" in output) and "Switched to" not in output:  # it may have been refused
        return [] if created and len(operands) == 1 else [Changed(EVERY_FILE)]
    if len(operands) != 1 or operands == ["."] or "-f" in words:
        return [Changed(EVERY_FILE)]
    stayed = "Already on" in output
    return [Switched(operands[0], "created" if created else "reported" if stayed else "checked out")]


def _changed(paths: list[str], pipeline: Pipeline) -> list[Effect]:
    return [Changed(EVERY_FILE if path == "." else pipeline.locate(path)) for path in paths]
