"""`compactd compact --out` on a folder, beside parsing it and counting it once with tiktoken on all cores.

FOLDER names a folder of your own transcripts, in place of generated ones.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import histories
from benchmarks.figures import Timings

_RUNS = 3
_SIZES = [20_000, 50_000, 150_000, 400_000] * 10

# It imports no more than it needs, and counts only what a model would read.
_BASELINE = """
import json, pathlib, sys, tiktoken
from concurrent.futures import ProcessPoolExecutor
encode = tiktoken.get_encoding("o200k_base").encode_ordinary

def strings(value):
    if isinstance(value, dict):
        value = [v for k, v in value.items() if k not in ("signature", "data", "encrypted_content")]
    if isinstance(value, list):
        return [string for item in value for string in strings(item)]
    return [value] if isinstance(value, str) else []

def count(path):
    if path.suffix == ".json":
        messages = json.loads(path.read_bytes())["messages"]
    else:
        rows = [json.loads(line) for line in path.read_bytes().splitlines() if line.startswith(b"{")]
        messages = [row["payload"] if row["type"] == "response_item" else row.get("message") for row in rows]
    return sum(len(encode(" ".join(strings(message)))) for message in messages)

with ProcessPoolExecutor() as pool:
    sum(pool.map(count, pathlib.Path(sys.argv[1]).rglob("*.json*")))
"""


def main() -> None:
    timings, compactd = Timings(), Path(sys.executable).with_name("compactd")
    with TemporaryDirectory() as scratch:
        folder = Path(os.environ.get("FOLDER") or Path(scratch, "generated"))
        if not os.environ.get("FOLDER"):
            folder.mkdir()
            for number, size in enumerate(_SIZES):
                (folder / f"{number}.json").write_text(json.dumps(histories.request(histories.history(size))))
        for run in range(_RUNS):
            for row, command in {
                "Parse and count": [sys.executable, "-c", _BASELINE, folder],
                "compactd compact --out": [compactd, "compact", folder, "--out", Path(scratch, str(run))],
                "compactd --help": [compactd, "--help"],
            }.items():
                with timings.of(row, "Whole command"):
                    subprocess.run(command, check=True, capture_output=True)
    timings.print("A folder")
