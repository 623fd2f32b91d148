"""Level 3: chooses how many of the oldest rounds leave the view for their summaries."""

from collections.abc import Iterable

from compactd.report import Level, Removal
from compactd_service.engine import shares
from compactd_service.engine.draft import Draft
from compactd_service.engine.handles import span_handle
from compactd_service.engine.head import Head
from compactd_service.engine.words import PASTE_CHARACTERS


def staged_cuts(draft: Draft) -> list[int]:
    """The places up to which staged summaries cover the history without a gap."""
    whole = draft.summaries.whole(draft.rounds.opening, draft.recent)
    covered = max(draft.collapsed, whole.stop if whole else 0)
    cuts = []
    # A segment may have been cut into by an earlier rewrite, so the tiling starts further back.
    for segment in draft.summaries.tiling(max(draft.rounds.opening, draft.folded), draft.recent):
        if segment.stop > draft.collapsed:
            if not segment.staged and segment.stop > covered:
                break
            if segment.staged:
                cuts.append(segment.stop)
    return sorted({*cuts, covered} - {draft.collapsed})


def round_cuts(draft: Draft) -> list[int]:
    return [start for start in draft.rounds.starts if draft.collapsed < start <= draft.recent]


def first_that_fits(draft: Draft, cuts: Iterable[int], goal: float) -> int:
    """Or else the last. What the head will gain is estimated, and the working set takes up the slack."""
    ratio, kept = draft.desk.model.ratio, draft.rounds.kept_before(draft.recent)
    weight, position, chosen = draft.weight(), 0, draft.collapsed
    told = 0.0
    for chosen in cuts:
        while position < len(draft.body) and draft.body[position].entry.source < chosen:
            slot = draft.body[position]
            position += 1
            if draft.rounds.of(slot.entry.source) not in kept and draft.may_edit(slot):
                original = draft.rounds.facts[slot.entry.source]
                weight -= slot.weight + slot.hidden / draft.scale
                weight += min(original.typed, PASTE_CHARACTERS / 4) * ratio
                told += original.size.text * ratio * shares.DIGEST
        if weight + told <= goal:
            break
    return chosen


def collapse(draft: Draft, cut: int, level: Level, why: str) -> Head:
    before, start = draft.weight(), draft.collapsed
    draft.body, draft.collapsed = draft.body[draft.position(cut) :], cut
    head = Head(draft)
    head.write()
    freed = before - draft.weight()
    if head.narrative.whole_until > draft.branch.memo.folded and level == "collapse":
        level, why = "autocompact", "told by one whole summary"
    draft.account.freed(level, freed)
    handle = span_handle(draft.branch.chain, start, cut)
    draft.account.removed.append(Removal(level, f"messages {start + 1}-{cut}", why, handle, round(freed)))
    return head
