"""A session's hash, taken out of Redis whole and put back whole."""

from itertools import chain
from typing import Literal

from msgspec import DecodeError, Struct, msgpack

from compactd import wire
from compactd.errors import CompactdError
from compactd_service.engine.records import AnyRecord
from compactd_service.engine.session import Session
from compactd_service.store import keys
from compactd_service.store.scripts import TOKEN_BYTES
from compactd_service.store.sessions import Info, Store, check_format

Change = Literal["new", "extended", "unchanged"]

_KEY_BYTES = 16

# KEYS: session, index by use, index by name. ARGV: name, how many entries there are, their tokens, the
# format, then the fields to set. Tokens are random, so two logs that share one agree up to it. As in a
# commit, the count goes last, since Redis may replay only the first commands after a power cut.
_RESTORE = """#!lua
local stored, count = tonumber(redis.call('HGET', KEYS[1], 'count') or 0), tonumber(ARGV[2])
local shared = math.min(stored, count)
if shared > 0 then
  local token = string.sub(redis.call('HGET', KEYS[1], 'log:' .. shared), 1, 8)
  if token ~= string.sub(ARGV[3], shared * 8 - 7, shared * 8) then return 'diverged' end
end
if stored >= count then return 'unchanged' end
redis.call('ZADD', KEYS[2], redis.call('TIME')[1], ARGV[1])
redis.call('ZADD', KEYS[3], 0, ARGV[1])
for i = 5, #ARGV, 2000 do redis.call('HSET', KEYS[1], unpack(ARGV, i, math.min(i + 1999, #ARGV))) end
redis.call('HSET', KEYS[1], 'count', count, 'format', ARGV[4],
  'born', string.sub(ARGV[3], 1, 8), 'token', string.sub(ARGV[3], -8))
return stored == 0 and 'new' or 'extended'
"""


class Dump(Struct, frozen=True):
    format: int
    log: list[bytes]
    bodies: dict[bytes, bytes]


async def dump(store: Store, name: str) -> Dump | None:
    """As it was at one instant. None if it has been deleted."""
    fields = await store.redis.hgetall(keys.SESSION_PREFIX + name)
    if b"count" not in fields:
        return None
    check_format(format := int(fields[b"format"]))
    log = [fields[b"log:%d" % number] for number in range(1, int(fields[b"count"]) + 1)]
    return Dump(format, log, {key: fields[key] for key in sorted(fields) if len(key) == _KEY_BYTES})


async def restore(store: Store, name: str, dumped: Dump) -> Change:
    """Adds to what is stored, and never takes from it."""
    check_format(dumped.format)
    session, tokens = _opened(dumped), [entry[:TOKEN_BYTES] for entry in dumped.log]
    fields: dict[str, bytes] = {f"log:{n}": entry for n, entry in enumerate(dumped.log, 1)}
    fields["info"] = wire.encode(Info.of(session.steps[-1] if session.steps else None))
    names = keys.SESSION_PREFIX + name, keys.SESSIONS_BY_USE, keys.SESSIONS_BY_NAME
    pairs = chain(*fields.items(), *dumped.bodies.items())
    arguments = name, len(tokens), b"".join(tokens), dumped.format
    result = await store.redis.eval(_RESTORE, 3, *names, *arguments, *pairs)
    if result == b"diverged":
        raise CompactdError(
            "a different session is stored under this id; delete it first, or name another --namespace"
        )
    change: Change = result.decode()
    return change


def _opened(dumped: Dump) -> Session:
    session = Session()
    try:
        for entry in dumped.log:
            session.apply(msgpack.decode(entry[TOKEN_BYTES:], type=list[AnyRecord]))
    except DecodeError as error:
        raise CompactdError(f"the session's log cannot be read: {error}") from None
    needed = {*session.facts, *(summary.text for summary in session.staged.values())}
    if not dumped.log or needed - dumped.bodies.keys() or any(len(k) != _KEY_BYTES for k in dumped.bodies):
        raise CompactdError("the session's log and its bodies do not belong together")
    return session
