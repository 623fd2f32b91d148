"""Scores as rows of text, for the terminal and the page alike."""

from collections.abc import Sequence

from compactd_ops.figures import counted
from compactd_ops.replay.results import Replayed, Score
from compactd_service.models import model_named

HEADINGS = ("Policy", "Tokens", "Peak", "Cost", "Saved", "Rewrites", "Lines missed", "Names missed")
UNKNOWN = "-"


def rows(scores: Sequence[Score]) -> list[tuple[str, ...]]:
    recorded = scores[0]
    return [
        (
            score.policy,
            short(score.tokens),
            short(score.peak),
            dollars(score.usd),
            "" if score is recorded else saved(recorded.usd, score.usd),
            f"{score.rewrites:,}",
            share(score.lines_missed, score.lines_quoted),
            share(score.names_missed, score.names_quoted),
        )
        for score in scores
    ]


def short(tokens: float) -> str:
    for unit, size in (("B", 1e9), ("M", 1e6), ("K", 1e3)):
        if tokens >= size * 0.9995:
            return f"{tokens / size:.3g}{unit}"
    return f"{tokens:.0f}"


def dollars(usd: float | None) -> str:
    return UNKNOWN if usd is None else f"${usd:,.2f}" if usd >= 0.1 else f"${usd:.3f}"


def saved(before: float | None, after: float | None) -> str:
    return f"{1 - after / before:z.0%}" if before and after is not None else UNKNOWN


def share(part: int, whole: int) -> str:
    return f"{part / whole:.1%}" if whole else UNKNOWN


def footnotes(sessions: Sequence[Replayed], total: Score) -> list[str]:
    notes = [
        "Tokens: all requests added up. Cost: list prices with the prompt cache, for what the files hold.",
        f"Missed: of {counted(total.lines_quoted, 'line')} and {counted(total.names_quoted, 'name')} that "
        "tool calls quoted from earlier on, the share that was out of view.",
    ]
    if unpriced := [session for session in sessions if session.scores[0].usd is None]:
        notes.append(
            f"Cost leaves out {counted(len(unpriced), 'session')} on a model with no known price. "
            "--model prices them as another."
        )
    if too_long := [session for session in sessions if _passes_window(session)]:
        notes.append(
            f"In {counted(len(too_long), 'session')} the history outgrows the model's window, so it cannot "
            "have been sent as recorded and the saving is overstated."
        )
    return notes


def _passes_window(session: Replayed) -> bool:
    model = model_named(session.model)
    return model.known and session.scores[0].peak > model.window
