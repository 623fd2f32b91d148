"""Finds the step that a request continues, so that no branch disturbs another."""

from compactd_service.engine.desk import Desk
from compactd_service.engine.session import NO_STEP, Session
from compactd_service.formats.parts import Role


class Spliced:
    """The first `keep` of `before`, then `added`, without copying a long list."""

    def __init__(self, before: list[bytes], keep: int, added: list[bytes]) -> None:
        self._before, self._keep, self._added = before, keep, added

    def __len__(self) -> int:
        return self._keep + len(self._added)

    def __getitem__(self, index: int) -> bytes:
        return self._before[index] if index < self._keep else self._added[index - self._keep]

    def after(self, length: int) -> list[bytes]:
        return self._before[length : self._keep] + self._added[max(length - self._keep, 0) :]


def longest_known(session: Session, chain: Spliced) -> int:
    """How many of the request's first messages some branch of the session begins with."""
    length = len(chain)
    while length and chain[length - 1] not in session.by_history:
        length -= 1
    return length


def stored_view(session: Session, chain: Spliced, known: int) -> int:
    """The step whose view the request begins with, if its caller stored that in place of the history."""
    for link in reversed(chain.after(known)):
        if (index := session.by_view.get(link)) is not None:
            step = session.steps[index]
            if step.length > len(chain) or chain[step.length - 1] != step.end:
                return index
    return NO_STEP


def resume(desk: Desk, history: Spliced, chain: Spliced, known: int, prefix: bytes) -> tuple[int, int]:
    """Returns the step, and how many of its messages the request keeps."""
    session = desk.session
    if not known:
        return NO_STEP, 0
    link = chain[known - 1]
    index = session.by_history[link]
    if session.steps[index].memo.prefix != prefix:
        index = session.by_history_and_prefix.get(link + prefix, index)
    while index != NO_STEP and known:
        step = session.steps[index]
        if step.length == known or (known > step.keep and _may_cut(desk, index, history, known, prefix)):
            while known and desk.format.thinking_needs_sequel and desk.facts(history[known - 1]).thinking:
                known -= 1  # whether it can be sent depends on what follows it
            return index, known
        index, known = step.parent, min(known, step.keep)
    return NO_STEP, 0


def _may_cut(desk: Desk, index: int, history: Spliced, known: int, prefix: bytes) -> bool:
    """Whether to take this step's view, though the request leaves its history before the end."""
    step = desk.session.steps[index]
    if step.memo.prefix != prefix and step.parent != NO_STEP:
        return False
    if not step.rewrote:
        return True
    if known < step.memo.collapsed or _has_reply(desk, step.added[known - step.keep :]):
        return False  # its note would tell of rounds that have not happened on this branch
    # A caller that takes back a passing addition to its last message goes on from that rewrite.
    # Without a reply, the step was a side call, whose rewrite is none of this branch's business.
    return step.parent == NO_STEP or _has_reply(desk, history.after(known))


def _has_reply(desk: Desk, keys: list[bytes]) -> bool:
    return any(desk.facts(key).role is Role.ASSISTANT for key in keys)
