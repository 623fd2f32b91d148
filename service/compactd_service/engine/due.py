"""Decides whether this call is one of the few that rewrite, and carries the rewrite out."""

from compactd.errors import ContextOverflow
from compactd.report import Reason
from compactd_service.engine import shares
from compactd_service.engine.branch import Branch
from compactd_service.engine.budget import Budget
from compactd_service.engine.draft import Draft
from compactd_service.engine.head import Head
from compactd_service.engine.records import Memo
from compactd_service.engine.restore import restore_pins
from compactd_service.engine.rewrite import adopt_draft, run_levels
from compactd_service.engine.squeeze import squeeze
from compactd_service.engine.unbind import unbind
from compactd_service.models import Model


def is_cold(before: Memo, after: Memo, model: Model, now: float) -> bool:
    if (before.prefix, before.call.model) != (after.prefix, after.call.model):
        return True
    return now - before.at > (model.with_long_cache() if before.call.long_cache else model).cache_seconds


def rewrite_if_due(branch: Branch, budget: Budget, cold: bool, new_prefix: bool, hurried: bool) -> None:
    warm = not cold
    if new_prefix:
        draft = Draft(branch, budget)
        unbind(draft, all_thinking=branch.desk.model.prefix_bound)
        adopt_draft(draft, "prefix", warm)
        branch.account.reason = "prefix"
    if _a_pin_is_missing(branch):
        draft = Draft(branch, budget)
        restore_pins(draft)
        if not _shows_pins(draft):
            Head(draft).write()
        unbind(draft)
        adopt_draft(draft, "pin", warm)
    if reason := _needed(branch, budget):
        _rewrite_to_fit(branch, budget, reason, warm)
    elif not hurried and (reason := _opportune(branch, budget, cold)):
        draft = Draft(branch, budget)
        draft.aim_at(_lean_target(branch, budget) / draft.scale)
        before = draft.weight()
        run_levels(draft)
        unbind(draft)
        if draft.weight() < before * (1 - shares.COLD_GAIN):
            adopt_draft(draft, reason, warm)


def _needed(branch: Branch, budget: Budget) -> Reason | None:
    if branch.memo.meter.at_most > budget.ceiling:
        return "ceiling"
    return None if budget.holds(branch.size.plus(branch.frame)) else "bytes"


def _opportune(branch: Branch, budget: Budget, cold: bool) -> Reason | None:
    if cold and branch.policy.cold_rewrites:
        return "cold" if branch.tokens > shares.COLD_FROM * _lean_target(branch, budget) else None
    if not branch.desk.facts(branch.history[-1]).typed:
        return None
    pays_from = shares.TURN_FROM * budget.ceiling
    if not branch.policy.target:
        pays_from = min(pays_from, shares.TURN_PAYS_FROM * _lean_target(branch, budget))
    return "turn" if branch.tokens > pays_from else None


def _lean_target(branch: Branch, budget: Budget) -> float:
    """After a pause or a new request the work often moves on, so such a rewrite lands below the default."""
    if branch.policy.target:
        return budget.target
    frame = branch.desk.weigh(branch.frame) * branch.scale()
    room = max(shares.LEAN_ROOM * branch.desk.model.ratio, shares.LEAN_AT_LEAST * (budget.target - frame))
    return min(frame + room, budget.target)


def _rewrite_to_fit(branch: Branch, budget: Budget, reason: Reason, warm: bool) -> None:
    draft = Draft(branch, budget)
    before = draft.weight()
    only_in_doubt = reason == "ceiling" and branch.tokens <= budget.ceiling
    try:
        run_levels(draft)
        squeeze(draft)
    except ContextOverflow:
        if not only_in_doubt:
            raise
        return
    unbind(draft)
    if not (only_in_doubt and draft.weight() >= before):
        adopt_draft(draft, reason, warm)


def _a_pin_is_missing(branch: Branch) -> bool:
    pins = branch.desk.pins
    honoured, newest = branch.memo.pins, next(reversed(pins.values()), 0)
    if honoured >= newest:
        return False
    new, branch.memo.pins = {key for key, number in pins.items() if number > honoured}, newest
    return bool(new.intersection(branch.history).difference(entry.key for entry in branch.view))


def _shows_pins(draft: Draft) -> bool:
    shown = {slot.entry.source for slot in draft.head if slot.entry.key == slot.original}
    return all(index in shown for index in draft.rounds.pinned if index < draft.collapsed)
