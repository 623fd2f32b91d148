"""python -m benchmarks [NAME...]: runs the named benchmarks, or those of the request path."""

import sys
from importlib import import_module

from compactd_service.tokens import load_vocabulary

if not load_vocabulary(wait=60):
    sys.exit("tiktoken has no vocabulary; `make bench` fetches it")
for name in sys.argv[1:] or ["ordinary", "rewrites", "throughput", "summarizers"]:
    import_module(f"benchmarks.{name}").main()
