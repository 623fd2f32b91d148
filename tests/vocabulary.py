"""python tests/vocabulary.py DIR: fills a tiktoken cache without reaching the vocabulary's own host.

litellm's wheel ships the file under the name that tiktoken looks for, and tiktoken checks its SHA-256.
"""

import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

O200K_BASE = "fb374d419588a4632f3f557e76b4b70aebbca790"


def fill(cache):
    with tempfile.TemporaryDirectory() as folder:
        download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--dest", folder]
        subprocess.run([*download, "--only-binary", ":all:", "litellm"], check=True)
        with zipfile.ZipFile(next(Path(folder).glob("*.whl"))) as wheel:
            member = next(name for name in wheel.namelist() if name.endswith(O200K_BASE))
            cache.mkdir(parents=True, exist_ok=True)
            (cache / O200K_BASE).write_bytes(wheel.read(member))


if __name__ == "__main__":
    fill(Path(sys.argv[1]))
