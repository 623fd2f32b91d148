"""`compactd compact`: a transcript in, the compacted request out."""

import json as standard_json
from functools import partial
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from msgspec import Raw, Struct

from compactd import Client, Policy
from compactd.errors import CompactdError
from compactd.report import Report
from compactd.wire import IN_PROCESS
from compactd_ops.cli import files
from compactd_ops.cli.exits import Exit
from compactd_ops.cli.options import Ceiling, Json
from compactd_ops.cli.terminal import print_json, tell
from compactd_ops.transcripts import Note, Source, Transcript, read
from compactd_ops.transcripts.sources import printable


class Compacted(Struct, omit_defaults=True):
    id: str
    format: str
    report: Report
    request: Raw | None = None


class Outcome(Struct):
    """What became of one source."""

    source: str
    sessions: list[Compacted]
    notes: list[Note]
    problems: list[Note]
    out: str | None = None


def compact(
    *paths: files.Paths,
    out: Annotated[Path | None, Parameter(help="Write a file for each input into this folder.")] = None,
    ceiling: Ceiling = None,
    model: files.ModelName = None,
    window: files.Window = None,
    policy: Annotated[str | None, Parameter(help="Other fields of the policy, as a JSON object.")] = None,
    json: Json = False,
) -> Exit:
    """Compact transcript files. Needs no Redis, and sends nothing to a model.

    Reads Claude Code sessions, Codex rollouts, request bodies and lists of messages. Prints each compacted
    request as a line of JSON, and an account on standard error. A request that fits is left as it is.

    For example:

    ```
    compactd compact session.jsonl --ceiling 50000 > request.json
    compactd compact ~/.codex/sessions --out compacted
    compactd compact --model llama-4 --window 32000 < messages.json
    ```
    """
    chosen = files.policy_from(policy, ceiling=ceiling, window=window)
    sources = files.sources_of(paths)
    if out:
        files.refuse_to_overwrite(sources, (_target(out, source) for source in sources))

    work = partial(_compact_source, policy=chosen, model=model, out=out)
    sessions = failures = before = after = 0
    for outcome in files.on_all_cores(work, sources, "Compacting"):
        files.tell_of(outcome.notes, outcome.problems)
        failures += bool(outcome.problems)
        for session in outcome.sessions:
            sessions += 1
            before += session.report.history_size
            after += session.report.size
        _print(outcome, json=json, in_full=len(sources) == len(outcome.sessions) == 1)

    if not sessions and not failures:
        raise CompactdError("found no transcript")
    if len(sources) > 1:
        failed = f" Files with problems: {failures:,}." if failures else ""
        tell(f"Sessions compacted: {sessions:,}, from {before:,} to {after:,} tokens.{failed}")
    return Exit.FAILED if failures else Exit.OK


def _print(outcome: Outcome, *, json: bool, in_full: bool) -> None:
    if json:
        print_json(outcome)
        return
    for session in outcome.sessions:
        if session.request:
            print_json(session.request)
        report = session.report
        brief = f"{outcome.source}: from {report.history_size:,} to {report.size:,} tokens"
        for line in str(report).split("\n") if in_full else [brief]:
            tell(line)


def _target(out: Path, source: Source) -> Path:
    return out / f"{source.name}.json"


def _compact_source(source: Source, *, policy: Policy, model: str | None, out: Path | None) -> Outcome:
    reading = read(source)
    outcome = Outcome(str(source), [], reading.notes, reading.problems)
    for transcript in reading.transcripts:
        try:
            outcome.sessions.append(_compact(transcript, policy, model))
        except CompactdError as error:
            outcome.problems.append(reading.about(transcript, str(error)))
    if out and outcome.sessions:
        _save(outcome, _target(out, source))
    return outcome


def _compact(transcript: Transcript, policy: Policy, model: str | None) -> Compacted:
    request = {**transcript.request, "model": model} if model else transcript.request
    with Client(IN_PROCESS) as client:
        prepared = client.session("file", policy).prepare(request, format=policy.format or transcript.format)
    # Fields outside the messages pass through, even with half a surrogate pair, which msgspec refuses.
    text = standard_json.dumps(prepared.request, ensure_ascii=False, separators=(",", ":"))
    return Compacted(
        transcript.id, transcript.format, prepared.report, Raw(text.encode(errors="backslashreplace"))
    )


def _save(outcome: Outcome, target: Path) -> None:
    try:
        files.write_whole(
            target, b"".join(bytes(session.request or b"") + b"\n" for session in outcome.sessions)
        )
    except OSError as error:
        outcome.problems.append(
            Note(outcome.source, f"cannot write {printable(str(target))}: {error.strerror}")
        )
        outcome.sessions.clear()
        return
    outcome.out = printable(str(target))
    for session in outcome.sessions:
        session.request = None
