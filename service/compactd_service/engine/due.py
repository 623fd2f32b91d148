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
from compactd_service.engine.rewrite import adopt_draft, run_levels, unbind
from compactd_service.engine.squeeze import squeeze
from compactd_service.models import Model

_LONG_CACHE_SECONDS = 3_600


def is_cold(before: Memo, after: Memo, model: Model, now: float) -> bool:
    if (before.prefix, before.call.model) != (after.prefix, after.call.model):
        return True
    return now - before.at > (_LONG_CACHE_SECONDS if before.call.long_cache else model.cache_seconds)


def rewrite_if_due(branch: Branch, budget: Budget, cold: bool, new_prefix: bool) -> None:
    warm = not cold
    if new_prefix:
        draft = Draft(branch, budget)
        unbind(draft, everything=branch.desk.model.prefix_bound)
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
    elif reason := _opportune(branch, budget, cold):
        draft = Draft(branch, budget)
        before = draft.weight()
        run_levels(draft, "staged only" if reason == "cold" else "as needed")
        unbind(draft)
        if draft.weight() < before * (1 - shares.COLD_GAIN):
            adopt_draft(draft, reason, warm)


def _needed(branch: Branch, budget: Budget) -> Reason | None:
    if branch.memo.meter.at_most > budget.ceiling:
        return "ceiling"
    return None if budget.holds(branch.size.plus(branch.frame)) else "bytes"


def _opportune(branch: Branch, budget: Budget, cold: bool) -> Reason | None:
    if cold and branch.policy.cold_rewrites and branch.tokens > shares.COLD_FROM * budget.target:
        return "cold"
    near = branch.tokens > shares.TURN_FROM * budget.ceiling
    return "turn" if near and branch.desk.facts(branch.history[-1]).typed else None


def _rewrite_to_fit(branch: Branch, budget: Budget, reason: Reason, warm: bool) -> None:
    draft = Draft(branch, budget)
    before = draft.weight()
    only_in_doubt = reason == "ceiling" and branch.tokens <= budget.ceiling
    try:
        run_levels(draft, "as needed")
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
    if branch.memo.pins == len(pins):
        return False
    new, branch.memo.pins = set(list(pins)[branch.memo.pins :]), len(pins)
    return bool(new.intersection(branch.history).difference(entry.key for entry in branch.view))


def _shows_pins(draft: Draft) -> bool:
    shown = {slot.entry.source for slot in draft.head if slot.entry.key == slot.original}
    return all(index in shown for index in draft.rounds.pinned if index < draft.collapsed)
