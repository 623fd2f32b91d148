import json

import pytest

from compactd.connection import connect
from compactd_ops.cli import main
from compactd_ops.private_redis import PrivateRedis
from tests.standin import Failure, StandIn


@pytest.fixture
def doctor(capsys):
    def run(url, *flags):
        code = main(["doctor", "--json", "--url", url, *flags])
        checks = json.loads(capsys.readouterr().out.splitlines()[-1])["checks"]
        assert all("fix" in check for check in checks if check["status"] != "ok")
        return code, {check["name"]: check for check in checks}

    return run


def test_each_fault_comes_with_its_fix(doctor, tmp_path):
    with PrivateRedis(tmp_path) as private, connect(private.url) as redis:
        redis.set("filler", "x" * 20_000_000)
        redis.config_set("maxmemory-policy", "allkeys-lru")
        redis.config_set("maxmemory", int(redis.info()["used_memory"] / 0.93))
        code, checks = doctor(private.url)
    assert code == 1
    for name, status, fix in (
        ("Eviction", "warning", "noeviction"),
        ("Persistence", "note", "appendonly"),
        ("Memory", "warning", "maxmemory"),
        ("Replicas", "fault", "compactd serve"),
        ("Workers", "warning", "compactd worker"),
    ):
        assert (checks[name]["status"], fix in checks[name]["fix"]) == (status, True)


def test_a_wrong_password_is_named_and_not_repeated(doctor, redis_url):
    code, checks = doctor(redis_url.replace("://:", "://:mistaken"))
    assert code == 3
    assert "AuthenticationError" in checks["Redis"]["finding"]
    assert "mistaken" not in str(checks)


def test_a_named_summarizer_is_tried(doctor, redis_url, monkeypatch):
    with StandIn() as provider:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", provider.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "test")
        flags = "--summarizer", "anthropic:claude-haiku-4-5"
        assert doctor(redis_url, *flags)[1]["Test call"]["status"] == "ok"
        provider.script = lambda call: Failure(401, "invalid key", "authentication_error")
        assert "401" in doctor(redis_url, *flags)[1]["Test call"]["finding"]
