"""Works out from a command line and its output which files it printed and which it may have changed."""

import posixpath
import re
from itertools import pairwise, takewhile

from .commands import LOOKERS, VIEWERS, Command, Pipeline, is_file
from .effects import EVERY_FILE, Changed, Doubted, Effect, Shown, Switched, Written
from .git import git_effects
from .patches import diff_lines
from .results import number_prefix, numbered_lines, plain_lines

_QUOTED_FILE = re.compile(r"""['"]([\w~./@-]{1,300}\.[A-Za-z]\w{0,9})['"]""")
_SCRIPT_WRITES = re.compile(r"""write_text|write_bytes|writeFile|\.write\(|, ?['"][wa]b?['"]""")
_RANGE = re.compile(r"(\d{1,8})(?:,(?:\d+|\$))?p")
_IN_PLACE = re.compile(r"-[a-zA-Z0-9]{0,4}i(?:\.\w*|e)?|--in-place.*")
_FORMATTER = re.compile(r"fmt\b|(?<!-)format\b|prettier|\b(?:black|isort|goimports)\b|--write\b|[-:]fix\b")
_INTERPRETERS = ("python", "node", "ruby", "bun")
_REMOVERS = frozenset({"rm", "mv", "tee", "truncate", "unlink"})
_CHANGERS = _REMOVERS | {"cp", "patch"}
_REDIRECTS = frozenset({">", ">>", "&>", "1>", "2>"})


def shell_effects(command: Command, output: str, failed: bool) -> list[Effect]:
    """A command that failed may have got part of the way, so its changes count, but not what it showed."""
    effects: list[Effect] = []
    if not failed and command.text.startswith("git branch --show-current") and output[:1].isalnum():
        effects.append(Switched(output[:300].split()[0], "reported"))
    views = any(pipeline.stages[0][0] in VIEWERS for pipeline in command.pipelines)
    printed = _printed(command.pipelines, output) if views and not failed else {}
    for index, pipeline in enumerate(command.pipelines):
        for stage in pipeline.stages:
            effects += _changes(stage, pipeline, command, output, failed)
        if index in printed:
            effects += _listing(pipeline, printed[index])
    effects += _changed_by_script(command)
    unchanged = all(isinstance(effect, Switched) for effect in effects)
    if not failed and unchanged and "\n@@ -" in output and diffs_the_tree(command):
        effects += diff_lines(output)
    return effects


def _changes(
    stage: list[str], pipeline: Pipeline, command: Command, output: str, failed: bool
) -> list[Effect]:
    if len(stage) == 3 and stage[:2] == ["cat", ">"] and command.document is not None and not failed:
        return [Written(pipeline.locate(stage[2]), command.document)]
    words, paths = stage, []
    if ">" in "".join(stage):
        words = list(takewhile(lambda word: ">" not in word[:2], stage)) or [""]
        paths = [path for mark, path in pairwise(stage) if mark in _REDIRECTS and path[:5] != "/dev/"]
    effects: list[Effect] = []
    for path in paths + _changed_by(words):
        if "$" not in path:
            effects.append(Changed(path if path == EVERY_FILE else pipeline.locate(path)))
        elif path not in paths:
            effects.append(Changed(EVERY_FILE))
    if words[0] == "git":
        effects += git_effects(words[1:], pipeline, output)
    elif _formats(words):
        named = [pipeline.locate(word) for word in words[1:] if is_file(word)]
        cause = " ".join(takewhile(lambda word: word[:1] not in "-." and not is_file(word), words[:3]))
        effects += [Doubted(path, cause[:40] or "a formatter") for path in named or [EVERY_FILE]]
    return effects


def _formats(words: list[str]) -> bool:
    if (
        words[0] in LOOKERS
        or words[0] == "gh"
        or ("-w" not in words and {"--check", "-l", "-d"} & set(words))
    ):
        return False
    return _FORMATTER.search(" ".join([word for word in words[:6] if len(word) < 20])) is not None


