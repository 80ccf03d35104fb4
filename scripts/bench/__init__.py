"""The speed benchmarks: ``python -m scripts.bench [NAME...]``."""
