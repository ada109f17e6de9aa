"""Library size normalization, which makes raw counts, normalized counts and their logarithms equivalent inputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from oncolatent.data.chunks import iter_cache_sized_slices
from oncolatent.data.units import from_log2, to_log2
from oncolatent.errors import InputError, format_names

_MIN_LIBRARY_SIZE = 1e-12


@dataclass(frozen=True)
class LibrarySizeNormalizer:
    """Scales each sample so that its upper quartile or total equals `target`, then applies log2(1 + value).

    Centered log values and copy numbers have no library size; the method "none" leaves them unchanged.
    The field names are the keys of `depth` in model.json.
    """

    method: Literal["upper-quartile", "total", "none"]
    target: float = 0.0

    def normalize(self, linear: np.ndarray, sample_names: Sequence[str] | np.ndarray) -> np.ndarray:
        """Normalize `linear` (samples × genes) in place. `sample_names` is used in error messages."""
        if self.method == "none":
            return linear
        row_slices = list(iter_cache_sized_slices(*linear.shape))
        compute_sizes = partial(np.sum, axis=1) if self.method == "total" else _compute_upper_quartile
        library_sizes = np.concatenate([compute_sizes(linear[rows]) for rows in row_slices])
        if (empty_rows := np.flatnonzero(library_sizes < _MIN_LIBRARY_SIZE)).size:
            statistic, fraction = ("total", "none") if self.method == "total" else ("upper quartile", "under 25%")
            raise InputError(
                f"Cannot normalize {format_names(sample_names[row] for row in empty_rows.tolist())}: the {statistic} "
                f"is 0 ({fraction} of the model's {linear.shape[1]:,} genes are non-zero). Remove these samples."
            )
        for rows in row_slices:
            to_log2(np.multiply(linear[rows], self.target / library_sizes[rows, None], out=linear[rows]))
        return linear

    def find_empty_rows(self, linear: np.ndarray) -> np.ndarray:
        """Return a mask of the rows of `linear` that have no library size, ignoring missing values."""
        if self.method == "none":
            return np.zeros(len(linear), dtype=bool)
        if self.method == "total":
            return np.asarray(~(np.fmax.reduce(linear, axis=1) >= _MIN_LIBRARY_SIZE))
        return np.asarray(3 * (linear >= _MIN_LIBRARY_SIZE).sum(1) <= (linear < _MIN_LIBRARY_SIZE).sum(1))

    def to_linear(self, normalized: np.ndarray) -> np.ndarray:
        """Invert the logarithm in place, after clipping negative values to 0."""
        return normalized if self.method == "none" else from_log2(np.maximum(normalized, 0, out=normalized))


BULK_NORMALIZER = LibrarySizeNormalizer("upper-quartile", 1000.0)
"""Normalizes to the scale of TCGA's RSEM tables."""


def _compute_upper_quartile(linear: np.ndarray) -> np.ndarray:
    """Return the linearly interpolated 75th percentile of each row."""
    fractional_rank = 0.75 * (linear.shape[1] - 1)
    rank = int(fractional_rank)
    # np.percentile partitions at two ranks, which is several times slower than one partition and a minimum.
    partitioned = np.partition(linear, rank, axis=1)
    lower = partitioned[:, rank]
    upper = partitioned[:, rank + 1 :].min(1) if rank < fractional_rank else lower
    quartile: np.ndarray = lower + (upper - lower) * (fractional_rank - rank)
    return quartile
