"""`compactd replay`: what a policy would have saved and lost on recorded sessions."""

from collections.abc import Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Annotated

import msgspec
from cyclopts import Parameter
from rich import box
from rich.table import Table

from compactd import Policy
from compactd.errors import CompactdError, InvalidPolicy
from compactd_ops.cli import files
from compactd_ops.cli.exits import Exit
from compactd_ops.cli.options import Json
from compactd_ops.cli.terminal import print_json, safe, show, tell
from compactd_ops.figures import counted
from compactd_ops.replay import page, table
from compactd_ops.replay.player import Player
from compactd_ops.replay.results import Replayed, Score, totals
from compactd_ops.transcripts import Note, Source, read
from compactd_ops.transcripts.sources import printable


class Outcome(msgspec.Struct):
    sessions: list[Replayed] = []
    notes: list[Note] = []
    problems: list[Note] = []


def replay(
    *paths: files.Paths,
    ceiling: Annotated[
        list[int] | None, Parameter(help="Tokens that a request may not pass. Repeat it to compare.")
    ] = None,
    policy: Annotated[
        list[str] | None,
        Parameter(
            help="Fields of a policy, as a JSON object. Repeat it to compare.",
            json_list=False,
            env_var_split=lambda _, value: [value],
        ),
    ] = None,
    model: files.ModelName = None,
    window: files.Window = None,
    html: Annotated[Path | None, Parameter(help="Also write a report with a chart of each session.")] = None,
    json: Json = False,
) -> Exit:
    """Show what a policy would have saved and lost. Needs no Redis, and sends nothing to a model.

    Makes each recorded call again. Gives the tokens, the cost with the prompt cache counted, the rewrites,
    and how much of what the agent went on to quote was out of view.

    For example:

    ```
    compactd replay ~/.claude/projects --html report.html
    compactd replay session.jsonl --ceiling 64000 --ceiling 128000
    compactd replay logs --policy '{}' --policy '{"target": 40000}'
    ```
    """
    policies = _policies(policy or ["{}"], ceiling or [], window)
    sources = files.sources_of(paths)
    files.refuse_to_overwrite(sources, [html] if html else [])

    whole = Outcome()
    for outcome in files.on_all_cores(partial(_replay, policies=policies, model=model), sources, "Replaying"):
        files.tell_of(outcome.notes, outcome.problems)
        whole.sessions += outcome.sessions
        whole.notes += outcome.notes
        whole.problems += outcome.problems

    if json:
        print_json({**msgspec.structs.asdict(whole), "total": totals(whole.sessions)})
    if not whole.sessions:
        raise CompactdError("there is no session to show")
    if html:
        report = page.render(whole.sessions, [safe(str(problem)) for problem in whole.problems])
        files.write_whole(html, report.encode(errors="replace"))
        tell(f"Wrote {html}")
    if not json:
        _show(whole.sessions)
    return Exit.FAILED if whole.problems else Exit.OK


def _policies(fields: Sequence[str], ceilings: Sequence[int | None], window: int | None) -> dict[str, Policy]:
    """Each policy at each ceiling, by a name that says how it differs from the default."""
    policies = {}
    for ceiling, given in product(ceilings or [None], fields):
        policy = files.policy_from(given, ceiling=ceiling, window=window)
        if policy.clearing == "provider":
            raise InvalidPolicy("what the provider would clear cannot be replayed")
        settings = (
            f"{name} {value:,}" if type(value) is int else f"{name} {msgspec.json.encode(value).decode()}"
            for name, value in msgspec.to_builtins(policy).items()
        )
        policies[", ".join(settings) or "default"] = policy
    return policies


def _replay(source: Source, *, policies: dict[str, Policy], model: str | None) -> Outcome:
    reading = read(source)
    outcome = Outcome([], reading.notes, reading.problems)
    for transcript in reading.transcripts:
        if not transcript.calls:
            outcome.notes.append(reading.about(transcript, "passed over: it records no call to a model"))
            continue
        try:
            scores = Player(transcript, model).scores(policies)
        except CompactdError as error:
            outcome.problems.append(reading.about(transcript, str(error)))
            continue
        name = transcript.id if len(reading.transcripts) > 1 else printable(source.name)
        used = model or transcript.request.get("model") or ""
        outcome.sessions.append(Replayed(transcript.id, name, transcript.source, used, scores))
    return outcome


def _show(sessions: Sequence[Replayed]) -> None:
    total = totals(sessions)
    for session in sessions:
        _show_scores(session.name, session.scores)
    if len(sessions) > 1:
        _show_scores(f"All {len(sessions):,} sessions", total)
    print(*table.footnotes(sessions, total[0]), sep="\n")


def _show_scores(title: str, scores: Sequence[Score]) -> None:
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 0, 0, 1), header_style="dim")
    for index, heading in enumerate(table.HEADINGS):
        stacked = heading.replace(" ", "\n")  # so that a row fits 80 columns
        grid.add_column(stacked, justify="right" if index else "left", overflow="fold")
    for row in table.rows(scores):
        grid.add_row(*map(safe, row))
    print(f"{safe(title)}: {counted(scores[0].calls, 'call')}")
    show(grid)
    print()
