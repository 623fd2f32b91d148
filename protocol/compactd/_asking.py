"""Gets one request answered, by first giving the host whatever it lacks."""

import os
import time
from collections.abc import Callable, Generator, Iterator
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from compactd import wire
from compactd._snapshots import Snapshot
from compactd.errors import Unavailable

PATIENCE_SECONDS = 2.0
_PART_BYTES = 3 * 2**20  # about what a replica takes in within a quarter of a second
_MESSAGE_COST_BYTES = 1_000

T = TypeVar("T")
Meanwhile = Callable[[], object] | None


class Ask(NamedTuple):
    request: wire.Request
    deadline: float | None
    """When to give up on the service. None asks the host in this process."""
    meanwhile: Meanwhile = None
    """Work to do while the service does its own."""


Flow = Generator[Ask, wire.Reply, T]


class DeletedElsewhere(Exception):
    """What this client remembers of the session must go."""


def new_id() -> str:
    return os.urandom(12).hex()


def checked(reply: wire.Reply) -> wire.Reply:
    if isinstance(reply, wire.Failure):
        raise reply.exception()
    return reply


def adopting(
    request: wire.Request, base: Snapshot, deadline: float | None, meanwhile: Meanwhile = None
) -> Flow[wire.Reply]:
    """The one path for a lost reply, a Redis that lost data, and the start and the end of an outage."""
    if deadline and _cost(request.command, base) > _PART_BYTES:
        request = yield from _sent_ahead(replace(request, large=True), deadline)
    reply = yield from _asked(request, deadline, meanwhile)
    while isinstance(reply, wire.Lacking):
        if reply.deleted and not (_resends(request.command, base) and (meanwhile is None or meanwhile())):
            raise DeletedElsewhere
        adoption = replace(request, id=new_id(), command=base.adoption(reply.known))
        reply = yield from _asked((yield from _sent_ahead(adoption, deadline)), deadline)
        if isinstance(reply, wire.Done):
            reply = yield from _asked(replace(request, id=new_id()), deadline)
    return reply


def _cost(command: wire.Command, base: Snapshot) -> int:
    """Of taking in the whole history, in bytes."""
    added = command.added if isinstance(command, wire.Prepare) else ()
    messages = len(base.history.messages) + len(added)
    return base.history.ends[-1] + sum(map(len, added)) + messages * _MESSAGE_COST_BYTES


def _resends(command: wire.Command, base: Snapshot) -> bool:
    """Whether the caller itself is sending all of the base's history again."""
    keeps_all = isinstance(command, wire.Prepare) and command.keep == len(base.history.messages)
    return keeps_all or isinstance(command, wire.Recover)


def _asked(request: wire.Request, deadline: float | None, meanwhile: Meanwhile = None) -> Flow[wire.Reply]:
    if request.large:  # each answer shows that the service is there
        deadline = time.monotonic() + PATIENCE_SECONDS
    reply = yield Ask(request, deadline, meanwhile)
    if deadline and isinstance(reply, wire.Failure) and reply.error in ("Unavailable", "UnsupportedVersion"):
        raise Unavailable(reply.message)
    return reply


def _sent_ahead(request: wire.Request, deadline: float | None) -> Flow[wire.Request]:
    """Deposits all but the last part of a large request, and returns the request that is left.

    In one piece it would hold up Redis and a replica for everyone else.
    """
    command = request.command
    if not (request.large and isinstance(command, wire.Prepare | wire.Adopt)):
        return request
    first, messages = (
        (command.keep, command.added) if isinstance(command, wire.Prepare) else (0, command.lacking)
    )
    *ahead, last = _parts(messages)
    keys: list[bytes] = []
    for part in ahead:
        deposit = wire.Deposit(part, first + len(keys), command.call)
        envelope = wire.Request(new_id(), request.namespace, request.session, deposit, large=True)
        reply = checked((yield from _asked(envelope, deadline)))
        assert isinstance(reply, wire.Deposited)
        keys += reply.keys
    if isinstance(command, wire.Prepare):
        return replace(request, command=replace(command, added=last, deposited=keys))
    return replace(request, command=replace(command, lacking=last))


def _parts(messages: list[bytes]) -> Iterator[list[bytes]]:
    start = size = 0
    for index, message in enumerate(messages):
        if size > _PART_BYTES:
            yield messages[start:index]
            start, size = index, 0
        size += len(message) + _MESSAGE_COST_BYTES
    yield messages[start:]
