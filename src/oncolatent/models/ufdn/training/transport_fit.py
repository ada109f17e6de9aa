"""Estimation of the residual transport's parameters. It imports no torch."""

from dataclasses import replace
from functools import reduce

import numpy as np

from oncolatent.data.chunks import iter_row_slices
from oncolatent.models.training.quantized_matrix import TrainingMatrix
from oncolatent.models.ufdn.config import UfdnConfig
from oncolatent.models.ufdn.inference_network import InferenceNetwork
from oncolatent.models.ufdn.residual_transport import ResidualTransport, TransportParameters


def fit_transport(
    values: TrainingMatrix,
    cohort_indices: np.ndarray,
    is_normal: np.ndarray,
    network: InferenceNetwork,
    config: UfdnConfig,
) -> TransportParameters:
    """Estimate each cohort's statistics, then calibrate the translation of every source to every target."""
    rng, cohort_count = np.random.default_rng(0), len(network.cohort_codes)
    cohort_rows = [np.flatnonzero(cohort_indices == index) for index in range(cohort_count)]
    # A cohort without tumors is represented by its normals.
    cohort_rows = [rng.permutation(rows if is_normal[rows].all() else rows[~is_normal[rows]]) for rows in cohort_rows]
    statistics = (_compute_cohort_statistics(values, rows, config) for rows in cohort_rows)
    means, sums_of_squares, components, component_variances = map(np.stack, zip(*statistics, strict=True))
    degrees_of_freedom = np.array([[len(rows) - 1] for rows in cohort_rows], dtype=np.float32)
    standard_deviations = np.sqrt(_shrink_variances(sums_of_squares, degrees_of_freedom, config))
    uncalibrated = TransportParameters(
        means, standard_deviations, components, component_variances, offsets=np.empty(0), gains=np.empty(0)
    )
    transport = ResidualTransport(uncalibrated, config)

    calibration_rows = [rows[: config.transport_calibration_samples] for rows in cohort_rows]
    source_indices = np.repeat(np.arange(cohort_count), [len(rows) for rows in calibration_rows])
    scores = transport.compute_uncalibrated_scores(values, np.concatenate(calibration_rows), source_indices, network)
    scores_by_source = [scores[:, source_indices == index] for index in range(cohort_count)]
    offsets = np.stack([source_scores.mean(1) for source_scores in scores_by_source])
    score_variances = _shrink_variances(
        np.stack([source_scores.var(1) * source_scores.shape[1] for source_scores in scores_by_source]),
        np.minimum(degrees_of_freedom, config.transport_calibration_samples - 1)[:, :, None],
        config,
    )
    gains = np.sqrt(component_variances / np.maximum(score_variances, 1e-9))
    constraint_gains = [[_estimate_constraint_gain(transport, index, rng, config)] for index in range(cohort_count)]
    gains *= np.array(constraint_gains, dtype=np.float32)
    return replace(uncalibrated, offsets=offsets, gains=np.minimum(gains, config.transport_max_gain))


def compute_component_weights(gram: np.ndarray, component_count: int) -> np.ndarray:
    """Return samples × components: the linear combinations of samples that are their unit principal components.

    `gram` is the samples' Gram matrix. Columns beyond its numerical rank are zero.
    """
    centered_gram = gram - gram.mean(0) - gram.mean(1)[:, None] + gram.mean()
    eigenvalues, eigenvectors = np.linalg.eigh(centered_gram)
    tolerance = 1e-5 * max(eigenvalues[-1], 1e-3)
    indices = [index for index in np.argsort(-eigenvalues)[:component_count] if eigenvalues[index] > tolerance]
    weights = np.zeros((len(gram), component_count))
    weights[:, : len(indices)] = eigenvectors[:, indices] / np.sqrt(eigenvalues[indices])
    return weights


def _compute_cohort_statistics(
    values: TrainingMatrix, sample_indices: np.ndarray, config: UfdnConfig
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return a cohort's gene means, sums of squares, principal components and held-out variances along them."""
    index_chunks = [sample_indices[rows] for rows in iter_row_slices(len(sample_indices), values.shape[1])]
    mean = reduce(np.add, (values[indices].sum(0) for indices in index_chunks)) / len(sample_indices)
    sums_of_squares = reduce(np.add, (np.square(values[indices] - mean).sum(0) for indices in index_chunks))
    centered = values[sample_indices[: config.transport_max_pca_samples]] - mean
    gram = (centered @ centered.T).astype(float)

    # The in-sample variance along fitted components is biased upward, severely in a small cohort: cross-validate it.
    component_count = config.transport_component_count
    squared_scores, folds = np.zeros(component_count), np.arange(len(centered)) % config.transport_fold_count
    for fold in np.unique(folds) if len(centered) > 2 else ():
        is_train, is_test = folds != fold, folds == fold
        train_gram, cross_gram = gram[np.ix_(is_train, is_train)], gram[np.ix_(is_test, is_train)]
        test_scores = (cross_gram - train_gram.mean(0)) @ compute_component_weights(train_gram, component_count)
        squared_scores += np.square(test_scores).sum(0)
    components = compute_component_weights(gram, component_count).T.astype(np.float32) @ centered
    return mean, sums_of_squares, components, (squared_scores / len(centered)).astype(np.float32)


def _shrink_variances(sums_of_squares: np.ndarray, degrees_of_freedom: np.ndarray, config: UfdnConfig) -> np.ndarray:
    """Return each cohort's variances, shrunk toward the variances pooled over all cohorts (axis 0)."""
    prior_count = config.transport_prior_sample_count
    pooled_variances = sums_of_squares.sum(0) / max(degrees_of_freedom.sum(), 1)
    variances: np.ndarray = (sums_of_squares + prior_count * pooled_variances) / (degrees_of_freedom + prior_count)
    return variances


def _estimate_constraint_gain(
    transport: ResidualTransport, target_index: int, rng: np.random.Generator, config: UfdnConfig
) -> float:
    """Return the gain that restores the variance along the target's components that the centroid constraint removes."""
    variances = transport.parameters.component_variances[target_index]
    scores = rng.normal(size=(config.transport_simulated_samples, len(variances))) * np.sqrt(variances)
    loadings = transport.components[target_index] @ transport.centered_centroids.T
    constrained_scores = scores - transport.compute_centroid_corrections(scores @ loadings, target_index) @ loadings.T
    return float(np.sqrt((scores.var(0).sum() + 1e-9) / (constrained_scores.var(0).sum() + 1e-9)))
