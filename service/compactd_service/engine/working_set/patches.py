"""Reads patches that an agent applies and diffs that it looks at."""

import re

from .effects import Changed, Effect, Replaced, Shown, Written

PATCH_START = "*** Begin Patch"
_MOST_HUNKS = 200
_PATCHED_FILE = re.compile(r"\n\*\*\* (Add File|Update File|Delete File|Move to): ([^\n]+)")
_DIFFED_FILE = re.compile(r"\n\+\+\+ (?:b/)?([^\n\t]+)")
_HUNK = re.compile(r"\n@@ -\d+(?:,\d+)? \+(\d{1,8})(?:,(\d{1,8}))? @@[^\n]*\n")


def patched_files(patch: str) -> list[str]:
    if PATCH_START in patch:
        return [path.strip() for _, path in _PATCHED_FILE.findall(patch)]
    return _DIFFED_FILE.findall(patch) if "\n@@ -" in patch else []


def patch_effects(patch: str) -> list[Effect]:
    if PATCH_START not in patch:
        return [Changed(path) for path in patched_files(patch)]
    parts = _PATCHED_FILE.split(patch.partition("\n*** End Patch")[0])
    effects: list[Effect] = []
    for action, named, body in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        path = named.strip()
        if action == "Add File":
            effects.append(Written(path, body.replace("\n+", "\n")[1:]))
        elif action == "Update File" and body and body.count("\n@@") <= _MOST_HUNKS:
            effects += _replacements(path, body)
        else:
            effects.append(Changed(path))
    return effects


def _replacements(path: str, body: str) -> list[Replaced]:
    replacements = []
    after = ""
    for hunk in body.removesuffix("\n*** End of File").split("\n@@"):
        heading, *rows = hunk.split("\n")
        after = heading.strip() or after
        old = "\n".join([row[1:] for row in rows if row[:1] != "+"])
        new = "\n".join([row[1:] for row in rows if row[:1] != "-"])
        if old != new:
            replacements.append(Replaced(path, old, new, after=after))
        after = new or after
    return replacements


def diff_lines(diff: str) -> list[Shown]:
    """The new side of each hunk of a unified diff."""
    shown = []
    parts = _DIFFED_FILE.split(diff)
    for path, body in zip(parts[1::2], parts[2::2], strict=True):
        hunks = _HUNK.split(body)
        for first, count, hunk in zip(hunks[1::3], hunks[2::3], hunks[3::3], strict=True):
            lines = []
            for row in hunk.split("\n"):
                if row[:1] in (" ", "+") and "truncated…" not in row:
                    lines.append(row[1:])
                elif row[:1] not in ("-", "\\"):
                    break
            if lines and path != "/dev/null":
                shown.append(Shown(path, lines[: int(count or 1)], int(first)))
    return shown
