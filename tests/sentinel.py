"""A real Sentinel, and a standby for it to promote."""

import subprocess
from contextlib import contextmanager

from compactd.connection import connect
from compactd_ops.private_redis import PrivateRedis, free_port, redis_program
from tests.waiting import eventually

PASSWORD = "watch"
QUICK_TO_REPLICATE = ["--repl-diskless-sync-delay", "0"]


def standby_for(master, folder, durable=False):
    """Not yet started. Sentinel knows one password for both."""
    folder.mkdir()
    (folder / "compactd-redis.conf").write_text(f"port {free_port()}\nrequirepass {master.password}\n")
    return PrivateRedis(folder, durable=durable, options=QUICK_TO_REPLICATE)


def follow(standby, master):
    with connect(standby.url) as redis:
        redis.config_set("masterauth", master.password)
        redis.replicaof("127.0.0.1", master.port)
        eventually(lambda: redis.info()["master_link_status"] == "up", "the standby to catch up")


@contextmanager
def sentinel_for(master, folder, *settings, master_port=None):
    """Yields a connection to it, and its port. It calls the master `main`."""
    port, file = free_port(), folder / "sentinel.conf"
    lines = [
        *(f"port {port}", "bind 127.0.0.1", f"requirepass {PASSWORD}", f"dir {folder}", *settings),
        f"sentinel monitor main 127.0.0.1 {master_port or master.port} 1",
        f"sentinel auth-pass main {master.password}",
        # Sentinel may take a second to hear from a master that it has just promoted, and must not depose it.
        "sentinel down-after-milliseconds main 2000",
        "sentinel failover-timeout main 3000",
    ]
    file.write_text("\n".join(lines))
    with subprocess.Popen([redis_program(), file, "--sentinel"], stdout=subprocess.DEVNULL) as process:
        try:
            with connect(f"redis://:{PASSWORD}@127.0.0.1:{port}") as sentinel:
                eventually(sentinel.ping, "Sentinel to start")
                yield sentinel, port
        finally:
            process.kill()
