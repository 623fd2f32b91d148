"""Every client refuses bad input by name, and changes nothing."""

import pytest

from compactd import AsyncClient, Client, Policy
from compactd.errors import (
    InvalidPolicy,
    InvalidRequest,
    InvalidSetting,
)
from tests.behaviour.calls import call, work

BAD_REQUESTS = [
    ({"messages": []}, "messages"),
    ({"messages": "hello"}, "messages"),
    ({"max_tokens": "many"}, "max_tokens"),
    ({"model": 7}, "model"),
    ({"tools": 7}, "tools"),
    ({"previous_response_id": "resp_1"}, "previous_response_id"),
]
BAD_MESSAGES = [
    ("hello", r"messages\[5\] must be an object"),
    ({"role": "robot", "content": "x"}, r"messages\[5\]\.role"),
    ({"role": "user"}, r"messages\[5\]\.content"),
    ({"role": "user", "content": 7}, r"messages\[5\]\.content"),
    ({"role": "user", "content": [{"text": "x"}]}, r"messages\[5\]\.content\[0\]\.type"),
    ({"role": "user", "content": [{"type": "tool_result"}]}, r"content\[0\]\.tool_use_id"),
    ({"role": "user", "content": object()}, r"messages\[5\]"),
]


async def test_a_bad_request_names_its_field_and_changes_nothing(session, claude):
    before = await work(session, claude, 2)
    bad = BAD_REQUESTS + [({"messages": [*claude.messages, m]}, field) for m, field in BAD_MESSAGES]
    for fields, named in bad:
        with pytest.raises(InvalidRequest, match=named):
            await session.prepare(claude.request(**fields))
    assert await session.history() == claude.messages
    after = await call(session, claude)
    assert after.request == before.request and not after.report.degraded


async def test_bad_arguments_are_named(client, session):
    for attempt, named in [
        (lambda: session.prepare([]), "request"),
        (lambda: session.prepare({"messages": [{"role": "user", "content": "x"}]}, now="noon"), "now"),
        (lambda: session.search(" "), "text"),
        (lambda: session.search("x", limit=0), "limit"),
        (lambda: session.pin(3), "no message 3"),
        (lambda: session.compact(), "no history"),
    ]:
        with pytest.raises(InvalidRequest, match=named):
            await attempt()
    with pytest.raises(InvalidRequest, match="session id"):
        client.session("")
    with pytest.raises(InvalidPolicy, match="policy"):
        client.session("a", {"ceiling": 5_000})


@pytest.mark.parametrize(
    "fields",
    [
        {"ceiling": 0},
        {"ceiling": "64k"},
        {"window": True},
        {"target": 9_000, "ceiling": 8_000},
        {"format": "gemini"},
        {"protected_tools": "read"},
        {"cold_rewrites": "no"},
    ],
)
def test_a_bad_policy_names_its_field(fields):
    with pytest.raises(InvalidPolicy, match=next(iter(fields))):
        Policy(**fields)


@pytest.mark.parametrize("kind", [Client, AsyncClient])
@pytest.mark.parametrize(
    "url", ["localhost:6379", "http://localhost", "redis://u:hunter2/@localhost:x", 6379]
)
def test_a_bad_url_is_refused_without_showing_its_password(kind, url):
    with pytest.raises(InvalidSetting, match="url") as refusal:
        kind(url)
    assert "hunter2" not in str(refusal.value)
