"""Normalized expression of all genes, for marker tests and signature scores. Sparse input stays sparse."""

from collections.abc import Iterator

import numpy as np
from anndata import AnnData
from scipy import sparse

from oncolatent.data.chunks import iter_row_slices
from oncolatent.data.matrix_checks import validate_matrix
from oncolatent.data.units import to_log2


class NormalizedExpression:
    """Chunks of log2(1 + value), scaled to the median library size. Centered logs and copy numbers are unchanged."""

    def __init__(self, data: AnnData) -> None:
        self.data = data
        self.units = validate_matrix(data)
        self._matrix = data.X.tocsr() if sparse.issparse(data.X) else data.X
        self._scale_factors = np.ones(data.n_obs, dtype=np.float32)
        if self.units.is_abundance:
            library_sizes = np.concatenate(
                [np.asarray(self._get_linear_rows(rows).sum(1)).ravel() for rows in iter_row_slices(*data.shape)]
            )
            self._scale_factors = np.median(library_sizes) / np.maximum(library_sizes, 1e-12)

    def __iter__(self) -> Iterator[tuple[slice, np.ndarray | sparse.csr_array]]:
        return ((rows, self.get_rows(rows)) for rows in iter_row_slices(*self.data.shape))

    def get_rows(self, rows: slice | np.ndarray) -> np.ndarray | sparse.csr_array:
        chunk = self._get_linear_rows(rows)
        if not self.units.is_abundance:
            return chunk
        scale_factors = self._scale_factors[rows]
        if isinstance(chunk, np.ndarray):
            to_log2(np.multiply(chunk, scale_factors[:, None], out=chunk))
        else:
            to_log2(np.multiply(chunk.data, np.repeat(scale_factors, np.diff(chunk.indptr)), out=chunk.data))
        return chunk

    def get_dense_rows(self, rows: np.ndarray) -> np.ndarray:
        chunk = self.get_rows(rows)
        return chunk if isinstance(chunk, np.ndarray) else chunk.toarray()

    def _get_linear_rows(self, rows: slice | np.ndarray) -> np.ndarray | sparse.csr_array:
        """Return a float32 copy of `rows` on the linear scale."""
        chunk = self._matrix[rows]
        if sparse.issparse(chunk):
            sparse_values = sparse.csr_array(chunk, dtype=np.float32, copy=True)
            self.units.to_linear(sparse_values.data)
            return sparse_values
        values = np.array(chunk, dtype=np.float32)
        # A missing value is replaced by its gene's mean in the chunk, so that it creates no marker.
        if (is_missing := np.isnan(values)).any():
            gene_means = np.nansum(values, axis=0) / np.maximum((~is_missing).sum(0), 1)
            np.copyto(values, gene_means, where=is_missing, casting="same_kind")
        return self.units.to_linear(values)
