"""Selecting the genes of a VAE, and the library size that its cells are normalized to."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import special

from oncolatent.data.chunks import get_dense_rows, iter_chunks
from oncolatent.data.genes.matching import GeneIndex
from oncolatent.data.matrix_checks import get_measured_gene_mask
from oncolatent.data.normalization import LibrarySizeNormalizer
from oncolatent.data.units import Units
from oncolatent.errors import InputError, format_names
from oncolatent.models.preprocessing.preprocessed_chunks import Chunks
from oncolatent.models.training.dataset import check_gene_count, sort_genes_by_name
from oncolatent.models.vae.config import VaeConfig

_EPSILON = 1e-9


def select_genes(
    data: AnnData, units: Units, config: VaeConfig, batch_indices: np.ndarray, gene_list: Sequence[str] | None
) -> tuple[np.ndarray, np.ndarray, LibrarySizeNormalizer]:
    """Return the columns of `data` that the model reads, a mask of those that it is trained on, and its normalizer.

    The library size is computed on the model's genes only, so that the other genes of a file have no effect. In a
    small selection, an active gene program would look like a larger library, so highly expressed genes are read too.
    """
    candidates = sort_genes_by_name(data, np.flatnonzero(get_measured_gene_mask(data)))
    normalizer = _fit_normalizer(data, units, candidates, config)

    def iter_normalized_chunks() -> Chunks:
        for rows, chunk in iter_chunks(data, candidates):
            is_missing = np.isnan(chunk)
            values = normalizer.normalize(units.to_linear(np.nan_to_num(chunk, copy=False)), data.obs_names[rows])
            if is_missing.any():
                # Left as zeros, missing values would make their genes the most variable.
                chunk_means = values.sum(0) / np.maximum((~is_missing).sum(0), 1)
                np.copyto(values, chunk_means, where=is_missing, casting="same_kind")
            yield rows, values

    mean, variance = _compute_moments(iter_normalized_chunks(), batch_indices, len(candidates))
    is_varying = variance > _EPSILON
    # `selected` and `inputs` are indices into `candidates`.
    if gene_list is not None:
        selected = _find_listed_genes(data.var.iloc[candidates], gene_list)
    else:
        ranking = np.argsort(-_score_genes(mean, variance, iter_normalized_chunks, config), kind="stable")
        # Constant copy number bins are kept, because the ploidy is estimated from all bins.
        eligible = ranking if config.is_copy_number else ranking[is_varying[ranking]]
        selected = eligible[: config.gene_count]
    check_gene_count(int(is_varying[selected].sum()))

    is_normalized = normalizer.method != "none"
    needs_normalization_genes = (
        gene_list is not None or config.gene_count < config.normalization_gene_count or config.gene_selection == "cv"
    )
    inputs = selected
    if is_normalized and needs_normalization_genes:
        inputs = np.union1d(selected, np.argsort(-mean, kind="stable")[: config.normalization_gene_count])
    columns = sort_genes_by_name(data, candidates[inputs])
    if is_normalized:
        # The target shrinks to the model's fraction of the library, which keeps the scale of the normalized values.
        linear = units.to_linear(_subsample_dense_rows(data, config))
        fractions = linear[:, columns].sum(1) / linear[:, candidates].sum(1)
        normalizer = LibrarySizeNormalizer("total", normalizer.target * float(np.median(fractions)))
    return columns, np.isin(columns, candidates[selected]), normalizer


def _fit_normalizer(data: AnnData, units: Units, gene_indices: np.ndarray, config: VaeConfig) -> LibrarySizeNormalizer:
    """Normalize by totals, because most of a cell's values are zero and its upper quartile is uninformative."""
    if units.name == "relative" or (config.is_paper and not units.is_abundance):
        return LibrarySizeNormalizer("none")
    linear = units.to_linear(_subsample_dense_rows(data, config)[:, gene_indices])
    totals = linear.sum(1, dtype=float)
    if units.is_abundance and not config.is_paper:
        # Fixing the median detected value gives a dropout the same weight in TPM, TPM/10 and CPM.
        totals /= [np.median(cell[cell > 0]) / config.median_detected_value if cell.any() else 1 for cell in linear]
    return LibrarySizeNormalizer("total", float(np.median(totals)))


def _subsample_dense_rows(data: AnnData, config: VaeConfig) -> np.ndarray:
    """Return evenly spaced rows of `data`, with missing values set to zero."""
    stride = data.n_obs // config.normalization_cell_count + 1
    return np.nan_to_num(get_dense_rows(data, slice(None, None, stride)), copy=False)


def _compute_moments(chunks: Chunks, batch_indices: np.ndarray, gene_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each gene's mean, and its pooled variance within batches."""
    cell_counts = np.bincount(batch_indices)
    batch_sums = np.zeros((len(cell_counts), gene_count))
    square_sums = np.zeros(gene_count)
    for rows, chunk in chunks:
        values = chunk.astype(float)
        batch_sums += (batch_indices[rows] == np.arange(len(cell_counts))[:, None]) @ values
        square_sums += np.einsum("ij,ij->j", values, values)
    within_batch_squares = square_sums - (batch_sums**2 / cell_counts[:, None]).sum(0)
    return batch_sums.sum(0) / len(batch_indices), within_batch_squares / len(batch_indices)


def _score_genes(
    mean: np.ndarray, variance: np.ndarray, iter_normalized_chunks: Callable[[], Chunks], config: VaeConfig
) -> np.ndarray:
    """Return the statistic `config.gene_selection` of each gene."""
    if config.gene_selection == "entropy":
        return _compute_entropies(iter_normalized_chunks, len(mean), config.entropy_bin_count)
    coefficient_of_variation = np.sqrt(np.maximum(variance, 0)) / np.maximum(np.abs(mean), _EPSILON)
    return {"mean": mean, "variance": variance, "cv": coefficient_of_variation}[config.gene_selection]


def _compute_entropies(iter_normalized_chunks: Callable[[], Chunks], gene_count: int, bin_count: int) -> np.ndarray:
    """Return the entropy of each gene's histogram, with `bin_count` bins over the gene's range."""
    minimum, maximum = np.full(gene_count, np.inf), np.full(gene_count, -np.inf)
    for _, values in iter_normalized_chunks():
        minimum, maximum = np.minimum(minimum, values.min(0)), np.maximum(maximum, values.max(0))
    bins_per_unit = bin_count / np.maximum(maximum - minimum, _EPSILON)
    gene_offsets = bin_count * np.arange(gene_count)
    counts = np.zeros(gene_count * bin_count)
    for _, values in iter_normalized_chunks():
        bin_indices = np.minimum((values - minimum) * bins_per_unit, bin_count - 1).astype(int)
        counts += np.bincount((bin_indices + gene_offsets).ravel(), minlength=len(counts))
    probabilities = counts.reshape(gene_count, bin_count) * (gene_count / counts.sum())
    entropies: np.ndarray = special.entr(probabilities).sum(1)
    return entropies


def _find_listed_genes(var: pd.DataFrame, gene_list: Sequence[str]) -> np.ndarray:
    """Return the rows of `var` that match a gene of `gene_list`."""
    indices = GeneIndex(list(dict.fromkeys(gene_list)), {}).match(var).column_indices
    matched_indices: np.ndarray = indices[indices >= 0]
    if len(matched_indices) < 2:
        raise InputError(
            f"Fewer than two of the listed genes ({format_names(gene_list, 3)}) are among the data's genes "
            f"({format_names(var.index, 3)}). List them by the identifiers that the data uses."
        )
    return matched_indices
