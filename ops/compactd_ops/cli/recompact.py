"""`compactd recompact`: starts or resumes a batch run, and follows it to its end."""

from math import isfinite
from typing import Annotated, Any

import msgspec
from cyclopts import Parameter, validators
from rich.table import Column, Table

from compactd.errors import CompactdError, InvalidSetting
from compactd.wire import DEFAULT_NAMESPACE
from compactd_ops.cli import files, stored
from compactd_ops.cli.exits import Exit
from compactd_ops.cli.options import Json, Namespace, Url
from compactd_ops.cli.starting import checked_url
from compactd_ops.cli.terminal import complain, print_json, progress, safe, show, tell
from compactd_service.store.sessions import Store
from compactd_workers.batch import feeding
from compactd_workers.batch.money import model_of
from compactd_workers.batch.runs import Order, Row, Run, cancel_run, worst_rows
from compactd_workers.summarizers.backends import parse_name

MAX_USD = 25.0
_TABLE_ROWS = 15
_POSITIVE = validators.Number(gt=0, lt=2**31)


def recompact(
    *ids: stored.Ids,
    url: Url = None,
    namespace: Namespace = DEFAULT_NAMESPACE,
    prefix: stored.Prefix = "",
    idle_since: stored.IdleSince = None,
    ceiling: Annotated[int | None, Parameter(help="Tokens that a request may not pass.")] = None,
    window: files.Window = None,
    policy: Annotated[str | None, Parameter(help="Other fields of the policy, as a JSON object.")] = None,
    summarizer: Annotated[
        str | None, Parameter(help="anthropic:MODEL or openai:MODEL, called with the workers' keys.")
    ] = None,
    summarizer_window: Annotated[
        int | None, Parameter(help="The summarizer's window, if it is not known.", validator=_POSITIVE)
    ] = None,
    batch_api: Annotated[
        bool, Parameter(help="Use Message Batches: half the price, within a day.", show_default=False)
    ] = False,
    max_usd: Annotated[
        float | None, Parameter(help="The most that the run may spend. By default 25.")
    ] = None,
    dry_run: Annotated[bool, Parameter(help="Estimate, and change nothing.", show_default=False)] = False,
    sample: Annotated[
        int | None, Parameter(help="Take only this many sessions.", validator=_POSITIVE, allow_config=False)
    ] = None,
    cancel: Annotated[
        str | None, Parameter(help="End the run with this id for good, and start none.", allow_config=False)
    ] = None,
    json: Json = False,
) -> Exit:
    """Rebuild stored sessions' views from their originals, on the workers. `export` writes them.

    Each session keeps its own policy, except for the fields given here. No text goes to a model unless
    `--summarizer` names one. A live session takes up the new summaries at its next rewrite. Ctrl-C pauses
    the run, and the same command resumes it.

    For example:

    ```
    compactd recompact --ceiling 50000
    compactd recompact --summarizer anthropic:claude-haiku-5-5 --idle-since 2026-12-01 --dry-run
    compactd recompact --summarizer anthropic:claude-haiku-5-5 --batch-api --max-usd 100
    ```
    """
    if cancel is not None:
        return _cancel(checked_url(url), cancel, json)
    selection = stored.selection_of(ids, namespace, prefix, idle_since)
    name = ":".join(parse_name(summarizer)) if summarizer else ""  # only the workers have its key
    if batch_api and not name.startswith("anthropic:"):
        raise InvalidSetting("--batch-api needs --summarizer anthropic:MODEL")
    changes = _changes(policy, ceiling=ceiling, window=window)
    order = Order(selection, changes, name, summarizer_window, batch_api, dry_run, sample)
    limit = _limit(name, max_usd)

    async def work(store: Store) -> tuple[Run, list[Row]]:
        await stored.check_ids(store, selection)
        run = await _follow(store, await feeding.begin(store.redis, order, limit))
        return run, await worst_rows(store.redis, run.id)

    try:
        run, rows = stored.with_store(checked_url(url), work)
    except KeyboardInterrupt:
        tell("Paused. The same command resumes the run.")
        raise
    if json:
        print_json({"run": run, "worst": rows})
    else:
        _print(run, rows)
    _complain(run, rows)
    return Exit.OK if run.state == "done" and not run.failed else Exit.FAILED


