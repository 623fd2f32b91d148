"""Runs the levels, cheapest first, until the view is at its target."""

from typing import NamedTuple

from compactd.report import Level, Reason
from compactd_service.engine import shares
from compactd_service.engine.collapse import collapse, first_that_fits, round_cuts, staged_cuts
from compactd_service.engine.draft import Draft
from compactd_service.engine.head import Head
from compactd_service.engine.microcompact import microcompact, shed_media
from compactd_service.engine.references import restate, restated_in
from compactd_service.engine.snip import snip, snip_long_results

_AIM = 0.97  # of the target, since the working set's size is estimated


class Depth(NamedTuple):
    drains: bool = False
    """Every staged summary is swapped in, needed or not."""
    digests: Level | None = "collapse"
    """The level under which rounds with no staged summary leave for a digest, if they may."""
    everything: bool = False
    """All but the recent rounds leave."""


AS_NEEDED = Depth()
DRAIN_STAGED = Depth(drains=True, digests=None)
DRAIN_AND_SHED = Depth(drains=True, digests="reactive")
EVERYTHING = Depth(drains=True, everything=True)


def run_levels(draft: Draft, depth: Depth = AS_NEEDED) -> None:
    head = _read(draft, depth)
    recent = [slot for slot in draft.body[draft.position(draft.recent) :] if draft.may_edit(slot)]
    restate(draft.branch, recent, lambda index: index >= draft.recent, draft.room)
    shed_media(draft, draft.old_slots(), 0.5)
    snip(draft)
    if draft.weight() > draft.goal:
        snip_long_results(draft)
    if draft.weight() <= draft.goal and not (depth.drains or head):
        return
    head = head or _without_working_set(draft)
    ratio = draft.desk.model.ratio
    wanted = draft.working_set.wanted(int(draft.room * shares.WORKING_SET / ratio)) * ratio
    goal = 0 if depth.everything else draft.goal * _AIM - wanted
    least = wanted * shares.WORKING_SET_AT_LEAST
    if not (depth.everything or draft.branch.provider_clears):
        microcompact(draft, goal)
    if (depth.drains or draft.weight() > goal) and (cuts := staged_cuts(draft)):
        head = collapse(
            draft, first_that_fits(draft, cuts, 0 if depth.drains else goal), "collapse", "summarized"
        )
    while (
        depth.digests
        and (depth.everything or draft.weight() + least > draft.goal)
        and (cuts := round_cuts(draft))
    ):
        cut = first_that_fits(draft, cuts, goal)
        head = collapse(draft, cut, depth.digests, "digested, with no summary staged")
    _carry_working_set(draft, head, least)


def _read(draft: Draft, depth: Depth) -> Head | None:
    """Loads what the levels read. In a history of many ceilings, the rest could not stay even as stubs."""
    desk, split = draft.desk, draft.position(draft.look_back)
    far_too_long = depth.digests and sum(slot.weight for slot in draft.body[:split]) > draft.goal
    wanted = draft.body[split:] if far_too_long else draft.body
    desk.load([*draft.branch.history[draft.look_back :], *(slot.entry.key for slot in wanted)])
    return collapse(draft, draft.look_back, "collapse", "far more than fits") if far_too_long else None


def _without_working_set(draft: Draft) -> Head:
    """The last one makes way for the next."""
    before, head = draft.weight(), Head(draft)
    head.write()
    if (freed := before - draft.weight()) > 0:
        draft.account.freed("snip", freed)
    return head


def _carry_working_set(draft: Draft, head: Head, least: float) -> None:
    ratio, weight = draft.desk.model.ratio, draft.weight()
    free = max(
        draft.goal * _AIM - weight, min(least * _AIM, draft.budget.ceiling * 0.75 / draft.scale - weight)
    )
    budget = int(free / ratio)
    text = draft.working_set.render(budget, _in_view(draft)) if budget > 0 else ""
    if text:
        head.write(text)
        draft.account.carried = round((draft.weight() - weight) * draft.scale)


def _in_view(draft: Draft) -> set[str]:
    """Handles of the originals that the view still shows."""
    shown = set()
    for slot in draft.slots:
        if slot.original is None:
            continue
        originals = draft.desk.parts(slot.original)
        counts = {
            (p.kind, p.call_id): n
            for p, n in zip(originals, draft.desk.facts(slot.original).parts, strict=True)
        }
        for position, part in slot.parts.items():
            whole = not part.call_id or slot.tokens(position) >= counts.get((part.kind, part.call_id), 0)
            if whole or slot.entry.source >= draft.recent:
                shown.add(slot.handle(position))
        shown.update(restated_in(draft.branch, slot))
    return shown


def adopt_draft(draft: Draft, reason: Reason, warm: bool) -> None:
    branch, memo = draft.branch, draft.branch.memo
    size_before, sent = branch.tokens, branch.parent_view_length
    old = branch.view
    unchanged = branch.replace_view(draft.entries())
    if branch.view is old:
        return
    account = branch.account
    account.include(draft.account, draft.scale)
    account.carried, account.reason = draft.account.carried, reason
    account.size_before = account.size_before or size_before
    if warm:
        lost = sum(branch.desk.weigh(branch.desk.facts(entry.key).size) for entry in old[unchanged:sent])
        account.cache_forfeited = round(lost * draft.scale)
    memo.collapsed, memo.folded, memo.mark, memo.foreseen = draft.collapsed, draft.folded, draft.mark, False
