"""Selection of the matrix to read among an AnnData's `X`, `raw` and layers."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from oncolatent.data.io.containers.stores import Node, is_array
from oncolatent.data.units import MAX_LOG2_VALUE, Units
from oncolatent.errors import InputError, format_names

MAIN_MATRIX, RAW_MATRIX = "X", "raw"

_INSPECTED_VALUE_COUNT = 2**17
# Other layers of integers, such as velocyto's `spliced`, hold only a part of the counts.
_COUNT_LAYER_PATTERN = re.compile(r"(raw|umi|rna|read)?[_. ]?(counts?|umis?)([_. ]?(raw|rna))?|raw", re.IGNORECASE)


@dataclass(frozen=True)
class StoredMatrix:
    """A dense or sparse matrix in a file or in memory, of which only the leading values are read."""

    node: Node

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(int, self.node.shape if is_array(self.node) else self.node.attrs["shape"]))

    @property
    def stored_values(self) -> Node | None:
        """The array of non-zero values, or None if the matrix is dense."""
        if sparse.issparse(self.node):
            return self.node.data
        return None if is_array(self.node) else self.node["data"]

    @cached_property
    def leading_values(self) -> np.ndarray:
        if (stored_values := self.stored_values) is None:
            values = self.node[: _INSPECTED_VALUE_COUNT // max(self.shape[-1], 1) + 1]
        else:
            values = stored_values[:_INSPECTED_VALUE_COUNT]
        numbers = np.asarray(values, float) if values.dtype.kind in "fiu" else np.empty(0)
        return numbers[np.isfinite(numbers)]

    @property
    def has_integers(self) -> bool:
        return bool((self.leading_values % 1 == 0).all())

    @property
    def has_negatives(self) -> bool:
        return bool((self.leading_values < 0).any())

    @property
    def is_linear(self) -> bool:
        """Whether the values can be abundances that have been neither log-transformed nor scaled."""
        return self.has_integers or (not self.has_negatives and self.leading_values.max() > MAX_LOG2_VALUE)


def select_matrix(matrices: Mapping[str, StoredMatrix], layer: str | None, units: Units | None) -> str:
    """Return the name of the matrix to read: `layer`, or else the one that has `units`, by default the counts."""
    available = format_names(matrices, 20)
    if not matrices:
        raise InputError("The matrix is empty: the file has no X, raw or layers.")
    if layer is not None:
        if layer not in matrices:
            raise InputError(f"The file has no layer {layer!r}. Set --layer (layer=) to one of {available}.")
        return layer

    main = matrices.get(MAIN_MATRIX)
    if units is None or units.name == "counts":
        if main and main.has_integers:
            return MAIN_MATRIX
        if count_layer := _find_counts(matrices):
            return count_layer
    elif named_layer := next((name for name in matrices if name.lower() == units.name), None):
        return named_layer
    if main is None:
        raise InputError(f"The file has no X. Set --layer (layer=) to one of {available}.")
    # scanpy's workflow stores the log values in `raw` before it scales X.
    is_scaled = main.has_negatives and not (units and units.allows_negatives)
    if is_scaled and RAW_MATRIX in matrices and not matrices[RAW_MATRIX].has_negatives:
        return RAW_MATRIX
    return MAIN_MATRIX


def _find_counts(matrices: Mapping[str, StoredMatrix]) -> str | None:
    """Return the matrix of counts that has the most genes, or None."""
    ranks = {
        name: (matrix.shape[-1], name == "counts", name == RAW_MATRIX)
        for name, matrix in matrices.items()
        # Quantifiers that distribute ambiguous reads give fractional counts.
        if _COUNT_LAYER_PATTERN.fullmatch(name) and (matrix.is_linear if name == "counts" else matrix.has_integers)
    }
    best_names = [name for name, rank in ranks.items() if rank == max(ranks.values())]
    if len(best_names) > 1:
        raise InputError(f"Several layers hold counts ({format_names(best_names)}). Choose one with --layer (layer=).")
    return next(iter(best_names), None)
