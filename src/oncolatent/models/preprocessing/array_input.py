"""A lightweight input matrix for the service. Constructing an AnnData takes as long as embedding a sample."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from anndata import AnnData

from oncolatent.data.matrix_checks import validate_samples
from oncolatent.data.units import MAX_ABSOLUTE_VALUE, MAX_LOG2_VALUE, Units


@dataclass(frozen=True)
class ArrayInput:
    """A dense matrix without labels. `len`, row indexing, `copy` and `obs_names` work as they do on an AnnData."""

    values: np.ndarray
    """Samples × genes, as float32."""
    gene_names: tuple[str, ...]
    sample_names: list[str]
    units: str

    @classmethod
    def from_values(cls, values: np.ndarray, gene_names: tuple[str, ...], units: str) -> Self:
        """Convert `values` of any numeric type to float32, and name the samples by their row index."""
        if values.dtype != np.float32:
            # A value that overflows float32 becomes infinite, and validation then reports its sample and gene.
            with np.errstate(over="ignore"):
                values = values.astype(np.float32)
        return cls(values, gene_names, list(map(str, range(len(values)))), units)

    def __len__(self) -> int:
        return len(self.sample_names)

    def __getitem__(self, rows: np.ndarray) -> Self:
        return replace(self, values=self.values[rows], sample_names=[self.sample_names[row] for row in rows])

    @property
    def obs_names(self) -> pd.Index:
        return pd.Index(self.sample_names, dtype=object)

    def copy(self) -> Self:
        return replace(self, values=self.values.copy())

    def validate(self) -> tuple[Units, dict[int, str]]:
        """Return or raise what `validate_samples` does for the equivalent AnnData."""
        units = Units(self.units)
        if units.family == "counts" and self._has_valid_counts(units):
            return units, {}
        data = AnnData(self.values, uns={"units": self.units})
        data.obs_names = self.obs_names
        data.var_names = pd.Index(self.gene_names, dtype=object)
        return validate_samples(data)

    def _has_valid_counts(self, units: Units) -> bool:
        """Check the common case in one pass, without constructing an AnnData."""
        unique_names = set(self.sample_names)
        if not self.values.size or len(unique_names) != len(self) or "" in unique_names:
            return False
        # Viewed as unsigned integers, negative values and NaN exceed all other values, so the maximum finds them too.
        maximum = self.values.view(np.uint32).max().view(np.float32)
        return bool(0 < maximum <= MAX_ABSOLUTE_VALUE and units.is_log == (maximum <= MAX_LOG2_VALUE))


type ModelInput = AnnData | ArrayInput
