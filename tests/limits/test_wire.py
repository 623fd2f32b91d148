"""Whatever arrives in the stream gets a clear answer, stores nothing, and leaves the replica serving."""

import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import DecodeError, msgpack

from compactd import Client, CompactdError, wire
from compactd.connection import connect
from compactd_ops.roles import in_background
from compactd_service.server.replica import Replica
from compactd_service.store import keys
from compactd_service.store.telemetry import TOTALS
from compactd_workers.host import Host
from tests.waiting import eventually

HELLO = {"model": "claude-opus-5-6", "messages": [{"role": "user", "content": "Hello"}]}
CALL = wire.Call("anthropic", "claude-opus-5-6")


def request(command, **fields):
    return wire.Request(os.urandom(8).hex(), "default", "wire", command, **fields)


def prepare(*added, keep=0, frame=None):
    return wire.Prepare(keep, list(added), CALL, frame)


@pytest.fixture
def redis(redis_url):
    with in_background(Replica(redis_url)), connect(redis_url) as redis:
        yield redis


def send(redis, fields):
    redis.xadd(wire.STREAM, fields)
    return wire.decode_reply(redis.blpop([wire.REPLY_PREFIX + fields["id"]], 10)[1])


def fields_of(sent):
    return {"v": wire.VERSION, "id": sent.id, "ms": 10_000, "m": wire.encode(sent)}


def with_policy(**policy):
    fields = fields_of(request(wire.History()))
    return fields | {"m": msgpack.encode(msgpack.decode(fields["m"]) | {"policy": policy})}


MALFORMED = [
    (fields_of(request(wire.History())) | {"v": 99}, "UnsupportedVersion", "99"),
    (fields_of(request(wire.History())) | {"v": "new"}, "InvalidRequest", "'v'"),
    (fields_of(request(wire.History())) | {"ms": "-1"}, "InvalidRequest", "'ms'"),
    (fields_of(request(wire.History())) | {"id": "another"}, "InvalidRequest", "'id'"),
    (fields_of(request(wire.History())) | {"m": b"\xc1"}, "InvalidRequest", "cannot be read"),
    (fields_of(request(wire.History())) | {"m": msgpack.encode({"id": "x"})}, "InvalidRequest", "namespace"),
    (with_policy(ceiling="big"), "InvalidRequest", "ceiling"),
    (with_policy(ceiling=-5), "InvalidPolicy", "ceiling"),
    (fields_of(wire.Request("a", "default", "", wire.History())), "InvalidRequest", "session id"),
    (fields_of(request(prepare(b"{"))), "InvalidRequest", "messages[0]"),
    (fields_of(request(prepare(b'{"role": "user"}'))), "InvalidRequest", "messages[0].content"),
    (fields_of(request(prepare(b"[" * 5_000))), "LimitExceeded", "nested"),
    (fields_of(request(prepare(b"{}", keep=3))), "InvalidRequest", "keep"),
    (fields_of(request(prepare(b'{"role":"user","content":"a"}', frame=b"7"))), "InvalidRequest", "system"),
    (fields_of(request(wire.Adopt([], [], CALL, [], b"", b""), base=b"x")), "InvalidRequest", "memo"),
]


def test_a_malformed_message_is_refused_by_name_and_the_replica_goes_on(redis, redis_url):
    redis.xadd(wire.STREAM, {"nothing": "to reply to"})
    for fields, error, named in MALFORMED:
        reply = send(redis, fields)
        assert (reply.error, named in reply.message) == (error, True), reply
    assert not redis.keys(keys.SESSION_PREFIX + "*")
    assert redis.xlen(wire.STREAM) == 0
    with Client(redis_url) as client:
        assert not client.session("after").prepare(HELLO).report.degraded


def test_a_repeated_request_is_answered_alike_and_stored_once(redis):
    fields = fields_of(request(prepare(b'{"role": "user", "content": "Hello"}')))
    first, second = send(redis, fields), send(redis, fields)
    assert (first.view, first.items, first.report) == (second.view, second.items, second.report)
    assert redis.hget(keys.SESSION_PREFIX + "default:wire", "count") == b"1"
    assert eventually(lambda: redis.hget(TOTALS, "calls"), "the replica's counts") == b"1"


def test_a_request_past_its_deadline_stores_nothing(redis):
    fields = fields_of(request(prepare(b'{"role": "user", "content": "Hello"}')))
    assert send(redis, fields | {"ms": 0}).error == "Unavailable"
    assert not redis.keys(keys.SESSION_PREFIX + "*")


def real_requests():
    """What a client sends in an ordinary life, adoption included."""
    sent, host = [], Host()
    with Client(wire.IN_PROCESS) as client:
        client._hosts.local().call = lambda asked: sent.append(asked) or host.call(asked)
        session = client.session("fuzzed")
        session.prepare(HELLO).observe({"usage": {"input_tokens": 12}})
        host = Host()
        reply = {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "ls", "input": {}}]}
        result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "none"}]}
        session.prepare(HELLO | {"messages": [*HELLO["messages"], reply, result]})
        session.pin(0), session.search("none"), session.compact()
    return sent


REAL = real_requests()


@settings(max_examples=1_500, derandomize=True, deadline=None, database=None)
@given(
    st.integers(0, len(REAL) - 1), st.lists(st.tuples(st.integers(0, 2_000), st.integers(0, 255)), max_size=3)
)
def test_damaged_bytes_give_a_reply_or_a_typed_error(which, damage):
    host = Host()
    for earlier in REAL[:which]:
        host.call(earlier)
    data = bytearray(wire.encode(REAL[which]))
    for at, byte in damage:
        data[at % len(data)] = byte
    try:
        damaged = wire.decode_request(data)
    except (DecodeError, UnicodeDecodeError, CompactdError):
        assert damage
    else:
        assert isinstance(wire.decode_reply(wire.encode(host.call(damaged))), wire.Reply)
