"""Benchmarks. Run each from the checkout's root with `python -m`."""
