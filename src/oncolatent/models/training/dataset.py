"""Preprocessing a training matrix, and fitting the arrays with which a model preprocesses other data."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from anndata import AnnData

from oncolatent.data.chunks import iter_chunks, iter_row_slices
from oncolatent.data.genes.lengths import describe_invalid_lengths, parse_lengths
from oncolatent.data.genes.matching import GeneIndex
from oncolatent.data.normalization import LibrarySizeNormalizer
from oncolatent.data.units import Units
from oncolatent.errors import InputError, format_names
from oncolatent.models.dense import Arrays
from oncolatent.models.preprocessing.imputer import IMPUTER_SCHEMA, Imputer, fill_with_means
from oncolatent.models.preprocessing.unit_conversion import BASES_PER_KILOBASE, GENE_LENGTHS_KEY
from oncolatent.models.training.config import TrainingConfig
from oncolatent.models.training.layer_fusion import to_numpy
from oncolatent.models.training.pca import PcaProjection, fit_pca
from oncolatent.models.training.quantized_matrix import QuantizedMatrix, TrainingMatrix

_MAX_MISSING_FRACTION = 0.2

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingDataset[Values: (np.ndarray, QuantizedMatrix)]:
    values: Values
    """Samples × genes, normalized and without missing values."""
    genes: GeneIndex
    normalizer: LibrarySizeNormalizer
    pca: PcaProjection
    preprocessor_arrays: Arrays
    """The arrays that `Preprocessor` needs to preprocess other data in the same way."""


def check_gene_count(gene_count: int) -> None:
    """Raise InputError if fewer than two genes are usable for training."""
    if gene_count < 2:
        raise InputError(
            f"The number of genes that are expressed and vary is {gene_count} (minimum 2), so there is nothing to "
            "learn. Check the matrix."
        )


def sort_genes_by_name(data: AnnData, gene_indices: np.ndarray) -> np.ndarray:
    """Sort `gene_indices` by gene name, so that the gene order of a file does not affect the model."""
    check_gene_count(len(gene_indices))
    names = data.var_names[gene_indices].str.upper().to_numpy(str)
    sorted_indices: np.ndarray = gene_indices[np.argsort(names, kind="stable")]
    return sorted_indices


def build_training_dataset[Values: (np.ndarray, QuantizedMatrix)](
    data: AnnData,
    units: Units,
    gene_indices: np.ndarray,
    normalizer: LibrarySizeNormalizer,
    device: torch.device,
    values: Values,
    config: TrainingConfig,
    component_count: int | None = None,
) -> TrainingDataset[Values]:
    """Preprocess the columns `gene_indices` of `data` into the buffer `values` (samples × genes), and fit their PCA.

    `component_count` defaults to the number of components that the imputer needs.
    """
    sample_names = data.obs_names

    def iter_linear_chunks() -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        for rows, chunk in iter_chunks(data, gene_indices):
            yield rows, units.to_linear(chunk), np.isnan(chunk)

    # The first pass sets missing values to zero, which serves only to compute each gene's mean over its measured ones.
    measured_counts = np.full(len(gene_indices), data.n_obs)
    for rows, linear, is_missing in iter_linear_chunks():
        if is_missing.any():
            _check_missing_fractions(is_missing, sample_names[rows])
            linear[is_missing] = 0
            measured_counts -= is_missing.sum(0)
        values[rows] = normalizer.normalize(linear, sample_names[rows])

    if measured_counts.min() < data.n_obs:
        # The second pass fills in the means, and the third refines them with an imputer that is fitted to the second.
        totals = sum(values[rows].sum(0, dtype=float) for rows in iter_row_slices(*values.shape))
        means = (totals / measured_counts).astype(np.float32)
        for rows, linear, is_missing in iter_linear_chunks():
            filled = fill_with_means(linear, is_missing, means, normalizer)
            values[rows] = normalizer.normalize(filled, sample_names[rows])
        initial_imputer = _fit_imputer(values, fit_pca(values, config.imputer_max_factors, device), config)
        for rows, linear, is_missing in iter_linear_chunks():
            if is_missing.any():
                values[rows] = initial_imputer.impute_and_normalize(
                    linear, is_missing, normalizer, sample_names[rows], config.imputer_iterations
                )

    var = data.var.iloc[gene_indices]
    pca = fit_pca(values, component_count or config.imputer_max_factors, device)
    arrays = IMPUTER_SCHEMA.pack(_fit_imputer(values, pca, config)) | _pack_gene_lengths(var, units)
    return TrainingDataset(values, GeneIndex.from_table(var), normalizer, pca, arrays)


def _check_missing_fractions(is_missing: np.ndarray, sample_names: pd.Index) -> None:
    if (exceeds_limit := is_missing.mean(1) > _MAX_MISSING_FRACTION).any():
        raise InputError(
            f"More than {_MAX_MISSING_FRACTION:.0%} of the values are missing in samples "
            f"{format_names(sample_names[exceeds_limit])}. Remove them."
        )


def _fit_imputer(values: TrainingMatrix, pca: PcaProjection, config: TrainingConfig) -> Imputer:
    """Use the leading components of `pca` as factors, and each gene's remaining variance as its noise."""
    max_factor_count = max(min(values.shape) // config.imputer_min_rank_per_factor, 1)
    pca = pca.truncate(min(config.imputer_max_factors, max_factor_count))
    mean = pca.inverse_transform.bias
    loadings = pca.inverse_transform.weight.T * to_numpy(pca.scores.square().mean(0).sqrt())
    variance = np.zeros_like(mean)
    minimum, maximum = np.full_like(mean, np.inf), np.full_like(mean, -np.inf)
    for rows in iter_row_slices(*values.shape):
        chunk = values[rows]
        minimum, maximum = np.minimum(minimum, chunk.min(0)), np.maximum(maximum, chunk.max(0))
        chunk = chunk - mean
        variance += np.einsum("ij,ij->j", chunk, chunk) / len(values)
    min_noise_variance = config.imputer_min_noise_fraction * np.mean(variance)
    noise_variance = np.maximum(variance - np.square(loadings).sum(1), min_noise_variance)
    return Imputer(mean, loadings, noise_variance, minimum, maximum)


def _pack_gene_lengths(var: pd.DataFrame, units: Units) -> Arrays:
    """Return the gene lengths in kilobases, if `var` has enough of them to convert between counts and TPM."""
    if "length" not in var or not units.is_abundance:
        return {}
    lengths = parse_lengths(var["length"])
    if reason := describe_invalid_lengths(lengths):
        logger.warning("The model does not store the gene lengths, because %s.", reason)
        return {}
    return {GENE_LENGTHS_KEY: lengths / BASES_PER_KILOBASE}
