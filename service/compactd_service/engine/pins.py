"""Finds the messages that `pin` and `unpin` name, and refuses a pin that could never be sent."""

from compactd import wire
from compactd.errors import ContextOverflow, InvalidRequest
from compactd_service.engine import reading
from compactd_service.engine.branch import Branch
from compactd_service.engine.desk import Desk
from compactd_service.engine.session import Session


def unknown_pins(session: Session, request: wire.Request) -> list[bytes]:
    """Those that the client holds and the session lacks, unless it has yet to hear that they were removed."""
    removed = session.unpinned_at
    return [
        pin for pin in request.pins if pin not in session.pins and request.served_at >= removed.get(pin, 0)
    ]


def keys_named(desk: Desk, history: list[bytes], command: wire.Pin) -> list[bytes]:
    if command.json is not None:
        return [desk.key_of(command.json, checked=bool(history))]
    if command.handle is not None:
        return reading.resolve(desk, command.handle)[0]
    if command.index is not None and -len(history) <= command.index < len(history):
        return [history[command.index]]
    raise InvalidRequest(f"there is no message {command.index} to pin in a history of {len(history)}")


def check_room(branch: Branch, pins: set[bytes]) -> None:
    desk, ceiling = branch.desk, branch.budget().ceiling
    weight = sum(desk.weigh(desk.facts(key).size) for key in branch.history if key in pins)
    needed = (weight + desk.weigh(branch.frame)) * branch.memo.meter.growth
    if needed > ceiling:
        raise ContextOverflow(
            f"with this one the pins, the system prompt and the tools would take {needed:,.0f} tokens, "
            f"and the ceiling is {ceiling:,}; nothing was pinned"
        )
