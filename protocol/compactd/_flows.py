"""Each operation's exchanges with a host, written once as a generator that both clients drive."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar, get_args

from msgspec import json
from msgspec.structs import replace

from compactd import _requests, wire
from compactd._arguments import check_number, pin_of, text_of
from compactd._asking import (
    PATIENCE_SECONDS,
    Ask,
    DeletedElsewhere,
    Flow,
    Meanwhile,
    adopting,
    checked,
    new_id,
)
from compactd._copies import capture, encoded, mended
from compactd._hosts import Hosts, log
from compactd._snapshots import Change, Copy, Memory, Snapshot, change_from, find_change, guess_change
from compactd._view import EMPTY_VIEW
from compactd.errors import (
    ContextOverflow,
    InvalidPolicy,
    InvalidRequest,
    NotOverflow,
    Unavailable,
    UnknownHandle,
)
from compactd.limits import check_name
from compactd.marks import MARK, is_long, marks_in
from compactd.overflow import classify
from compactd.policy import DEFAULT_POLICY, FormatName, Policy
from compactd.report import Hit, Report

_WAIT_SLICE_SECONDS = 0.5

P = ParamSpec("P")
T = TypeVar("T")


class Outcome(NamedTuple):
    request: dict[str, Any]
    report: Report
    snapshot: Snapshot
    now: float | None


def _afresh_if_deleted(
    flow: Callable[Concatenate["Flows", P], Flow[T]],
) -> Callable[Concatenate["Flows", P], Flow[T]]:
    def guarded(self: "Flows", /, *args: P.args, **kwargs: P.kwargs) -> Flow[T]:
        try:
            return (yield from flow(self, *args, **kwargs))
        except DeletedElsewhere:
            yield from self._forget()
        return (yield from flow(self, *args, **kwargs))

    return guarded


class Flows:
    def __init__(self, hosts: Hosts, namespace: str, session: str, policy: Policy | None) -> None:
        check_name("namespace", namespace)
        check_name("session id", session)
        if not isinstance(policy, Policy | None):
            raise InvalidPolicy(f"policy must be a Policy, not {type(policy).__name__}")
        self._hosts, self._key = hosts, (mended(namespace), mended(session))
        self.policy = policy or DEFAULT_POLICY

    @_afresh_if_deleted
    def prepare(
        self, request: Mapping[str, Any], now: float | None, format: FormatName | None
    ) -> Flow[Outcome]:
        if now is not None:
            check_number("now", now)
        if format is not None and format not in get_args(FormatName):
            raise InvalidRequest(f"format must be one of {get_args(FormatName)}, not {format!r:.80}")
        messages = _requests.messages_of(request)
        field = _requests.messages_field(request)
        memory = self._hosts.memories.get(self._key)
        base, history = memory.snapshots[0] if memory.snapshots else Snapshot(), messages
        sent = None
        if self._hosts.url and (guess := guess_change(base, messages, field)):
            change, holds = guess
            with suppress(ContextOverflow):  # it may be the wrong guess that does not fit
                sent = yield from self._send(request, base, change, now, format, holds)
            sent = sent if holds() else None  # a wrong guess has left a branch that nothing continues
        if sent is None:
            base, history, change = find_change(memory.snapshots, messages, field)
            sent = yield from self._send(request, base, change, now, format)
        new, reply, degraded = sent
        if isinstance(reply, wire.StoredView):
            originals = change_from(
                Copy(), 0, {}, [json.decode(message) for message in reply.history], field
            ).after
            stored = _patched(
                replace(new, history=originals, frame=None, frame_json=reply.frame), Snapshot(), reply.patch
            )
            base, history, change = find_change([stored], history, field)
            new, reply, degraded = yield from self._send(request, base, change, now, format)
        assert isinstance(reply, wire.Patch)
        continues = change.keep == len(base.history.messages) and new.frame_json == base.frame_json
        # A lone new message is probably a side call, and the main line will want its own view back.
        continues = continues and not (reply.report.rewritten and len(change.added) == 1)
        new.appended = change.only_appends and history is messages
        report = self._remember(_patched(new, base, reply), base if continues else None, reply, degraded)
        return Outcome(self._request(request, history, new, reply), report, new, now)

    def _send(
        self,
        request: Mapping[str, Any],
        base: Snapshot,
        change: Change,
        now: float | None,
        format: FormatName | None,
        meanwhile: Meanwhile = None,
    ) -> Flow[tuple[Snapshot, wire.Reply, bool]]:
        new = self._framed(base, request, change.after)
        new.served_at = base.served_at
        new.format = format or self.policy.format or _format_of(request, base, change)
        marks = [request.get(MARK), *(mark for found in change.after.marks.values() for mark in found)]
        new.call = wire.Call(
            new.format or _requests.likely_format(request, change.after.messages[0]),
            _requests.model_of(request),
            _requests.max_tokens_of(request),
            any(map(is_long, marks)),
        )
        frame = None if new.frame_json == base.frame_json else new.frame_json
        command = wire.Prepare(change.keep, change.added, new.call, frame)
        reply, degraded = yield from self._write(command, base, self._pins(), now, meanwhile)
        return new, reply, degraded

    def recover(
        self, last: Outcome, request: Mapping[str, Any], error: object, timeout: float
    ) -> Flow[Outcome]:
        rejection = classify(error)
        if rejection is None:
            cause = error if isinstance(error, BaseException) else None
            raise NotOverflow(f"a smaller request would not mend this error: {error!s:.300}") from cause
        base = last.snapshot
        patch, degraded = yield from self._patiently(wire.Recover(rejection, True), base, last.now, timeout)
        new = _patched(replace(base, usage=None), base, patch)
        report = self._remember(new, base, patch, degraded)
        # From the client's own copy, since the caller may have changed its list since.
        history = [json.decode(encoded(message)[0]) for message in base.history.messages]
        return Outcome(self._request(request, history, new, patch), report, new, last.now)

    @_afresh_if_deleted
    def amend(self, command: wire.Compact | wire.Undo, timeout: float) -> Flow[Report]:
        base = self._newest()
        patch, degraded = yield from self._patiently(command, base, None, timeout)
        is_ours = patch.messages == len(base.history.messages)  # or another process has gone further
        new = _patched(replace(base, usage=None), base, patch) if is_ours else None
        return self._remember(new, base, patch, degraded)

    def compact(self, focus: str, timeout: float) -> Flow[Report]:
        return self.amend(wire.Compact(text_of("focus", focus), True), timeout)

    @_afresh_if_deleted
    def pin(self, message: object) -> Flow[None]:
        reply, _ = yield from self._write(pin_of(message), self._newest(), self._pins(), None)
        self._keep_pins(reply)

    @_afresh_if_deleted
    def unpin(self, message: object) -> Flow[None]:
        base = self._newest()
        request = self._envelope(replace(pin_of(message), remove=True), base, self._pins(), None)
        # Never degraded, since the service would bring the pin back.
        deadline = time.monotonic() + PATIENCE_SECONDS if self._hosts.url else None
        self._keep_pins(checked((yield from adopting(request, base, deadline))))
        if deadline and self._hosts.has_local:
            yield from adopting(request, base, None)

    def _pins(self) -> tuple[bytes, ...]:
        return self._hosts.memories.get(self._key).pins

    def _keep_pins(self, reply: wire.Reply) -> None:
        assert isinstance(reply, wire.Done)
        self._hosts.memories.put(self._key, Memory(self._hosts.memories.get(self._key).snapshots, reply.pins))

    def messages(self, command: wire.History | wire.RecallMessages) -> Flow[list[dict[str, Any]]]:
        reply = yield from self._read(command)
        assert isinstance(reply, wire.Messages)
        return [json.decode(message) for message in reply.json]

    def recall_messages(self, handle: str) -> Flow[list[dict[str, Any]]]:
        return self.messages(wire.RecallMessages(text_of("handle", handle)))

    def recall(self, handle: str) -> Flow[str]:
        reply = yield from self._read(wire.Recall(text_of("handle", handle)))
        assert isinstance(reply, wire.Text)
        return reply.text

    def search(self, text: str, limit: int) -> Flow[list[Hit]]:
        if type(limit) is not int or not 0 < limit < 2**31:
            raise InvalidRequest(f"limit must be a positive whole number, not {limit!r:.80}")
        reply = yield from self._read(wire.Search(text_of("text", text), limit))
        assert isinstance(reply, wire.Hits)
        return reply.hits

    def wait(self, timeout: float) -> Flow[bool]:
        check_number("timeout", timeout)
        end = time.monotonic() + timeout
        while True:
            seconds = max(0.0, min(_WAIT_SLICE_SECONDS, end - time.monotonic()))
            reply, _ = yield from self._write(wire.Wait(seconds), Snapshot(), (), None)
            if not isinstance(reply, wire.Pending) or time.monotonic() >= end:
                return not isinstance(reply, wire.Pending)

    def delete(self) -> Flow[None]:
        request = self._envelope(wire.Delete(), Snapshot(), (), None)
        if self._hosts.url:  # never degraded: the caller must know if the data is still there
            checked((yield Ask(request, time.monotonic() + PATIENCE_SECONDS)))
        yield from self._forget()

    def _forget(self) -> Flow[None]:
        if self._hosts.has_local:
            yield Ask(self._envelope(wire.Delete(), Snapshot(), (), None), None)
        self._hosts.memories.forget(self._key)

    def _patiently(
        self,
        command: wire.Recover | wire.Compact | wire.Undo,
        base: Snapshot,
        now: float | None,
        timeout: float,
    ) -> Flow[tuple[wire.Patch, bool]]:
        check_number("timeout", timeout)
        pins = self._pins()
        reply, degraded = yield from self._write(command, base, pins, now)
        if isinstance(reply, wire.Pending):
            yield from self.wait(timeout)
            reply, degraded = yield from self._write(replace(command, may_wait=False), base, pins, now)
        assert isinstance(reply, wire.Patch)
        return reply, degraded

    def _write(
        self,
        command: Any,
        base: Snapshot,
        pins: tuple[bytes, ...],
        now: float | None,
        meanwhile: Meanwhile = None,
    ) -> Flow[tuple[wire.Reply, bool]]:
        """Returns the reply, and whether this process had to stand in for the service."""
        request = self._envelope(command, base, pins, now)
        if self._hosts.should_try_service():
            asked = time.monotonic()
            try:
                reply = yield from adopting(request, base, asked + PATIENCE_SECONDS, meanwhile)
            except Unavailable as error:
                self._hosts.service_failed(error, asked)
            else:
                self._hosts.service_answered(asked)
                return checked(reply), False
        return checked((yield from adopting(request, base, None))), self._hosts.url is not None

    @_afresh_if_deleted
    def _read(self, command: wire.Reading) -> Flow[wire.Reply]:
        """Never makes the service adopt, so that reading cannot bring back a deleted session."""
        base = self._newest()
        request = self._envelope(command, base, (), None)
        missing: Exception = Unavailable("the service is unavailable, and this process does not hold that")
        if self._hosts.url and (base.hash is None or self._hosts.should_try_service()):
            asked = time.monotonic()
            try:
                reply = checked((yield Ask(request, asked + PATIENCE_SECONDS)))
            except Unavailable as error:
                self._hosts.service_failed(error, asked)
                if base.hash is None:
                    raise
            except UnknownHandle as error:
                if not self._hosts.has_local:
                    raise
                missing = error  # it may be from a side call made during an outage
            else:
                self._hosts.service_answered(asked)
                if not isinstance(reply, wire.Lacking):
                    return reply
                if reply.deleted:
                    raise DeletedElsewhere
                return checked((yield from adopting(request, base, None)))
        try:
            return checked((yield from adopting(request, base, None)))
        except UnknownHandle:
            if self._hosts.url:
                raise missing from None
            raise

    def _envelope(
        self, command: Any, base: Snapshot, pins: tuple[bytes, ...], now: float | None
    ) -> wire.Request:
        return wire.Request(
            new_id(), *self._key, command, base.hash, self.policy, base.usage, pins, now, base.served_at
        )

    def _newest(self) -> Snapshot:
        return next(iter(self._hosts.memories.get(self._key).snapshots), Snapshot())

    def _framed(self, base: Snapshot, request: Mapping[str, Any], history: Copy) -> Snapshot:
        frame = _requests.frame_of(request)
        if base.frame == frame:
            return Snapshot(
                history, frame=base.frame, frame_json=base.frame_json, frame_marks=base.frame_marks
            )
        copy, body, _ = capture(frame, "the system prompt or tools")
        marks = marks_in([copy.get("system"), copy.get("tools")])
        body = json.encode(_requests.without_secrets(json.decode(body)))
        return Snapshot(history, frame=copy, frame_json=body, frame_marks=marks)

    def _request(
        self, request: Mapping[str, Any], history: Sequence[Any], snapshot: Snapshot, patch: wire.Patch
    ) -> dict[str, Any]:
        copy = snapshot.history
        if copy.mended:
            history = [copy.mended.get(index, message) for index, message in enumerate(history)]
        view = snapshot.view.render(history)
        if len(snapshot.view.runs) > 1 or snapshot.view.runs[0].written:
            snapshot.view.place_marks(view, copy.marks, snapshot.frame_marks, request.get(MARK), patch.mark)
        return _requests.rebuilt(request, view, patch, self.policy)

    def _remember(
        self, new: Snapshot | None, old: Snapshot | None, patch: wire.Patch, degraded: bool
    ) -> Report:
        if new:
            new.served_at = new.served_at if degraded else patch.at
            memories = self._hosts.memories
            memories.put(self._key, memories.get(self._key).with_snapshot(new, old, patch.pins))
        report = replace(patch.report, degraded=True) if degraded else patch.report
        if self._hosts.on_report:
            try:
                self._hosts.on_report(report)
            except Exception:
                log.exception("on_report failed")
        return report


def _patched(new: Snapshot, base: Snapshot, patch: wire.Patch) -> Snapshot:
    new.view = (base.view if patch.keep else EMPTY_VIEW).patched(patch)
    new.hash, new.memo = patch.view, patch.memo
    new.frame_json = new.frame_json or base.frame_json
    return new


def _format_of(request: Mapping[str, Any], base: Snapshot, change: Change) -> FormatName | None:
    """A history of plain text may go on in any format, and one that shows its format keeps it."""
    before, messages = base.format if change.keep else None, change.after.messages
    shown = _requests.evident_format(request, messages[change.keep :])
    if before and shown not in (None, before):
        return _requests.evident_format(request, messages)
    return shown or before
