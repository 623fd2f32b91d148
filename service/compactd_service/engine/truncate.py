"""Level 0: cuts oversized results before their first send, which leaves the cache and thinking intact."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from compactd.report import Level, Removal
from compactd_service.engine.branch import Account, Branch
from compactd_service.engine.records import Entry
from compactd_service.engine.shorten import shorten
from compactd_service.engine.slot import Slot
from compactd_service.engine.words import shorten_injected
from compactd_service.formats.parts import Kind, Role

_KEPT_SHARE = 0.4  # of the longest result allowed: 10,000 characters at each end of 50,000
_BATCH_RESULTS = 4  # a batch may hold this many results of the longest size
_CHARACTERS_PER_TOKEN = 4
_BATCH_SHARE = 0.8  # of the target, so that a rewrite can still land near it
_SHORTEST = 200  # characters

Place = tuple[Slot, int]


def truncate(branch: Branch, entries: list[Entry], target: int, account: Account) -> list[Entry]:
    desk, longest = branch.desk, branch.policy.max_result_chars
    most = min(target * _BATCH_SHARE / desk.model.ratio, longest * _BATCH_RESULTS / _CHARACTERS_PER_TOKEN)
    facts = [desk.facts(entry.key) for entry in entries]
    if sum(f.size.text for f in facts if f.results) <= most and all(f.longest <= longest for f in facts):
        return entries
    slots = [Slot.of(desk, entry, branch.history) for entry in entries]
    protected = False
    for is_reply, run in groupby(slots, lambda slot: slot.facts.role is Role.ASSISTANT):
        batch = list(run)
        if is_reply:
            protected = any(
                tool in branch.policy.protected_tools for slot in batch for tool in slot.facts.tools
            )
        elif not protected:
            results = list(results_in(slot for slot in batch if slot.original not in desk.pins))
            for slot, position in results:
                if len(slot.parts[position].text) > longest:
                    cut(slot, position, int(longest * _KEPT_SHARE), account, "truncate", "too long")
            share_out(results, most, account, "truncate", "too big for the ceiling")
    return [slot.finished() for slot in slots]


def results_in(slots: Iterable[Slot]) -> Iterator[Place]:
    for slot in slots:
        if slot.facts.results:
            for position, part in slot.parts.items():
                if part.kind is Kind.RESULT and not part.essential:
                    yield slot, position


def share_out(results: list[Place], tokens: float, account: Account, level: Level, why: str) -> None:
    """Cuts the longest results to an equal share of `tokens`, leaving the short ones whole."""
    by_size = sorted(results, key=lambda place: place[0].tokens(place[1]))
    for done, (slot, position) in enumerate(by_size):
        share, size = tokens / (len(by_size) - done), slot.tokens(position)
        if size > share:
            keep = max(int(len(slot.parts[position].text) * share / size), _SHORTEST)
            cut(slot, position, keep, account, level, why)
        tokens -= slot.tokens(position)


def cut(slot: Slot, position: int, keep: int, account: Account, level: Level, why: str) -> None:
    part, handle = slot.parts[position], slot.handle(position)
    text = (shorten if part.kind is Kind.RESULT else shorten_injected)(part.text, keep, f"recall {handle}")
    if len(text) < len(part.text):
        freed = slot.set_text(position, text)
        account.freed(level, freed)
        what = "the middle of a tool result" if part.kind is Kind.RESULT else "the middle of injected text"
        account.removed.append(Removal(level, what, why, handle, round(freed)))
