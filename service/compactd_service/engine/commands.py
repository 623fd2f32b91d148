"""The engine's front door: a session and a request in; a reply, and what to store and queue, out."""

from functools import cached_property

from msgspec import DecodeError, Struct, msgpack
from msgspec.structs import replace

from compactd import wire
from compactd.errors import CannotUndo, InvalidRequest, Unavailable
from compactd.jobs import Span
from compactd.report import Report
from compactd_service.engine import amend, pins, reading
from compactd_service.engine.append import append
from compactd_service.engine.branch import Branch
from compactd_service.engine.budget import Budget
from compactd_service.engine.desk import Desk, Fetch
from compactd_service.engine.due import is_cold, rewrite_if_due
from compactd_service.engine.patch import patch_to
from compactd_service.engine.planning import plan
from compactd_service.engine.records import (
    NOTE,
    AnyRecord,
    Entry,
    Memo,
    Pinned,
    Queued,
    Received,
    Step,
    Unpinned,
)
from compactd_service.engine.resume import Spliced, longest_known, resume, stored_view
from compactd_service.engine.session import NO_STEP, Session, State, chained

_NO_CALL = wire.Call("anthropic", "")
_decode_memo = msgpack.Decoder(Memo).decode


class Outcome(Struct):
    reply: wire.Reply
    records: list[AnyRecord] = []
    bodies: dict[bytes, bytes] = {}
    state: State | None = None
    """That of the step among the records."""

    @property
    def spans(self) -> list[Span]:
        return [record.span for record in self.records if isinstance(record, Queued)]


def run(session: Session, request: wire.Request, fetch: Fetch, now: float, has_model: bool) -> Outcome:
    """Changes nothing: the host stores the outcome, and only then applies it to the session.

    `has_model` says whether a summarizer is there to be waited for.
    """
    if (
        request.base is not None
        and request.base not in session.by_hash
        and not isinstance(request.command, wire.Adopt)
    ):
        return _lacking(session)
    return _Run(session, request, fetch, now, has_model).outcome()


def _lacking(session: Session) -> Outcome:
    return Outcome(wire.Lacking([*session.facts, *session.received]))


