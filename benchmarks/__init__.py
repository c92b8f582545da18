"""Timings beside the peers. Run ``ci/bench``, or ``python -m benchmarks [SUITE ...]``."""
