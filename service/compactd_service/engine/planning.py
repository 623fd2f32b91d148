"""Chooses what workers should summarize, ahead of the rewrite that will need it."""

from compactd.jobs import Span
from compactd_service.engine import shares
from compactd_service.engine.branch import Branch
from compactd_service.engine.budget import Budget
from compactd_service.engine.draft import Draft
from compactd_service.engine.narrative import share_of
from compactd_service.engine.segments import closed_segments, segment_span, segment_tokens, whole_span
from compactd_service.formats.parts import Role

OVERDUE_SECONDS = 120


def plan(branch: Branch, view: bytes, budget: Budget, has_model: bool) -> list[Span]:
    session, now = branch.desk.session, branch.desk.now
    spans = []
    if branch.tokens >= shares.PLAN_FROM * budget.target or branch.memo.collapsed:
        spans += _segments(branch, view, budget, has_model)
    if has_model and not branch.memo.foreseen and branch.tokens >= shares.FORESEE_FROM * budget.ceiling:
        branch.memo.foreseen = True
        spans += _whole_if_needed(branch, view, budget)
    new = [
        s
        for s in spans
        if not (s.key in session.staged or s.key in session.queued or s.key in session.abandoned)
    ]
    return new + [queued.span for queued in session.queued.values() if now - queued.at > OVERDUE_SECONDS]


def _segments(branch: Branch, view: bytes, budget: Budget, has_model: bool) -> list[Span]:
    memo, history = branch.memo, branch.history
    # What the foreground already digested is worth a job only if a model would tell it better.
    start = max(memo.planned, memo.folded if has_model else memo.collapsed)
    while start < len(history) and branch.desk.facts(history[start]).role is not Role.ASSISTANT:
        start += 1
    segments = list(closed_segments(branch, start, len(history), segment_tokens(branch, budget.ceiling)))
    memo.planned = segments[-1].stop if segments else memo.planned
    return [segment_span(branch, view, segment) for segment in segments]


def _whole_if_needed(branch: Branch, view: bytes, budget: Budget) -> list[Span]:
    draft = Draft(branch, budget)
    opening = draft.rounds.opening
    whole = draft.summaries.whole(opening, draft.recent)
    told_from = whole.stop if whole else opening
    staged = [
        tile for tile in draft.summaries.tiling(max(told_from, draft.folded), draft.recent) if tile.staged
    ]
    needed = sum(tile.staged.tokens / share_of(tile) for tile in staged if tile.staged)
    if staged and (needed * branch.desk.model.ratio > draft.room or draft.folded > told_from):
        return [whole_span(branch, view, opening, staged[-1].stop, draft.room)]
    return []