class _Run:
    def __init__(
        self, session: Session, request: wire.Request, fetch: Fetch, now: float, has_model: bool
    ) -> None:
        self._session, self._request, self._fetch = session, request, fetch
        self._host_time, self._has_model = now, has_model
        self._now = now if request.now is None else request.now
        self._base = session.by_hash.get(request.base, NO_STEP) if request.base else NO_STEP
        self._new_pins = pins.unknown_pins(session, request)

    @cached_property
    def _current(self) -> int:
        """The newest step of the client's branch, which another process may have continued."""
        steps, base = self._session.steps, self._base
        if base == NO_STEP:
            return len(steps) - 1
        if isinstance(self._request.command, wire.Recover):
            return base  # that is the view that was refused
        later = {base}
        for index in range(base + 1, len(steps)):
            if steps[index].parent in later and steps[index].keep >= steps[base].length:
                later.add(index)
        return max(later)

    def outcome(self) -> Outcome:
        session, command = self._session, self._request.command
        if (
            isinstance(command, wire.Viewing)
            and (done := session.by_request.get(self._request.id)) is not None
        ):
            return Outcome(self._patch_of(done, self._base))
        match command:
            case wire.Prepare():
                return self._prepare(command)
            case wire.Recover() | wire.Compact() | wire.Undo():
                return self._amend(command)
            case wire.Deposit():
                return self._deposit(command)
            case wire.Adopt():
                return self._adopt(command)
            case wire.Pin():
                return self._pin(command)
            case wire.Wait():
                return Outcome(wire.Pending(len(session.queued)) if session.queued else wire.Done())
            case wire.Delete():
                raise AssertionError("deleting is the host's work")
            case _:
                return Outcome(self._read(command))

    def _desk(self, call: wire.Call | None = None) -> Desk:
        if call is None:
            call = self._session.steps[self._current].memo.call if self._session.steps else _NO_CALL
        desk = Desk(self._session, self._fetch, call, self._now)
        if self._new_pins:
            desk.pins = self._session.pins_with(self._new_pins)
        return desk

    def _prepare(self, command: wire.Prepare) -> Outcome:
        session, desk, base = self._session, self._desk(command.call), self._session.state(self._base)
        if not 0 <= command.keep <= len(base.history) or not (command.keep or command.added):
            raise InvalidRequest(
                f"keep must be from 0 to {len(base.history)}, and leave at least one message"
            )
        if not desk.claim(command.deposited):
            raise Unavailable("the messages that were sent ahead are gone")
        first = command.keep + len(command.deposited)
        added = command.deposited + desk.receive(command.added, first, self._request.usage)
        history = Spliced(base.history, command.keep, added)
        chain = Spliced(base.chain, command.keep, chained(base.chain[command.keep - 1 : command.keep], added))
        if command.frame is None and self._base != NO_STEP:
            frame, prefix = session.steps[self._base].memo.frame, session.steps[self._base].memo.prefix
        else:
            frame, prefix = desk.receive_frame(command.frame or b"{}")
        last = len(base.history) - 1
        edited_in_place = command.keep < last < len(history) and history[last] == base.history[last]
        known = longest_known(session, chain)
        if (stored := stored_view(session, chain, known)) != NO_STEP:
            *originals, its_frame = self._fetch(
                [*session.state(stored).history, session.steps[stored].memo.frame]
            )
            return Outcome(wire.StoredView(originals, its_frame, self._patch_of(stored, NO_STEP)))
        parent, kept = resume(desk, history, chain, known, prefix)
        if parent != NO_STEP and session.steps[parent].memo.call.format != command.call.format:
            parent, kept = NO_STEP, 0  # what compactd wrote in that view is in the other format
        branch = Branch(desk, self._request.policy, parent, command.call)
        step = session.steps[parent] if parent != NO_STEP else None
        usage = self._request.usage if step and step.hash == self._request.base else None
        continues = step is not None and step.length == kept
        branch.observe(usage)
        branch.set_call(command.call, frame, prefix)
        branch.cut(kept)
        branch.extend_history(history.after(kept), chain.after(kept))
        budget = branch.budget()
        append(branch, kept, budget.target, continues and branch.memo.sent, usage)
        if not branch.view:
            raise InvalidRequest(f"every one of the {desk.format.field} is empty")
        if edited_in_place or (continues and not branch.extends_parent()):
            branch.account.reason = "edit"
        cold = step is not None and is_cold(step.memo, branch.memo, desk.model, self._now)
        new_prefix = step is not None and step.memo.prefix != prefix
        rewrite_if_due(branch, budget, cold, new_prefix, self._request.hurried)
        branch.memo.at, branch.memo.sent = self._now, True
        return self._stepped(branch, branch.report(budget), planning=budget)

    def _amend(self, command: wire.Recover | wire.Compact | wire.Undo) -> Outcome:
        if not self._session.steps:
            error = CannotUndo if isinstance(command, wire.Undo) else InvalidRequest
            raise error("the session has no history yet; prepare a request first")
        step = self._session.steps[self._current]
        branch = Branch(self._desk(), self._request.policy, self._current, step.memo.call)
        branch.observe(self._request.usage if self._current == self._base else None)
        span = None
        if isinstance(command, wire.Recover):
            span = amend.recover(branch, step.hash, command.rejection, command.may_wait and self._has_model)
        elif isinstance(command, wire.Compact):
            span = amend.compact(branch, step.hash, command.focus, command.may_wait and self._has_model)
        else:
            amend.undo(branch)
        if span:
            focus = {span.focus: branch.desk.body(span.focus)} if span.focus else {}
            return Outcome(wire.Pending(1), [Queued(span, self._now)], focus)
        return self._stepped(branch, branch.report(branch.budget()))

    def _deposit(self, command: wire.Deposit) -> Outcome:
        desk = self._desk(command.call)
        keys = desk.receive(command.messages, command.first_index, old=True)
        facts, bodies = desk.worth_storing(key for key in keys if key not in self._session.received)
        return Outcome(wire.Deposited(keys), [Received(facts)] if facts else [], bodies)

    def _adopt(self, command: wire.Adopt) -> Outcome:
        session, history = self._session, command.history
        try:
            memo = _decode_memo(command.memo)
        except DecodeError as error:
            raise InvalidRequest(f"memo cannot be read: {error}") from None
        if not (history and command.items and self._request.base) or memo.collapsed > len(history):
            raise InvalidRequest("an adopted view needs its base, history and items")
        desk = self._desk(memo.call)
        desk.receive(command.lacking, 0)
        if not desk.claim(history):
            return _lacking(session)
        view = [self._adopted(desk, item, history) for item in command.items]
        memo.frame = desk.receive_frame(command.frame)[0]
        chain = chained([], history)
        known = longest_known(session, Spliced([], 0, chain))
        parent = session.by_history[chain[known - 1]] if known else NO_STEP
        branch = Branch(desk, self._request.policy, parent, memo.call)
        branch.cut(known)
        branch.extend_history(history[known:], chain[known:])
        shared, planned = len(branch.view), branch.memo.planned
        is_rewrite = branch.replace_view(view) < shared or memo.collapsed > branch.memo.collapsed
        branch.memo = replace(memo, pins=0, planned=min(planned, memo.planned))
        state, report = branch.state(), replace(branch.report(branch.budget()), degraded=True)
        step = replace(branch.step(self._request.id, state, self._request.base, report), rewrote=is_rewrite)
        return Outcome(wire.Done(), [*self._pinned(), step], desk.new_bodies, state)

    def _adopted(self, desk: Desk, item: wire.Item, history: list[bytes]) -> Entry:
        least, most = (0, len(history) - 1) if item.json is None else (NOTE, len(history))
        if not least <= item.source <= most:
            raise InvalidRequest(f"an item's source must be from {least} to {most}, not {item.source}")
        key = history[item.source] if item.json is None else desk.receive([item.json], 0)[0]
        return Entry(item.source, key, item.hidden)

    def _pin(self, command: wire.Pin) -> Outcome:
        desk = self._desk()
        keys = pins.keys_named(desk, self._session.state(self._current).history, command)
        if command.remove:
            left = tuple(key for key in desk.pins if key not in keys)
            return Outcome(wire.Done(left), [*self._pinned(), Unpinned(keys, self._host_time)])
        if self._session.steps:
            call = self._session.steps[self._current].memo.call
            pins.check_room(Branch(desk, self._request.policy, self._current, call), {*desk.pins, *keys})
        self._new_pins += [key for key in dict.fromkeys(keys) if key not in desk.pins]
        return Outcome(wire.Done((*self._session.pins, *self._new_pins)), self._pinned())

    def _pinned(self) -> list[AnyRecord]:
        return [Pinned(self._new_pins)] if self._new_pins else []

    def _read(self, command: wire.Reading) -> wire.Reply:
        desk, history = self._desk(), self._session.state(self._current).history
        match command:
            case wire.History():
                return wire.Messages(list(self._fetch(history)))
            case wire.RecallMessages():
                return wire.Messages(list(self._fetch(reading.resolve(desk, command.handle)[0])))
            case wire.Recall():
                return wire.Text(reading.recall(desk, command.handle))
            case wire.Search():
                return wire.Hits(reading.search(desk, self._originals(history), command.text, command.limit))

    def _originals(self, history: list[bytes]) -> list[tuple[int, bytes]]:
        """With their indexes: those of other branches, and then this one's."""
        others = {
            key: index for step in self._session.steps for index, key in enumerate(step.added, step.keep)
        }
        for key in history:
            others.pop(key, None)
        return [*((index, key) for key, index in others.items()), *enumerate(history)]

    def _stepped(self, branch: Branch, report: Report, planning: Budget | None = None) -> Outcome:
        desk, state = branch.desk, branch.state()
        view_hash = branch.view_hash(state)
        spans = plan(branch, view_hash, planning, self._has_model) if planning else []
        step = branch.step(self._request.id, state, view_hash, report)
        step.facts, bodies = desk.worth_storing(
            [*step.added, *(e.key for e in step.entries), step.memo.frame]
        )
        records = [*self._pinned(), step, *(Queued(span, self._now) for span in spans)]
        return Outcome(self._patch(desk, step, state, self._base), records, bodies, state)

    def _patch_of(self, index: int, base: int) -> wire.Patch:
        step = self._session.steps[index]
        return self._patch(self._desk(step.memo.call), step, self._session.state(index), base)

    def _patch(self, desk: Desk, step: Step, state: State, base: int) -> wire.Patch:
        return patch_to(desk, step, state, base, self._request.policy, self._host_time)
