"""Every kind of URL, for every role and both clients, as the users that the manual sets out."""

import re
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import quote

import anyio
import pytest
from redis.exceptions import NoPermissionError

from compactd import AsyncClient, Client, wire
from compactd.connection import connect
from compactd_ops.cli import main
from compactd_ops.dashboard.guard import Access
from compactd_ops.dashboard.server import Dashboard
from compactd_ops.demo.agent import CodingAgent
from compactd_ops.private_redis import PrivateRedis, free_port
from compactd_ops.roles import in_background
from compactd_service.server.replica import Replica
from compactd_workers.worker import Worker
from tests.dashboard.helpers import Visitor, converse
from tests.sentinel import QUICK_TO_REPLICATE, follow, sentinel_for, standby_for
from tests.waiting import eventually

MANUAL = Path(__file__).parents[2] / "docs" / "operating.md"
PASSWORD = "p@ss/w#rd:%"


def add_users(redis):
    for rule in re.findall(r"^user (.+)$", MANUAL.read_text(), re.MULTILINE):
        redis.execute_command("ACL", "SETUSER", *re.sub(r"\w+_PASSWORD", PASSWORD, rule).split())


def as_user(url, name):
    return url.replace("LOGIN", f"{name}:{quote(PASSWORD, safe='')}")


@contextmanager
def roles_on(url):
    dashboard = Dashboard(url, Access(), port=0)
    with in_background(Worker(url), Replica(url), dashboard):
        yield Visitor(dashboard.address)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder, tls, secure_sentinel = tmp_path_factory.mktemp("urls"), free_port(), free_port()
    cert, key, socket = folder / "cert.pem", folder / "key.pem", folder / "s"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key]
    subprocess.run([*request.split(), *names], check=True, capture_output=True, timeout=30)
    files = [f"tls-cert-file {cert}", f"tls-key-file {key}", f"tls-ca-cert-file {cert}"]
    options = ["--tls-port", str(tls), "--unixsocket", socket]
    options += [word for setting in files for word in f"--{setting}".split(" ", 1)]
    with PrivateRedis(folder, options=options) as redis, connect(redis.url) as admin:
        add_users(admin)
        (secure := folder / "secure").mkdir()
        over_tls = [f"tls-port {secure_sentinel}", "tls-replication yes", *files]
        with (
            sentinel_for(redis, folder) as (_, sentinel),
            sentinel_for(redis, secure, *over_tls, master_port=tls),
        ):
            certificates = f"ssl_ca_certs={cert}&ssl_certfile={cert}&ssl_keyfile={key}"
            urls = {
                "tcp": f"redis://LOGIN@127.0.0.1:{redis.port}/1",
                "tls": f"rediss://LOGIN@127.0.0.1:{tls}/2?{certificates}",
                "socket": f"unix://LOGIN@{socket}?db=3",
                "sentinel": f"redis+sentinel://LOGIN@127.0.0.1:{sentinel}/main/4?sentinel_password=watch",
                "sentinel-tls": f"rediss+sentinel://LOGIN@127.0.0.1:{secure_sentinel}/main/5"
                f"?sentinel_password=watch&{certificates}",
            }
            yield admin, urls


@pytest.mark.parametrize("kind", ["tcp", "tls", "socket", "sentinel", "sentinel-tls"])
def test_every_role_and_both_clients_connect(server, kind):
    admin, urls = server
    service, agent = as_user(urls[kind], "compactd"), as_user(urls[kind], "agent")
    admin.acl_log_reset()

    async def call():
        async with AsyncClient(agent) as client:
            return (await client.session("async").prepare(CodingAgent().request())).report

    with roles_on(service) as visitor, Client(agent) as client:
        converse(client, "sync")[0].wait()
        assert not anyio.run(call).degraded
        assert visitor.api("session", namespace="default", id="sync")["summary_count"] > 0
        assert main(["doctor", "--url", service]) == 0
        assert visitor.act("pause", queue="batch") == 1
        assert visitor.api("sessions")["total"] == 2
    assert {entry["object"] for entry in admin.acl_log()} <= {"client|setinfo"}


def test_an_agent_cannot_read_what_is_stored_or_sent(server):
    with connect(as_user(server[1]["tcp"], "agent")) as redis:
        for command in (("HGETALL", "compactd:session:default:sync"), ("XRANGE", wire.STREAM, "-", "+")):
            with pytest.raises(NoPermissionError):
                redis.execute_command(*command)


def test_a_certificate_that_nobody_vouches_for_is_refused(server, capsys):
    url = re.sub(r"ssl_ca_certs=[^&]+&", "", as_user(server[1]["tls"], "compactd"))
    assert main(["doctor", "--url", url]) == 3
    assert "certificate verify failed" in capsys.readouterr().out


def test_a_certificate_for_another_name_is_refused(server, capsys):
    url = as_user(server[1]["tls"], "compactd").replace("127.0.0.1", "localhost")
    assert main(["doctor", "--url", url]) == 3
    assert "Hostname mismatch" in capsys.readouterr().out


def test_everything_follows_a_failover(tmp_path):
    with ExitStack() as stack:
        first = stack.enter_context(PrivateRedis(tmp_path / "a", options=QUICK_TO_REPLICATE))
        second = stack.enter_context(standby_for(first, tmp_path / "b"))
        follow(second, first)
        sentinel, port = stack.enter_context(sentinel_for(first, tmp_path))
        url = f"redis+sentinel://:{first.password}@127.0.0.1:{port}/main?sentinel_password=watch"
        visitor, client = stack.enter_context(roles_on(url)), stack.enter_context(Client(url))
        converse(client, "before", 2)
        with connect(second.url) as standby:
            eventually(lambda: standby.exists("compactd:session:default:before"))

        eventually(lambda: sentinel.execute_command("SENTINEL", "FAILOVER", "main"))
        eventually(lambda: sentinel.sentinel_master("main")["port"] == second.port)
        first.stop()

        eventually(lambda: not client.session("probe").prepare(CodingAgent().request()).report.degraded)
        converse(client, "after")[0].wait()
        eventually(lambda: visitor.send("/healthz").status == 200)
        assert {"before", "after"} <= {row["id"] for row in visitor.api("sessions")["sessions"]}
        assert visitor.api("session", namespace="default", id="after")["summary_count"] > 0
