"""Works out from a command line which files it prints and which it may change."""

import posixpath
import re
from itertools import pairwise, takewhile

from msgspec import Struct

from .effects import EVERY_FILE, Changed, Effect, Formatted, Shown, Written
from .patches import diff_lines
from .results import is_numbered, numbered_lines, plain_lines

_HEREDOC = re.compile(r"<<-? ?(['\"]?)(\w{1,40})\1([^\n]{0,500})\n")
_WORD = re.compile(
    r"""&&|\|\||[;|\n]|[\d&]?>>?(?:&\d)?|(?:[^\s;|&>'"]++|'[^']*+'?|"(?:[^"\\]++|\\.)*+"?)++""", re.S
)
_FILE = re.compile(r"[\w~./@+\[\]-]*[\w\]]\.[A-Za-z]\w{0,9}")
_QUOTED_FILE = re.compile(r"""['"]([\w~./@-]{1,300}\.[A-Za-z]\w{0,9})['"]""")
_SCRIPT_WRITES = re.compile(r"""write_text|write_bytes|writeFile|\.write\(|, ?['"][wa]b?['"]""")
_RANGE = re.compile(r"(\d{1,8})(?:,(?:\d+|\$))?p")
_IN_PLACE = re.compile(r"-[a-zA-Z0-9]{0,4}i(?:\.\w*|e)?|--in-place.*")
_FORMATTER = re.compile(r"fmt\b|format\b|prettier|^black$|^isort$|^goimports$|^--write$|^--fix$|:fix$")
_PREFIXES = frozenset({"sudo", "env", "time", "xargs", "do", "then", "command"})
_VIEWERS = frozenset({"cat", "sed", "head", "tail", "nl"})
_LOOKERS = _VIEWERS | {"grep", "rg", "ls", "find", "wc", "echo", "printf", "pwd", "tree", "sort"}
_REMOVERS = frozenset({"rm", "mv", "tee", "truncate", "unlink"})
_MOVES_THE_TREE = frozenset(
    {"checkout", "switch", "restore", "reset", "stash", "pull", "merge", "rebase", "cherry-pick", "revert"}
    | {"apply", "am"}
)


class Command(Struct):
    text: str
    folder: str
    """Where it ran, if the call says so."""
    pipelines: list[list[list[str]]]
    """The words of each stage of each pipeline, without `cd`."""
    document: str
    """The first here-document."""

    def files(self) -> list[str]:
        words = (word for pipeline in self.pipelines for stage in pipeline for word in stage)
        return [self.locate(word) for word in words if "." in word and _is_file(word)]

    def locate(self, path: str) -> str:
        return posixpath.join(self.folder, path) if self.folder and path[:1] != "~" else path

    def only_looks(self) -> bool:
        return all(pipeline[0][0] in _LOOKERS for pipeline in self.pipelines)


def _is_file(word: str) -> bool:
    return len(word) < 300 and "//" not in word and _FILE.fullmatch(word) is not None


def parse(text: str, folder: str) -> Command:
    line, documents = _without_documents(text)
    pipelines: list[list[list[str]]] = [[[]]]
    for word in _WORD.findall(line.replace("\\\n", " ")):
        stage = pipelines[-1][-1]
        if word in ("&&", "||", ";", "\n"):
            pipelines.append([[]])
        elif word == "|":
            pipelines[-1].append([])
        elif stage or not (word in _PREFIXES or "=" in word):
            stage.append(word[1:-1] if word[0] in "'\"" else word)
    command = Command(text, folder, [], documents[0] if documents else "")
    for pipeline in pipelines:
        if pipeline[0][:1] == ["cd"]:
            command.folder = command.locate(pipeline[0][-1])
        elif all(pipeline):
            command.pipelines.append(pipeline)
    return command


def _without_documents(text: str) -> tuple[str, list[str]]:
    line, documents, position = [], [], 0
    while start := _HEREDOC.search(text, position):
        end = text.find(f"\n{start[2]}", start.end() - 1)
        end = len(text) if end < 0 else end
        line += [text[position : start.start()], start[3]]
        documents.append(text[start.end() : end])
        position = end + 1 + len(start[2])
    return "".join([*line, text[position:]]), documents


def changes(command: Command, succeeded: bool) -> list[Effect]:
    """A command that failed may have got part of the way, so its changes count, but not its contents."""
    effects: list[Effect] = []
    stashed = "stash pop" in command.text and command.text.count("git stash") > 1
    for pipeline in command.pipelines:
        for stage in pipeline:
            if stashed and stage[:2] == ["git", "stash"]:
                continue
            if len(stage) == 3 and stage[:2] == ["cat", ">"] and succeeded and _has_plain_document(command):
                effects.append(Written(command.locate(stage[2]), command.document))
                continue
            effects += [Changed(_place(command, path)) for path in _changed_by(stage, command)]
            if stage[0] not in _LOOKERS and _formats(stage):
                paths = [word for word in stage[1:] if _is_file(word)] or [EVERY_FILE]
                effects += [Formatted(_place(command, path)) for path in paths]
    return effects


