"""Run the speed benchmarks with ``python -m scripts.bench [NAME...]``."""
