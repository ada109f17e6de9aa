"""Row-wise access to a samples × genes matrix, in chunks that bound the memory use.

The training loops import this module, so SciPy and anndata are imported only by the functions that need them.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from anndata import AnnData

# 32 MiB of float32: large enough for fast matrix products, and small enough to bound every temporary array.
VALUES_PER_CHUNK = 2**23
_CACHE_SIZED_SLICES_PER_CHUNK = 16


def iter_row_slices(row_count: int, column_count: int) -> Iterator[slice]:
    """Yield consecutive row slices of at most VALUES_PER_CHUNK values, or of one row if that is larger."""
    chunk_size = max(VALUES_PER_CHUNK // max(column_count, 1), 1)
    return (slice(start, min(start + chunk_size, row_count)) for start in range(0, row_count, chunk_size))


def iter_cache_sized_slices(row_count: int, column_count: int) -> Iterator[slice]:
    """Yield row slices that fit in the CPU cache, where chained element-wise operations run three times as fast."""
    return iter_row_slices(row_count, _CACHE_SIZED_SLICES_PER_CHUNK * column_count)


def is_sparse(matrix: object) -> bool:
    """Return whether `matrix` is a SciPy sparse matrix or array."""
    from scipy import sparse

    return bool(sparse.issparse(matrix))


def iter_chunks(data: "AnnData", gene_indices: np.ndarray | None = None) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield each row slice with a dense float32 copy of its values, restricted to `gene_indices` if given."""
    matrix = data.X.tocsr() if is_sparse(data.X) else data.X
    for rows in iter_row_slices(*data.shape):
        chunk = matrix[rows]
        if is_sparse(chunk):
            chunk = (chunk if gene_indices is None else chunk[:, gene_indices]).toarray()
        elif gene_indices is None:
            chunk = np.array(chunk, order="C")
        else:
            chunk = np.asarray(chunk).take(gene_indices, axis=1)
        yield rows, np.ascontiguousarray(chunk, dtype=np.float32)


def get_dense_rows(data: "AnnData", rows: slice | np.ndarray) -> np.ndarray:
    """Return a dense float32 copy of `data.X[rows]`."""
    values = data.X[rows]
    return np.array(values.toarray() if is_sparse(values) else values, dtype=np.float32)


def select_samples(data: "AnnData", rows: np.ndarray) -> "AnnData":
    """Copy the samples that the mask or indices `rows` select."""
    from anndata import AnnData

    # `data[rows].copy()` would temporarily hold the selected values twice.
    return AnnData(data.X[rows], data.obs.iloc[rows].copy(), data.var.copy(), dict(data.uns))


def compute_value_range(data: "AnnData", skip_nan: bool = True) -> tuple[float, float]:
    """Return the minimum and maximum of the values and 0. Unless `skip_nan`, any NaN value makes both NaN."""
    values = np.asarray(data.X.data[:, None] if is_sparse(data.X) else data.X)
    if values.flags.f_contiguous and values.shape[1] > 1:
        values = values.T
    minimum, maximum = (np.fmin, np.fmax) if skip_nan else (np.minimum, np.maximum)
    min_value = max_value = 0.0
    for rows in iter_cache_sized_slices(*values.shape):
        min_value = minimum(min_value, minimum.reduce(values[rows], None))
        max_value = maximum(max_value, maximum.reduce(values[rows], None))
    return float(min_value), float(max_value)