def _changed_by(words: list[str]) -> list[str]:
    program = words[0]
    if program not in _CHANGERS and "sed" not in words and "perl" not in words:
        return []
    operands = [word for word in words[1:] if word[:1] not in ("-", "")]
    if program in _REMOVERS or (program == "cp" and len(operands) > 1):
        *sources, target = operands or [EVERY_FILE]
        gone = sources if program != "cp" else []
        if program in ("cp", "mv") and not is_file(target) and not {"-r", "-R", "-a"} & set(words):
            return gone + [posixpath.join(target, posixpath.basename(source)) for source in sources]
        return [*gone, target]
    if program == "patch":
        return [EVERY_FILE]
    if ("sed" in words or "perl" in words) and any(_IN_PLACE.fullmatch(word) for word in words):
        paths = [word for word in operands[1:] if is_file(word.replace("*", "x"))]
        return paths if paths and program != "find" else [EVERY_FILE]
    return []


def _changed_by_script(command: Command) -> list[Changed]:
    """A script on the command line that writes at all may write any file that it names."""
    runs = next((p for p in command.pipelines if p.stages[0][0].startswith(_INTERPRETERS)), None)
    if runs is None or not _SCRIPT_WRITES.search(command.text):
        return []
    paths = _QUOTED_FILE.findall(command.text)
    return [Changed(runs.locate(path)) for path in paths] if 0 < len(paths) <= 100 else [Changed(EVERY_FILE)]


def _printed(pipelines: list[Pipeline], output: str) -> dict[int, str]:
    """The output of each pipeline that printed alone, or between two lines that were echoed."""
    printed: dict[int, str] = {}
    printers: list[int] = []
    text, position = "\n" + output, 0
    for index, pipeline in enumerate(pipelines):
        program, *words = pipeline.stages[0]
        if program == "echo" and len(words) == 1 and words[0] and len(pipeline.stages) == 1:
            marker = f"\n{words[0]}\n"
            end = text.find(marker, position)
            expected = sum(later.stages == pipeline.stages for later in pipelines[index:])
            if end < 0 or text.count(marker, position) > expected:
                return printed
            if len(printers) == 1:
                printed[printers[0]] = text[position + 1 : end]
            printers, position = [], end + len(marker) - 1
        elif not (program == "git" and "-q" in words):
            printers.append(index)
    if len(printers) == 1:
        printed[printers[0]] = text[position + 1 :]
    return printed


def _listing(pipeline: Pipeline, output: str) -> list[Shown]:
    """The lines printed by a pipeline that does nothing but show a part of one file."""
    if not all(stage[0] in VIEWERS for stage in pipeline.stages):
        return []
    stages = [
        [word for word in stage if word[:2] != "2>" and word != "/dev/null"] for stage in pipeline.stages
    ]
    paths = [word for word in stages[0][1:] if word[:1] not in "-+0123456789" or is_file(word)]
    if len(paths) != 1 or "*" in paths[0] or "$" in paths[0] or output.startswith(f"{stages[0][0]}: "):
        return []
    path, alone = pipeline.locate(paths[0]), len(stages) == 1
    if number_prefix(output) and stages[0][:2] in (["nl", "-ba"], ["cat", "-n"]):
        return numbered_lines(path, output, whole=alone)
    first: int | None = 1
    for program, *words in stages:
        if program == "sed":
            span = _RANGE.fullmatch(words[1]) if words[:1] == ["-n"] and len(words) > 1 else None
            if not span:
                return []
            first = first and first + int(span[1]) - 1
        elif program == "tail":
            first = None
        if "-c" in words or program == "nl" or (program == "cat" and words != paths):
            return []
    return plain_lines(path, output, first, exact=True, whole=alone and stages[0][0] == "cat")


def diffs_the_tree(command: Command) -> bool:
    """Only a diff against the working tree shows the files as they are."""
    stages = [pipeline.stages[0] for pipeline in command.pipelines]
    diffs = [stage for stage in stages if not {"diff", "show", "-p"}.isdisjoint(stage[:3])]
    return bool(diffs) and all(
        stage[:2] == ["git", "diff"]
        and not any(
            ".." in word or word in ("--cached", "--staged", "-w", "-R", "--no-index") for word in stage
        )
        and sum(word[:1] != "-" and "/" not in word and not is_file(word) for word in stage[2:]) < 2
        for stage in diffs
    )