def _has_plain_document(command: Command) -> bool:
    """One here-document that the shell passes on as it stands."""
    start = _HEREDOC.search(command.text)
    if start is None or _HEREDOC.search(command.text, start.end() + len(command.document)):
        return False
    return bool(start[1]) or not any(mark in command.document for mark in "$`\\")


def _place(command: Command, path: str) -> str:
    return EVERY_FILE if path in (EVERY_FILE, ".", "{}") or path[:1] == "$" else command.locate(path)


def _formats(stage: list[str]) -> bool:
    if stage[0] in ("git", "gh") or ("-w" not in stage and {"--check", "-l", "-d"}.intersection(stage)):
        return False
    return any(_FORMATTER.search(word) for word in stage[:6] if len(word) < 30 and word != "--format")


def _changed_by(stage: list[str], command: Command) -> list[str]:
    program, *words = stage
    redirected = [
        path
        for mark, path in pairwise(stage)
        if mark in (">", ">>", "&>", "1>", "2>") and path != "/dev/null"
    ]
    operands = [word for word in takewhile(lambda word: word[-1:] != ">", words) if word[:1] not in ("-", "")]
    if program in _REMOVERS:
        return redirected + operands
    if program == "cp" and len(operands) > 1:
        target = operands[-1]
        copies = [posixpath.join(target, posixpath.basename(source)) for source in operands[:-1]]
        return redirected + ([target] if _is_file(target) or "-r" in words or "-R" in words else copies)
    if program == "git":
        return redirected + _changed_by_git(words)
    if program == "patch":
        return [EVERY_FILE]
    if {"sed", "perl"}.intersection(stage) and any(_IN_PLACE.fullmatch(word) for word in words):
        paths = [word for word in operands[1:] if _is_file(word.replace("*", "x"))]
        return redirected + (paths if paths and program != "find" else [EVERY_FILE])
    if program.startswith(("python", "node", "ruby", "bun")) and _SCRIPT_WRITES.search(command.text):
        return redirected + _QUOTED_FILE.findall(command.text)
    return redirected


def _changed_by_git(words: list[str]) -> list[str]:
    while words[:1] in (["-C"], ["-c"]):
        words = words[2:]
    action, *rest = words or [""]
    operands = [word for word in rest if word[:1] != "-" and ">" not in word]
    if action in ("rm", "mv"):
        return [] if "--cached" in rest else operands
    keeps_files = (
        action not in _MOVES_THE_TREE
        or (action in ("checkout", "switch") and {"-b", "-c", "-B"}.intersection(rest) and len(operands) == 1)
        or (action == "reset" and "--hard" not in rest)
        or (action == "restore" and "--staged" in rest and "--worktree" not in rest)
        or (action == "stash" and operands[:1] in (["list"], ["show"], ["drop"]))
    )
    if keeps_files:
        return []
    if action in ("checkout", "restore"):
        return (rest[rest.index("--") + 1 :] if "--" in rest else list(filter(_is_file, operands))) or [
            EVERY_FILE
        ]
    return [EVERY_FILE]


def shows(command: Command, body: str) -> list[Shown]:
    """The file lines in a command's output, where the command leaves no doubt about whose they are."""
    if "diff" in command.text and "\n@@ -" in body:
        return _diffed(command, body)
    if len(command.pipelines) != 1:
        return []
    stages = [
        [word for word in stage if word[:2] != "2>" and word != "/dev/null"] for stage in command.pipelines[0]
    ]
    paths = [word for word in stages[0][1:] if word[:1] not in "-0123456789" or _is_file(word)]
    if len(paths) != 1 or not all(stage and stage[0] in _VIEWERS for stage in stages) or "*" in paths[0]:
        return []
    path = command.locate(paths[0])
    if is_numbered(body) and (stages[0][0] == "nl" or stages[0][:2] == ["cat", "-n"]):
        return numbered_lines(path, body, whole=len(stages) == 1)
    first: int | None = 1
    for program, *words in stages:
        if program == "sed":
            span = _RANGE.fullmatch(words[1]) if words[:1] == ["-n"] and len(words) > 1 else None
            if not span:
                return []
            first = first and first + int(span[1]) - 1
        elif program == "tail":
            first = None
        if "-c" in words or program == "nl" or (program == "cat" and len(words) > 1):
            return []
    return plain_lines(path, body, first, exact=True, whole=len(stages) == 1 and stages[0][0] == "cat")


def _diffed(command: Command, body: str) -> list[Shown]:
    """Only a diff against the working tree is sure to show the files as they are."""
    stages = [pipeline[0] for pipeline in command.pipelines]
    if any(stage[:2] in (["git", "show"], ["git", "log"]) for stage in stages):
        return []
    diffs = [stage for stage in stages if stage[0] in ("git", "gh") and "diff" in stage]
    current = all(
        stage[0] == "git" and not any(".." in word or word in ("--cached", "--staged") for word in stage)
        for stage in diffs
    )
    return diff_lines(body, exact=current) if diffs else []
