"""Puts a step's view as a change to the view that the client holds."""

from msgspec.structs import replace

from compactd import wire
from compactd.policy import Policy
from compactd_service.engine.branch import common_prefix, is_left_to_provider
from compactd_service.engine.desk import Desk
from compactd_service.engine.records import Step
from compactd_service.engine.session import State

_PROVIDER_CLEARS_FROM = 0.7  # of the ceiling


def patch_to(desk: Desk, step: Step, state: State, base: int, policy: Policy, now: float) -> wire.Patch:
    """`state` is that of `step`, and `base` is the index of the client's."""
    keep, report = step.view_keep, step.report
    if step.parent != base:
        state = State(state.history[:], view=state.view[:])  # working out the base may extend these lists
        keep, is_rewritten = _compared(desk.session.state(base), state)
        if is_rewritten and not report.reason:
            report = replace(report, reason="elsewhere")
    entries = state.view[keep:]
    written = [entry.key for entry in entries if entry.is_written(state.history)]
    desk.load(written)
    bodies = {key: desk.body(key) for key in written}
    provider_clears = is_left_to_provider(policy, step.memo.call)
    return wire.Patch(
        view=step.hash,
        keep=keep,
        items=[wire.Item(entry.source, bodies.get(entry.key), entry.hidden) for entry in entries],
        memo=wire.encode(step.memo),
        report=report,
        mark=step.memo.mark,
        pins=tuple(desk.pins),
        clear_above=int(report.ceiling * _PROVIDER_CLEARS_FROM) if provider_clears else 0,
        messages=step.length,
        at=now,
    )


def _compared(before: State, after: State) -> tuple[int, bool]:
    """How many items the client can keep, and whether the view changed though its history only grew."""
    shared = common_prefix(before.history, after.history)
    keep = same = common_prefix(before.view, after.view)
    while keep and before.view[keep - 1].source >= shared:
        keep -= 1
    return keep, shared == len(before.history) and same < len(before.view)
