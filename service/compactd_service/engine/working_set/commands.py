"""Splits a shell command line into pipelines, as far as that can be done without running it."""

import posixpath
import re

from msgspec import Struct

_HEREDOC = re.compile(r"<<-? ?(['\"]?)(\w{1,40})\1([^\n]{0,500})\n")
_WORD = re.compile(
    r"""#[^\n]*|&&|\|\||[;|\n]|[\d&]?>>?(?:&\d)?|(?:[^\s;|&>'"]++|'[^']*+'?|"(?:[^"\\]++|\\.)*+"?)++""",
    re.DOTALL,
)
_FILE = re.compile(r"[\w~./@+\[\]-]*[\w\]]\.[A-Za-z]\w{0,9}")
_MOST_WORDS = 2_000
_PREFIXES = frozenset({"sudo", "env", "time", "xargs", "do", "then", "else", "command"})
VIEWERS = frozenset({"cat", "sed", "head", "tail", "nl"})
LOOKERS = VIEWERS | {"grep", "rg", "ls", "find", "wc", "echo", "printf", "pwd", "tree", "sort"}


class Pipeline(Struct):
    stages: list[list[str]]
    """The words of each program in it."""
    folder: str
    """Where it ran, as far as the call says."""

    def locate(self, path: str) -> str:
        return posixpath.join(self.folder, path) if self.folder and path[:1] != "~" else path


class Command(Struct):
    text: str
    pipelines: list[Pipeline]
    document: str | None
    """Its here-document, if there is just one and the shell passes it on as it stands."""

    def files(self) -> list[str]:
        return [
            pipeline.locate(word)
            for pipeline in self.pipelines
            for stage in pipeline.stages
            for word in stage
            if "." in word and is_file(word)
        ]

    def only_looks(self) -> bool:
        return all(pipeline.stages[0][0] in LOOKERS for pipeline in self.pipelines)


def is_file(word: str) -> bool:
    return len(word) < 300 and word[:1] != "-" and "//" not in word and _FILE.fullmatch(word) is not None


def parse(text: str, folder: str) -> Command:
    line, documents = _without_documents(text)
    groups: list[list[list[str]]] = [[[]]]
    for word in _WORD.findall(line.replace("\\\n", " "))[:_MOST_WORDS]:
        stage = groups[-1][-1]
        if word in ("&&", "||", ";", "\n"):
            groups.append([[]])
        elif word == "|":
            groups[-1].append([])
        elif word[0] != "#" and (stage or not (word in _PREFIXES or "=" in word)):
            stage.append(word[1:-1] if word[0] in "'\"" else word)
    pipelines = []
    for stages in filter(all, groups):
        pipeline = Pipeline(stages, folder)
        if stages[0][0] in ("cd", "(cd"):
            folder = pipeline.locate(stages[0][-1])[:1_000]
        else:
            pipelines.append(pipeline)
    return Command(text, pipelines, documents[0] if len(documents) == 1 else None)


def _without_documents(text: str) -> tuple[str, list[str | None]]:
    line: list[str] = []
    documents: list[str | None] = []
    position = 0
    while start := _HEREDOC.search(text, position):
        end = text.find(f"\n{start[2]}\n", start.end() - 1)
        if end < 0:
            end = len(text.rstrip().removesuffix(f"\n{start[2]}"))
        line += [text[position : start.start()], start[3]]
        document = text[start.end() : end]
        documents.append(document if start[1] or not any(mark in document for mark in "$`\\") else None)
        position = max(end + 1 + len(start[2]), start.end())
    return "".join([*line, text[position:]]), documents
