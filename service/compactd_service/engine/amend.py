"""Rewrites that the agent asks for between two calls: level 5, `compact` and `undo`.

The first two may return a span instead, which the client waits for before it asks again.
"""

from compactd.errors import CannotUndo, ContextOverflow, NotOverflow
from compactd.jobs import Span
from compactd.overflow import Rejection
from compactd.report import Reason
from compactd_service.engine.branch import Branch
from compactd_service.engine.draft import Draft
from compactd_service.engine.pairing import Pairing
from compactd_service.engine.records import Entry, Memo
from compactd_service.engine.rewrite import (
    AS_NEEDED,
    DRAIN_AND_SHED,
    DRAIN_STAGED,
    EVERYTHING,
    adopt_draft,
    run_levels,
)
from compactd_service.engine.segments import whole_span
from compactd_service.engine.session import NO_STEP
from compactd_service.engine.slot import Slot
from compactd_service.engine.squeeze import squeeze
from compactd_service.engine.truncate import truncate
from compactd_service.engine.unbind import unbind

_AFTER_SHEDDING = 0.8  # of the refused request, where the error states no gap
_ENOUGH = 0.85  # of the ceiling
_WITHIN_A_QUOTA = 0.85  # the provider only guesses what a request takes of it


def recover(branch: Branch, view: bytes, rejection: Rejection, may_wait: bool) -> Span | None:
    if rejection.cause == "thinking":
        draft = Draft(branch, branch.budget())
        unbind(draft, all_thinking=True)
        if not any(slot.edited for slot in draft.slots):
            raise NotOverflow("the provider refused a thinking block, but the view holds none")
        adopt_draft(draft, "thinking", warm=True)
        return None
    _learn(branch, rejection)
    refused = branch.view
    draft = Draft(branch, branch.budget())
    by_tokens = rejection.cause != "bytes"
    run_levels(draft, DRAIN_STAGED if by_tokens else AS_NEEDED)
    if by_tokens and draft.weight() * draft.scale > _ENOUGH * draft.budget.ceiling:
        if may_wait and (span := _whole(draft, view, "")):
            return span
        draft = Draft(branch, branch.budget())
        run_levels(draft, DRAIN_AND_SHED)
    squeeze(draft)
    unbind(draft)
    adopt_draft(draft, "overflow", warm=True)
    if branch.view is refused:
        raise ContextOverflow("the provider refused the request, and nothing more can be taken out of it")
    return None


def _learn(branch: Branch, rejection: Rejection) -> None:
    memo = branch.memo
    if rejection.cause == "bytes":
        memo.most_bytes = int((branch.size.bytes + branch.frame.bytes) * _AFTER_SHEDDING)
        return
    if rejection.cause == "quota":
        share = _share_within(rejection.window or 0, rejection.size or 0, memo.call.max_tokens or 0)
        memo.most_tokens = max(int(branch.tokens * share * _WITHIN_A_QUOTA), 1)
        return
    at_least = rejection.window - rejection.reply + 1 if rejection.window else 0
    if rejection.size or at_least > branch.tokens:
        memo.meter = memo.meter.observed(rejection.size or at_least)
    memo.window = rejection.window or memo.window
    if not rejection.window or branch.budget().ceiling >= branch.tokens:
        memo.most_tokens = int(branch.tokens * _AFTER_SHEDDING)


def _share_within(quota: int, asked: int, reply: int) -> float:
    """Of the prompt. The provider counts the reply's allowance against its quota too."""
    if reply >= quota:
        raise NotOverflow(f"the reply's allowance of {reply:,} tokens alone fills the quota of {quota:,}")
    return (quota - reply) / (max(asked, quota) - reply)


def compact(branch: Branch, view: bytes, focus: str, may_wait: bool) -> Span | None:
    index, length = _last_rewrite(branch)
    is_repeat = length == len(branch.history) and _reason_of(branch, index) == "asked"
    if is_repeat and not focus:
        return None
    draft = Draft(branch, branch.budget(), focus)
    before = draft.weight()
    # Asked to compact a view that is small already, the target is half of what it holds.
    draft.aim_at(min(draft.goal, (before + draft.frame) / 2))
    if may_wait and (span := _whole(draft, view, focus)):
        return span
    if whole := draft.summaries.whole(draft.rounds.opening, draft.recent):
        draft.folded = max(draft.folded, whole.stop)
    run_levels(draft, EVERYTHING)
    unbind(draft)
    if draft.weight() < before:
        adopt_draft(draft, "asked", warm=True)
        branch.memo.sent = False
    return None


def _whole(draft: Draft, view: bytes, focus: str) -> Span | None:
    if draft.recent <= draft.rounds.opening:
        return None
    span = whole_span(draft.branch, view, draft.rounds.opening, draft.recent, draft.room, focus)
    return None if span.key in draft.desk.session.staged else span


def _last_rewrite(branch: Branch) -> tuple[int, int]:
    """Its step, and how many of its messages the branch still has."""
    steps, index, length = branch.desk.session.steps, branch.parent, len(branch.history)
    while index != NO_STEP and not steps[index].rewrote:
        index, length = steps[index].parent, min(length, steps[index].keep)
    return index, length


def _reason_of(branch: Branch, index: int) -> Reason | None:
    return None if index == NO_STEP else branch.desk.session.steps[index].report.reason


def undo(branch: Branch) -> None:
    desk, session, budget = branch.desk, branch.desk.session, branch.budget()
    index, length = _last_rewrite(branch)
    if index == NO_STEP or _reason_of(branch, index) == "undo":
        raise CannotUndo("there is no rewrite to undo")
    parent, length = session.steps[index].parent, min(length, session.steps[index].keep)
    while parent != NO_STEP and session.steps[parent].memo.collapsed > length:  # it tells of another branch
        parent, length = session.steps[parent].parent, min(length, session.steps[parent].keep)
    view = [entry for entry in session.state(parent).view if entry.source < length]
    later = [Entry(i, branch.history[i]) for i in range(length, len(branch.history))]
    desk.load(entry.key for entry in view + later)
    later = Pairing(desk, view, branch.account.repairs).admit(later, len(branch.history))
    slots = [
        Slot.of(desk, e, branch.history)
        for e in view + truncate(branch, later, budget.target, branch.account)
    ]
    for slot in slots if desk.model.prefix_bound else ():
        slot.drop_thinking()  # once left out, it must not return
    branch.account.size_before = branch.tokens
    branch.replace_view([slot.finished() for slot in slots])
    at_most = branch.memo.meter.at_most
    if at_most > budget.ceiling or not budget.holds(branch.size.plus(branch.frame)):
        raise CannotUndo(
            f"the earlier view may take {at_most:,.0f} tokens; the ceiling is {budget.ceiling:,}"
        )
    memo = branch.memo
    earlier = Memo(memo.call) if parent == NO_STEP else session.steps[parent].memo
    memo.collapsed, memo.folded, memo.mark = earlier.collapsed, earlier.folded, earlier.mark
    memo.pins, memo.sent = 0, False
    branch.account.reason = "undo"
