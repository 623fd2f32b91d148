"""The ordinary call: new messages join the view, changed only where they could not be sent as they are."""

from itertools import takewhile

from compactd.report import Removal
from compactd.wire import Usage
from compactd_service.engine.branch import Account, Branch
from compactd_service.engine.handles import message_handle
from compactd_service.engine.pairing import Pairing
from compactd_service.engine.records import Entry
from compactd_service.engine.references import restate
from compactd_service.engine.slot import Slot
from compactd_service.engine.truncate import truncate
from compactd_service.engine.unbind import drop_citations
from compactd_service.formats.parts import Role


def append(branch: Branch, start: int, target: int, answers_view: bool, usage: Usage | None) -> None:
    """Admits the history from `start` on. `answers_view`: a reply there was made from the view as it is."""
    desk, history = branch.desk, branch.history
    entries = [Entry(index, history[index]) for index in range(start, len(history))]
    reply = start + sum(
        1 for _ in takewhile(lambda key: desk.facts(key).role is Role.ASSISTANT, history[start:])
    )
    if answers_view and reply > start and len(branch.view) < branch.parent_view_length:
        # Answers were added after the last message, and the reply has seen them.
        branch.append(desk.session.state(branch.parent).view[len(branch.view) :])
    entries = Pairing(desk, branch.view, branch.account.repairs).admit(entries, len(history))
    if branch.view and any(desk.facts(entry.key).refers for entry in entries):
        entries = _restated(branch, entries, start, target)
    cuts = Account()
    whole, entries = entries, truncate(branch, entries, target, cuts)
    if cuts.removed and _sources(branch, entries) < _sources(branch, whole):
        slots = [Slot.of(desk, entry, history) for entry in entries]
        drop_citations(slots)
        entries = [slot.finished() for slot in slots]
    branch.account.include(cuts, branch.memo.meter.growth)
    if usage and answers_view and desk.model.keeps_thinking:
        _note_hidden_thinking(branch, entries, reply, usage.output)
    if desk.model.prefix_bound and desk.format.removable_thinking:
        _drop_unbound_thinking(branch, entries, reply if answers_view else start, answers_view or not start)
    branch.append(entries)


def _restated(branch: Branch, entries: list[Entry], start: int, target: int) -> list[Entry]:
    slots = [Slot.of(branch.desk, entry, branch.history) for entry in entries]
    shown = {entry.key for entry in branch.view}
    restate(branch, slots, lambda index: index >= start or branch.history[index] in shown, target)
    return [slot.finished() for slot in slots]


def _sources(branch: Branch, entries: list[Entry]) -> int:
    return sum(branch.desk.facts(entry.key).citable for entry in entries)


def _note_hidden_thinking(branch: Branch, entries: list[Entry], reply: int, output: int) -> None:
    desk = branch.desk
    parts = [(i, desk.facts(entry.key)) for i, entry in enumerate(entries) if entry.source < reply]
    thinking = next((i for i, facts in parts if facts.thinking), None)
    if thinking is not None:
        visible = sum(desk.weigh(facts.size) for _, facts in parts) * branch.memo.meter.growth
        entry = entries[thinking]
        entries[thinking] = Entry(entry.source, entry.key, max(round(output - visible), 0))


def _drop_unbound_thinking(branch: Branch, entries: list[Entry], valid_before: int, unedited: bool) -> None:
    """Replies that did not answer our view were made from the caller's own history, or on another branch.

    Their thinking holds only while the view is still that history, word for word.
    """
    desk, history = branch.desk, branch.history
    if not any(entry.source >= valid_before and desk.facts(entry.key).thinking for entry in entries):
        return
    verbatim = unedited and branch.is_verbatim
    for at, entry in enumerate(entries):
        if entry.source >= valid_before and desk.facts(entry.key).thinking:
            verbatim = verbatim and history[entry.source] not in desk.session.facts
            if not verbatim:
                slot = Slot.of(desk, entry, history)
                freed = slot.drop_thinking()
                entries[at] = slot.finished()
                handle = message_handle(history[entry.source])
                branch.account.freed("thinking", freed)
                branch.account.removed.append(
                    Removal("thinking", "thinking", "made from another view", handle, round(freed))
                )
        position = len(branch.view) + at
        verbatim = verbatim and history[position : position + 1] == [entry.key]
