"""Timing, and the tables that the benchmarks print."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from statistics import median


class Timings:
    """Milliseconds, by row and column."""

    def __init__(self) -> None:
        self.samples: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))

    @contextmanager
    def of(self, row: str, column: str) -> Iterator[None]:
        samples, start = self.samples[row][column], time.perf_counter()
        yield
        samples.append((time.perf_counter() - start) * 1000)

    def median(self, row: str, column: str) -> float:
        return median(self.samples[row][column])

    def print(self, title: str) -> None:
        columns = list({column: None for row in self.samples.values() for column in row})
        rows = [
            [name, *(_cell(row[column]) if column in row else "" for column in columns)]
            for name, row in self.samples.items()
        ]
        print_table([f"{title}: median ms (p99)", *columns], rows)


def percentile(samples: Sequence[float], share: float) -> float:
    return sorted(samples)[min(int(len(samples) * share), len(samples) - 1)]


def _cell(samples: list[float]) -> str:
    return f"{_figure(median(samples))} ({_figure(percentile(samples, 0.99))})"


def _figure(value: float) -> str:
    return f"{value:.2f}" if value < 10 else f"{value:.0f}"


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    lines = [header, ["---", *["--:"] * (len(header) - 1)], *rows]
    print("\n".join(f"| {' | '.join(line)} |" for line in lines), end="\n\n", flush=True)
