"""Statistics of rows in which NaN marks an unmeasured gene."""

import numpy as np


def compute_row_means(values: np.ndarray) -> np.ndarray:
    """Return the mean of each row without NaN, or 0 if there is no other value."""
    is_measured = values == values
    means: np.ndarray = np.where(is_measured, values, 0).sum(1) / np.maximum(is_measured.sum(1, dtype=np.float32), 1)
    return means


def compute_row_quantiles(values: np.ndarray, quantile: float) -> np.ndarray:
    """Return the nearest-rank quantile along the last axis without NaN, or NaN if there is no other value."""
    # `np.nanquantile` loops over the rows in Python, and warns about rows of NaN.
    ordered = np.sort(values, axis=-1)
    counts = np.count_nonzero(ordered == ordered, axis=-1, keepdims=True)
    return np.take_along_axis(ordered, (quantile * counts).astype(np.intp), axis=-1)[..., 0]
