import pytest

from compactd.errors import InvalidSetting
from compactd_ops.dashboard.guard import Access
from compactd_ops.dashboard.server import Dashboard
from tests.dashboard.helpers import TOKEN, visiting

PAUSE = {"action": "pause", "queue": "live"}


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "dashboard.example"])
def test_only_loopback_may_go_without_a_token(host):
    with pytest.raises(InvalidSetting, match="needs a token"):
        Access().check_listening_on(host)
    Access(TOKEN).check_listening_on(host)


def test_a_short_token_is_refused(redis_url):
    with pytest.raises(InvalidSetting, match="at least 16"):
        Dashboard(redis_url, Access("short"), port=0)


def test_the_host_header_must_name_loopback(visitor):
    for host in ("localhost:9000", "127.0.0.1", "[::1]:8377"):
        assert visitor.send("/api/workers", Host=host).status == 200
    for host in ("site.example", "localhost.site.example", "127.0.0.1.site.example:8377", ""):
        assert visitor.send("/api/workers", Host=host).status == 421


def test_an_action_must_be_a_post_from_the_dashboard_itself(visitor):
    for headers in (
        {},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": visitor.address, "Sec_Fetch_Site": "same-site"},
    ):
        assert visitor.send("/api/actions", PAUSE, **headers).status == 403
    assert visitor.send("/api/actions?action=pause&queue=live").status == 405
    assert not visitor.api("jobs")["queue"]["paused"]
    assert visitor.send("/api/actions", PAUSE, Sec_Fetch_Site="same-origin").status == 200
    assert visitor.api("jobs")["queue"]["paused"]


def test_read_only_neither_offers_nor_takes_an_action(redis_url):
    with visiting(redis_url, read_only=True) as visitor:
        assert "/api/actions" not in visitor.send("/").text
        assert visitor.send("/api/actions", PAUSE, Origin=visitor.address).status == 403
        assert not visitor.api("jobs")["queue"]["paused"]


def test_a_token_guards_everything_but_the_health_check(redis_url):
    with visiting(redis_url, token=TOKEN) as visitor:
        for path in ("/", "/sessions", "/api/jobs", "/metrics"):
            assert visitor.send(path).status == 401
            assert visitor.send(path, Authorization="Bearer é").status == 401
            assert visitor.send(path, Cookie="compactd_dashboard=").status == 401
            assert visitor.send(path, Authorization=f"Bearer {TOKEN}", Host="ops.example").status == 200
        assert visitor.send("/healthz").status == 200
        assert visitor.send("/api/actions", PAUSE, Origin=visitor.address).status == 401
        assert visitor.send("/api/actions", PAUSE, Authorization=f"Bearer {TOKEN}").status == 200
        assert visitor.send("/login", {"token": "wrong"}, Origin=visitor.address).status == 401
        cookie = visitor.send("/login", {"token": TOKEN}, Origin=visitor.address).headers["set-cookie"]
        assert "HttpOnly" in cookie
        assert TOKEN not in cookie


def test_bad_input_is_named(visitor):
    for path, status, cause in (
        ("/jobs?state=lost", 400, "state"),
        ("/api/sessions?offset=-1", 400, "offset"),
        ("/session?namespace=a&id=b", 404, "no such session"),
        ("/nowhere", 404, "Not Found"),
    ):
        answer = visitor.send(path)
        assert (answer.status, cause in answer.text) == (status, True)
    for form, status in (({"action": "flush"}, 400), ({"action": "retry", "id": "x" * 20_000}, 413)):
        assert visitor.send("/api/actions", form, Origin=visitor.address).status == status
    assert visitor.act("retry", id="unknown") == visitor.act("cancel", id="unknown") == 0
