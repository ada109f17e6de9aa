"""Validating an input matrix and reading it in chunks, with its columns in the order of a model's genes."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from anndata import AnnData

from oncolatent.data.chunks import is_sparse, iter_chunks, iter_row_slices
from oncolatent.data.genes.duplicates import drop_exact_copies, merge_duplicate_columns
from oncolatent.data.genes.lengths import parse_lengths
from oncolatent.data.genes.matching import GeneIndex, GeneMatch
from oncolatent.data.matrix_checks import can_have_missing_values, validate_samples
from oncolatent.data.units import Units
from oncolatent.models.preprocessing.array_input import ArrayInput, ModelInput

type LazyChunk = tuple[slice, Callable[[], np.ndarray]]
"""Consecutive rows, and a function that returns a copy of their values, with NaN for the genes that the input lacks."""


@dataclass(frozen=True)
class AlignedInput:
    """A validated input of either type, so that the preprocessor need not distinguish them."""

    units: Units
    match: GeneMatch
    sample_names: np.ndarray
    first_gene_names: tuple[str, ...]
    """The input's first three genes, for error messages."""
    can_have_missing_values: bool
    """Whether the input's own columns may contain NaN."""
    iter_chunks: Callable[[], Iterator[LazyChunk]]
    invalid_reasons: dict[int, str]
    """The reason for each sample with invalid values, by row index. In the chunks, all its values are NaN."""
    gene_lengths: np.ndarray | None = None
    """The input's `var["length"]` for each model gene, or NaN."""


class _ColumnSelection:
    """Turns the first input column of each model gene into that gene's values."""

    def __init__(self, matrix: np.ndarray, match: GeneMatch, units: Units, invalid_rows: list[int]) -> None:
        self._is_invalid = np.zeros(matrix.shape[0], dtype=bool)
        self._is_invalid[invalid_rows] = True
        self.columns = None if match.is_identity else np.maximum(match.column_indices, 0)
        self._absent_genes = np.flatnonzero(match.column_indices < 0)
        columns_by_gene = defaultdict(list)
        for gene_index, column in match.duplicate_columns:
            columns_by_gene[gene_index].append(column)
        self._repeated_genes = list(columns_by_gene)
        # Whether a column is an exact copy depends on all samples, so repeated genes are merged before chunking.
        self._merged_values = np.empty((matrix.shape[0], len(columns_by_gene)), dtype=np.float32)
        if columns_by_gene and is_sparse(matrix):
            matrix = matrix.tocsc()  # type: ignore[attr-defined]
        for index, (gene_index, columns) in enumerate(columns_by_gene.items()):
            repeats = matrix[:, [match.column_indices[gene_index], *columns]]
            repeats = repeats.toarray() if is_sparse(repeats) else np.asarray(repeats)  # type: ignore[attr-defined]
            repeats[self._is_invalid] = 0
            self._merged_values[:, index] = merge_duplicate_columns(drop_exact_copies(repeats), units)

    def complete_chunk(self, rows: slice, values: np.ndarray) -> np.ndarray:
        """In `values` (`rows` × `columns`), merge repeated genes, and set absent genes and invalid samples to NaN."""
        values[:, self._repeated_genes] = self._merged_values[rows]
        values[:, self._absent_genes] = np.nan
        values[self._is_invalid[rows]] = np.nan
        return values


def align_genes(data: ModelInput, genes: GeneIndex) -> AlignedInput:
    """Validate `data` and match its columns to `genes`."""
    return _align_array(data, genes) if isinstance(data, ArrayInput) else _align_anndata(data, genes)


def _align_anndata(data: AnnData, genes: GeneIndex) -> AlignedInput:
    units, invalid_reasons = validate_samples(data)
    match = genes.match(data.var)
    selection = _ColumnSelection(data.X, match, units, list(invalid_reasons))

    def iter_lazy_chunks() -> Iterator[LazyChunk]:
        for rows, values in iter_chunks(data, selection.columns):
            yield rows, partial(selection.complete_chunk, rows, values)

    gene_lengths = None
    if "length" in data.var:
        gene_lengths = parse_lengths(data.var["length"])[match.column_indices]
        gene_lengths[match.column_indices < 0] = np.nan
    sample_names = data.obs_names.to_numpy(dtype=object)
    first_gene_names = tuple(data.var_names[:3])
    can_have_nan = can_have_missing_values(data) or bool(invalid_reasons)
    return AlignedInput(
        units, match, sample_names, first_gene_names, can_have_nan, iter_lazy_chunks, invalid_reasons, gene_lengths
    )


def _align_array(data: ArrayInput, genes: GeneIndex) -> AlignedInput:
    units, invalid_reasons = data.validate()
    match = genes.match_names(data.gene_names)
    selection = _ColumnSelection(data.values, match, units, list(invalid_reasons))

    def load_chunk(rows: slice) -> np.ndarray:
        values, columns = data.values[rows], selection.columns
        return selection.complete_chunk(rows, values.copy() if columns is None else values.take(columns, axis=1))

    def iter_lazy_chunks() -> Iterator[LazyChunk]:
        # Chunks have a quarter of the usual size, because the service processes several concurrently.
        for rows in iter_row_slices(len(data), 4 * len(genes)):
            yield rows, partial(load_chunk, rows)

    sample_names = np.array(data.sample_names, dtype=object)
    return AlignedInput(
        units, match, sample_names, data.gene_names[:3], bool(invalid_reasons), iter_lazy_chunks, invalid_reasons
    )
