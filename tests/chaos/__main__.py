"""python -m tests.chaos [--seed N] [--faults N]: the long form, which also times what agents wait."""

import argparse
import logging
import random
import time
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from compactd_service.tokens import load_vocabulary
from tests.chaos import faults
from tests.chaos.run import run_faults

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--faults", type=int, default=200)
options = parser.parse_args()
logging.getLogger("compactd").setLevel(logging.ERROR)
load_vocabulary(wait=60)

under_sentinel = options.faults // 10
runs = []
for sentinel, kinds, count in (
    (False, faults.ANYWHERE + faults.ON_ONE_REDIS, options.faults - under_sentinel),
    (True, faults.UNDER_SENTINEL * 4 + faults.ANYWHERE, under_sentinel),
):
    plan = list(islice(cycle(kinds), count))
    random.Random(options.seed).shuffle(plan)
    with TemporaryDirectory() as folder:
        runs.append(
            run_faults(
                Path(folder),
                plan,
                seed=options.seed,
                sentinel=sentinel,
                on_fault=lambda fault: print(time.strftime("%X"), fault.__name__, flush=True),
            )
        )

agents = [agent for run in runs for agent in run.crowd.agents]
wait, fault = max((wait, fault) for run in runs for fault, wait in run.longest_waits.items())
orphaned = max(run.longest_orphaned for run in runs)
calls, degraded, rewrites = (sum(getattr(a, n) for a in agents) for n in ("calls", "degraded", "rewrites"))
print(
    f"{options.faults} faults, {calls:,} calls, {degraded:,} degraded, {rewrites:,} rewrites: nothing lost."
)
print(f"Longest wait for the service: {wait:.2f} s, under {fault}.")
print(f"Longest call: {max(agent.longest_call for agent in agents):.2f} s.")
print(f"A killed worker's jobs were done within {orphaned:.0f} s.")
assert wait <= 2, "an agent waited over two seconds for the service"
assert orphaned <= 60, "a killed worker's job took over a minute to run again"
