"""Benchmarks. They run from the root of a checkout, with ops/ on the path: see `make bench`."""