def _cancel(url: str, id: str, json: bool) -> Exit:
    if not (id.isalnum() and stored.with_store(url, lambda store: cancel_run(store.redis, id))):
        raise CompactdError(f"there is no unfinished run {id!r:.80}")
    print_json({"cancelled": id}) if json else print(f"Run {id} is cancelled.")
    return Exit.OK


def _changes(policy: str | None, **flags: int | None) -> dict[str, Any]:
    files.policy_from(policy, **flags)
    given: dict[str, Any] = msgspec.json.decode(policy or "{}")
    if given.get("format"):
        raise InvalidSetting("a stored session keeps its format; leave it out of --policy")
    return {name: value for name, value in flags.items() if value is not None} | given


def _limit(summarizer: str, max_usd: float | None) -> float | None:
    if max_usd is not None and not (isfinite(max_usd) and max_usd >= 0):
        raise InvalidSetting(f"--max-usd must be 0 or more, not {max_usd}")
    if not summarizer:
        return None
    if model_of(summarizer).input_price is not None:
        return MAX_USD if max_usd is None else max_usd
    if max_usd is not None:
        raise InvalidSetting(f"the prices of {summarizer} are not known, so --max-usd cannot be kept")
    tell(f"The prices of {summarizer} are not known, so its cost is neither counted nor limited.")
    return None


async def _follow(store: Store, last: Run) -> Run:
    if last.cursor:
        tell(f"Resuming run {last.id}, with {last.finished:,} of {last.total:,} sessions finished.")
    with progress("Estimating" if last.order.dry_run else "Recompacting", last.total) as advance:
        advance(last.finished)

        def on_progress(run: Run) -> None:
            nonlocal last
            if run.state == "running" and run.reason not in ("", last.reason):
                tell(f"Run {run.id}: {run.reason}.")
            advance(run.finished - last.finished)
            last = run

        return await feeding.feed(store.redis, last.id, on_progress)


def _print(run: Run, rows: list[Row]) -> None:
    figures = (Column(name, justify="right") for name in ("History", "Before", "After", "Ceiling"))
    table = Table(Column("Session", overflow="fold"), *figures, "Outcome", box=None, pad_edge=False)
    for row in rows[:_TABLE_ROWS]:
        sizes = (f"{size:,}" if size else "" for size in (row.history, row.before, row.after, row.ceiling))
        table.add_row(
            safe(row.id), *sizes, "estimated" if run.order.dry_run and not row.error else row.outcome
        )
    totals = (f"{size:,}" for size in (run.history_tokens, run.tokens_before, run.tokens_after))
    table.add_row(f"All {run.finished:,}", *totals, style="bold")
    show(table)
    counts = {
        "to rebuild" if run.order.dry_run else "rebuilt": run.rebuilt,
        "unchanged": run.unchanged,
        "deleted meanwhile": run.deleted,
        "failed": run.failed,
        "left": max(run.total - run.finished, 0),
    }
    print(f"Sessions: {', '.join(f'{count:,} {what}' for what, count in counts.items() if count) or 'none'}.")
    if run.order.summarizer:
        summaries, use = ("to make", "would use about") if run.order.dry_run else ("in place", "used")
        priced = model_of(run.order.summarizer).input_price is not None
        print(
            f"Summaries {summaries}: {run.summaries:,}. The run {use} {run.prompt_tokens:,} tokens in and "
            f"{run.output_tokens:,} out" + (f", for ${run.usd:,.4f}." if priced else ".")
        )
    if run.unconfirmed_usd:
        print(f"Calls that were never answered may have cost up to ${run.unconfirmed_usd:,.4f} more.")
    if run.order.dry_run:
        print("This was a dry run. Nothing was changed or sent to a model.")


def _complain(run: Run, rows: list[Row]) -> None:
    failures = [row for row in rows if row.error]
    for row in failures:
        complain(f"{row.id}: {row.error}")
    if run.failed > len(failures):
        complain(f"{run.failed - len(failures):,} more sessions failed; the workers' logs name each")
    if run.state == "cancelled":
        complain(f"run {run.id} was cancelled")
    elif run.state != "done":
        complain(
            f"run {run.id} {run.state}: {run.reason or 'it was interrupted'}. Run this again to resume it"
        )
