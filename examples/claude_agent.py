"""A Claude agent that answers a question about a folder, however many files it has to read.

    ANTHROPIC_API_KEY=... python examples/claude_agent.py FOLDER "Where are retries handled?"

It can read every file in the folder that is not hidden, and sends what it reads to Anthropic.
"""

import argparse
import sys
from pathlib import Path
from uuid import uuid4

import anthropic
from anthropic import beta_tool

from compactd import Client, Policy, Report


def show_rewrite(report: Report) -> None:
    if report.rewritten:
        print(report, file=sys.stderr)


def answer(folder: Path, question: str, model: str, ceiling: int) -> str:
    files = {
        path.relative_to(folder).as_posix(): path
        for path in sorted(folder.rglob("*"))
        if path.is_file()
        and not path.is_symlink()
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    }

    @beta_tool
    def list_files() -> str:
        """Lists the files that can be read."""
        return "\n".join(files) or "There are none."

    @beta_tool
    def read_file(path: str) -> str:
        """Returns the text of a listed file."""
        return files[path].read_text("utf-8-sig", "replace") if path in files else f"{path} is not listed."

    with Client(on_report=show_rewrite) as client, anthropic.Anthropic() as sdk:
        session = client.session(f"question-{uuid4()}", Policy(ceiling=ceiling))
        claude = session.wrap(sdk)
        reply = claude.beta.messages.tool_runner(
            model=model,
            max_tokens=8_000,
            cache_control={"type": "ephemeral"},
            tools=[list_files, read_file, session.recall_tool()],
            messages=[{"role": "user", "content": question}],
        ).until_done()
    return "".join(block.text for block in reply.content if block.type == "text")


def main() -> None:
    parser = argparse.ArgumentParser(description="Answers a question about a folder.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("question")
    parser.add_argument("--model", default="claude-sonnet-5-6")
    parser.add_argument("--ceiling", type=int, default=60_000)
    arguments = parser.parse_args()
    if not arguments.folder.is_dir():
        parser.error(f"{arguments.folder} is not a folder")
    print(answer(**vars(arguments)))


if __name__ == "__main__":
    main()
