"""Experiments and the benchmark. Each module runs as `python -m experiments.NAME`."""
