"""Deterministic subsampling, which bounds the cost of an analysis and keeps it reproducible."""

import numpy as np


def subsample_indices(indices: np.ndarray, max_count: int) -> np.ndarray:
    """Return `indices` if there are at most `max_count`, otherwise a sorted, seeded random sample of that size."""
    if len(indices) <= max_count:
        return indices
    return np.sort(np.random.default_rng(0).choice(indices, max_count, replace=False))
