"""Time and memory at a large size and at ten times that, for each way in which a request can be large."""

import time
import tracemalloc
from collections.abc import Callable

from benchmarks import histories, stack
from benchmarks.figures import print_table
from compactd import Client
from compactd.wire import IN_PROCESS
from compactd_ops.demo.agent import Message

_PATIENCE_SECONDS = 60


def _round(outputs: list[str], first_id: int = 0) -> list[Message]:
    ids = [f"toolu_{first_id + n}" for n in range(len(outputs))]
    calls = [{"type": "tool_use", "id": id, "name": "bash", "input": {"command": f"run {id}"}} for id in ids]
    results = [
        {"type": "tool_result", "tool_use_id": id, "content": o} for id, o in zip(ids, outputs, strict=True)
    ]
    return [{"role": "assistant", "content": calls}, {"role": "user", "content": results}]


def _after_a_task(messages: list[Message]) -> list[Message]:
    return [{"role": "user", "content": "Run the checks."}, *messages]


def _log(lines: int) -> str:
    return "".join(f"step {n:09} finished without a fault\n" for n in range(lines))


SHAPES: dict[str, Callable[[int], list[Message]]] = {
    "800K and 8M tokens": lambda times: histories.history(800_000 * times),
    "2,000 and 20,000 messages": lambda times: _after_a_task(
        [message for n in range(1_000 * times) for message in _round([f"{n}: " + _log(5)], n)]
    ),
    "A result of 3 and 30 MB": lambda times: _after_a_task(_round([_log(77_000 * times)])),
    "0.1 and 1 MB of one character": lambda times: _after_a_task(_round(["a" * 100_000 * times])),
    "50 and 500 parallel calls": lambda times: _after_a_task(
        _round([f"{n}: " + _log(90) for n in range(50 * times)])
    ),
}


def _in_process(messages: list[Message]) -> tuple[float, float]:
    with Client(IN_PROCESS) as client:
        start = time.perf_counter()
        client.session("timed").prepare(histories.request(messages))
        seconds = time.perf_counter() - start
        tracemalloc.start()
        client.session("traced").prepare(histories.request(messages))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    return seconds, peak / 2**20


def _until_served(url: str, name: str, messages: list[Message]) -> str:
    with Client(url) as client:
        start, session = time.perf_counter(), client.session(name)
        degraded = False
        while session.prepare(histories.request(messages)).report.degraded:
            degraded = True
            if time.perf_counter() - start > _PATIENCE_SECONDS:
                return "never"
            time.sleep(0.5)
        return f"{time.perf_counter() - start:.2f}" + (", degraded until then" if degraded else "")


def main() -> None:
    rows = []
    with stack.private_redis() as url, stack.role(url, "serve"):
        for name, shape in SHAPES.items():
            samples = [shape(1), shape(10)]
            (short, small), (long, large) = map(_in_process, samples)
            served = _until_served(url, name, samples[1])
            rows.append([name, f"{short:.3f} → {long:.3f}", f"{small:.1f} → {large:.1f}", served])
    print_table(
        ["A first call", "Seconds, in process", "Peak MB", "Seconds through Redis, at the larger"], rows
    )
