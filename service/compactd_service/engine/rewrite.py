"""Runs the levels, cheapest first, until the view is at its target."""

from typing import Literal

from msgspec.structs import replace

from compactd.report import Level, Reason
from compactd_service.engine import shares
from compactd_service.engine.branch import common_prefix
from compactd_service.engine.collapse import collapse, first_that_fits, round_cuts, staged_cuts
from compactd_service.engine.draft import Draft
from compactd_service.engine.head import Head
from compactd_service.engine.microcompact import microcompact, shed_media
from compactd_service.engine.snip import snip, snip_long_results
from compactd_service.formats.parts import Role

Depth = Literal["as needed", "staged only", "drain staged", "drain", "everything"]
"""How far collapsing goes. Only "staged only" and "drain staged" never make a digest in the foreground."""

_AIM = 0.97  # of the target, since the working set's size is estimated


def run_levels(draft: Draft, depth: Depth) -> None:
    _load(draft)
    _collapse_the_unread(draft, depth)
    shed_media(draft, draft.old_slots(), 0.5)
    snip(draft)
    if draft.weight() > draft.goal:
        snip_long_results(draft)
    thorough = depth in ("drain staged", "drain", "everything")
    if draft.weight() <= draft.goal and not thorough and draft.collapsed <= _was_collapsed(draft):
        return
    before = draft.weight()
    head = Head(draft)
    head.write()
    ratio = draft.desk.model.ratio
    if freed := before - draft.weight():  # the last working set makes way for the next
        draft.account.freed("snip", freed)
    wanted = draft.working_set.wanted(int(draft.room * shares.WORKING_SET / ratio)) * ratio
    goal, least = draft.goal * _AIM - wanted, wanted * shares.WORKING_SET_AT_LEAST
    if not draft.branch.provider_clears and depth != "everything":
        microcompact(draft, goal)
    if (thorough or draft.weight() > goal) and (cuts := staged_cuts(draft)):
        cut = cuts[-1] if thorough else first_that_fits(draft, cuts, goal)
        head = collapse(draft, cut, "collapse", "summarized")
    may_digest = depth not in ("staged only", "drain staged")
    while (
        may_digest
        and (depth == "everything" or draft.weight() + least > draft.goal)
        and (cuts := round_cuts(draft))
    ):
        cut = cuts[-1] if depth == "everything" else first_that_fits(draft, cuts, goal)
        level: Level = "reactive" if depth == "drain" else "collapse"
        head = collapse(draft, cut, level, "digested, with no summary staged")
    _carry_working_set(draft, head, least)


def _was_collapsed(draft: Draft) -> int:
    return max(draft.branch.memo.collapsed, draft.rounds.opening)


def _load(draft: Draft) -> None:
    entries = (slot.entry for slot in draft.body if slot.entry.source >= draft.look_back)
    draft.desk.load([*draft.branch.history[draft.look_back :], *(entry.key for entry in entries)])


def _collapse_the_unread(draft: Draft, depth: Depth) -> None:
    """A history of many ceilings arrived at once. Its oldest rounds could not stay even as stubs."""
    unread = sum(slot.weight for slot in draft.body[: draft.position(draft.look_back)])
    if unread > draft.goal and depth not in ("staged only", "drain staged"):
        collapse(draft, draft.look_back, "collapse", "far more than fits")
    else:
        draft.desk.load(slot.entry.key for slot in draft.body)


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
    return shown


def unbind(draft: Draft, everything: bool = False) -> None:
    """Removes the thinking and the citations that the edits before them have made invalid."""
    old = draft.branch.view
    slots = draft.slots
    if sum(slot.citable for slot in slots) != sum(draft.desk.facts(entry.key).citable for entry in old):
        for slot in slots:
            for position, part in list(slot.parts.items()) if slot.facts.role is Role.ASSISTANT else ():
                if part.cites:
                    slot.set(position, replace(part, cites=False))
    if everything or draft.desk.model.prefix_bound:
        same = 0 if everything else common_prefix(old, [None if s.edited else s.entry for s in slots])
        for slot in slots[same:]:
            draft.drop_thinking(slot, "thinking", "its prefix changed")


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
