"""Estimation of the per-gene offset that all samples of a dataset share, such as another lab's batch effect."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce

import numpy as np


@dataclass(frozen=True)
class DatasetOffset:
    gene_offsets: np.ndarray
    """In log2."""
    rms: float
    """The root mean square of the offsets, corrected for sampling variance."""


def estimate_dataset_offset(deviation_chunks: Iterable[np.ndarray]) -> DatasetOffset:
    """Estimate the offset from chunks (samples × genes) of deviations from each sample's expected profile.

    Each gene's mean is shrunk according to its sampling variance, so a dataset without an offset barely changes.
    """
    sample_count, sums, sums_of_squares = reduce(np.add, map(_compute_power_sums, deviation_chunks))
    means = sums / sample_count
    sampling_variances = np.maximum(sums_of_squares / sample_count - np.square(means), 0) / (sample_count - 1)
    offset_variance = max(float(np.mean(np.square(means) - sampling_variances)), 0)
    shrunk_means = means * offset_variance / np.maximum(offset_variance + sampling_variances, 1e-9)
    return DatasetOffset(shrunk_means.astype(np.float32), offset_variance**0.5)


def _compute_power_sums(chunk: np.ndarray) -> np.ndarray:
    """Return (count, sum, sum of squares) × genes, in float64."""
    chunk = chunk.astype(float)
    return np.stack([np.sum(chunk**power, 0) for power in range(3)])
