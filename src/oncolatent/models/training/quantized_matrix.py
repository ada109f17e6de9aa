"""A training matrix in half the memory of float32."""

import numpy as np

_RESOLUTION = np.float32(2**-10)


class QuantizedMatrix:
    """Log2 values from 0 to 64, stored in 16 bits at a resolution of 2**-10. Rows are written and read as float32."""

    def __init__(self, sample_count: int, gene_count: int) -> None:
        self._levels = np.empty((sample_count, gene_count), dtype=np.uint16)
        self.shape = (sample_count, gene_count)
        # The underlying buffer, as `np.ndarray.data` is, so that either type of matrix can be hashed.
        self.data = self._levels.data

    def __len__(self) -> int:
        return len(self._levels)

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        values: np.ndarray = self._levels[rows] * _RESOLUTION
        return values

    def __setitem__(self, rows: slice, values: np.ndarray) -> None:
        levels = values / _RESOLUTION
        # The cast to uint16 truncates, so adding 0.5 rounds to the nearest level.
        levels += 0.5
        self._levels[rows] = levels.clip(0, np.iinfo(np.uint16).max, out=levels)


type TrainingMatrix = np.ndarray | QuantizedMatrix
"""Samples × genes, to be read in chunks of rows."""
