"""Benchmarks and reproductions. Run each from the repository root with `python -m`."""
