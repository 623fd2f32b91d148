"""`recompact` with digests, on 1,000 and on 10,000 sessions of 20K tokens: its time, and the peak memory."""

import json
import os
import select
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import histories
from benchmarks.figures import print_table
from benchmarks.stack import private_redis, role
from compactd.connection import connect
from compactd_service.store import keys

COUNTS = (1_000, 10_000)
CEILING = 16_000
_DISTINCT = 50  # the others are copies; no work is shared between sessions
_COMMAND = str(Path(sys.executable).with_name("compactd"))


def _stock(url: str, count: int) -> None:
    requests = (histories.request(histories.history(20_000)) for _ in range(_DISTINCT))
    with TemporaryDirectory() as folder, connect(url) as redis:
        path = Path(folder, "original.jsonl")
        path.write_text("\n".join(map(json.dumps, requests)))
        subprocess.run([_COMMAND, "import", path, "--url", url], check=True, stderr=subprocess.DEVNULL)
        for number in range(_DISTINCT, count):
            original, copy = f"default:original-{number % _DISTINCT + 1}", f"default:copy-{number}"
            redis.copy(keys.SESSION_PREFIX + original, keys.SESSION_PREFIX + copy)
            redis.zadd(keys.SESSIONS_BY_NAME, {copy: 0})
            redis.zadd(keys.SESSIONS_BY_USE, {copy: time.time()})


def _peak_and_cpu(pid: int) -> tuple[float, float]:
    """Megabytes and seconds, from Linux's /proc."""
    peak = int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0])
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return peak / 1024, sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def _measure(count: int) -> list[str]:
    with private_redis() as url:
        _stock(url, count)
        with role(url, "worker") as worker:
            command = [_COMMAND, "recompact", "--ceiling", str(CEILING), "--url", url, "--json"]
            idle, start = _peak_and_cpu(worker.pid)[1], time.perf_counter()
            with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
                assert process.stdout
                # Read while it runs: the peak that `wait` reports would include this process's own.
                feeder = 0.0
                while not select.select([process.stdout], [], [], 0.5)[0]:
                    feeder = _peak_and_cpu(process.pid)[0]
                run = json.load(process.stdout)["run"]
            seconds, (peak, busy) = time.perf_counter() - start, _peak_and_cpu(worker.pid)
    if run["rebuilt"] != count:
        raise RuntimeError(f"only {run['rebuilt']} of {count} sessions were rebuilt")
    return [f"{figure:,.0f}" for figure in (count, seconds, busy - idle, peak, feeder)]


def main() -> None:
    header = ["Sessions", "Seconds", "Worker's CPU seconds", "Worker's peak MB", "Command's peak MB"]
    print_table(header, [_measure(count) for count in COUNTS])
