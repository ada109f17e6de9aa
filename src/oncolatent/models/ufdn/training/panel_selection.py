"""Selection of the classifier's genes, and their statistics in each group of training samples."""

from functools import reduce

import numpy as np

from oncolatent.data.chunks import iter_row_slices
from oncolatent.data.units import from_log2
from oncolatent.models.training.quantized_matrix import TrainingMatrix
from oncolatent.models.ufdn.classification.config import EnsembleConfig
from oncolatent.models.ufdn.classification.group_profiles import GroupProfiles
from oncolatent.models.ufdn.classification.panel import GenePanel
from oncolatent.models.ufdn.classification.range_check import GroupLimits, RangeCheck
from oncolatent.models.ufdn.classification.row_statistics import compute_row_quantiles

_UNLIMITED_ALLOWANCE = 1e6


def select_panel(
    values: TrainingMatrix, group_indices: np.ndarray, is_informative: np.ndarray, config: EnsembleConfig
) -> GenePanel:
    """Choose the genes from preprocessed `values`. `is_informative` marks the groups that markers must separate."""
    level_chunks = (
        (rows, np.log2(np.exp2(values[rows]) + (config.pseudocount - 1))) for rows in iter_row_slices(*values.shape)
    )
    means, variances = reduce(np.add, (_sum_moments(levels, group_indices, rows) for rows, levels in level_chunks))
    variances = np.maximum(variances - np.square(means), 0)
    between_variance, within_variance = means[is_informative].var(0), variances[is_informative].mean(0)
    scores = between_variance / (within_variance + config.selection_variance_floor)
    markers = np.sort(np.argsort(-scores, kind="stable")[: config.marker_gene_count])

    # Well-expressed genes are measured on every platform, and survive the filters of published tables.
    mean_levels = means[is_informative].mean(0)
    expressed = np.flatnonzero(mean_levels >= np.median(mean_levels))
    stable_count = min(config.stable_gene_count, max(len(expressed) // 2, 1))
    stable = expressed[np.argsort((between_variance + within_variance)[expressed], kind="stable")[:stable_count]]
    stable_levels = np.log2(np.maximum(np.exp2(mean_levels[stable]) - config.pseudocount, 1))
    return GenePanel(markers, stable, stable_levels)


def scale_markers(values: TrainingMatrix, sample_indices: np.ndarray, panel: GenePanel) -> np.ndarray:
    """Return the linear values of the markers in some samples, scaled as at inference."""
    chunks = (values[sample_indices[rows]] for rows in iter_row_slices(len(sample_indices), values.shape[1]))
    scaled_chunks = [panel.scale(from_log2(chunk.take(panel.gene_indices, axis=1)))[0] for chunk in chunks]
    return np.nan_to_num(np.concatenate(scaled_chunks), copy=False)


def compute_group_profiles(
    levels: np.ndarray, group_indices: np.ndarray, group_keys: np.ndarray, config: EnsembleConfig
) -> GroupProfiles:
    """Summarize `levels` (samples × markers). A group's key is twice its cohort's index, plus 1 for normals."""
    means, mean_squares = _sum_moments(levels, group_indices, slice(None))
    counts = np.bincount(group_indices)[:, None]
    sums_of_squares = np.maximum(mean_squares - np.square(means), 0) * counts
    pooled_variance = sums_of_squares.sum(0) / max(len(levels) - len(counts), 1) + 1e-4
    prior_count = config.prior_sample_count
    variances = (sums_of_squares + prior_count * pooled_variance) / (counts - 1 + prior_count)
    # A new sample also differs from the group's mean by the error of that mean.
    sds = np.sqrt(variances * (1 + 1 / counts)).astype(np.float32)
    return GroupProfiles(means, sds, group_keys // 2, group_keys % 2, counts[:, 0])


def fit_group_limits(
    levels: np.ndarray, group_indices: np.ndarray, folds: np.ndarray, group_keys: np.ndarray, config: EnsembleConfig
) -> GroupLimits:
    """Return each group's upper limits, and the allowance that its held-out samples need. Fold -1 is always kept."""

    def compute_limits(rows: np.ndarray) -> tuple[GroupProfiles, GroupLimits]:
        profiles = compute_group_profiles(levels[rows], group_indices[rows], group_keys, config)
        # Tumors activate some genes only occasionally, which a maximum describes and a standard deviation does not.
        maximums = [levels[rows & (group_indices == group)].max(0) for group in range(len(group_keys))]
        excursions = np.maximum(maximums - profiles.means, config.upper_sd_count * profiles.sds)
        # A small cohort has not shown all such genes, but the other cohorts show which they are.
        tumor_groups = profiles.group_indices[:, 0]
        shared_excursions = np.quantile(excursions[tumor_groups], config.shared_excursion_quantile, axis=0)
        excursions[tumor_groups] = np.maximum(excursions[tumor_groups], shared_excursions)
        return profiles, GroupLimits(profiles.means + excursions, allowances=np.zeros(len(group_keys)))

    scores = np.full(len(levels), np.nan)
    for fold in np.unique(folds[folds >= 0]):
        rows = folds == fold
        range_check = RangeCheck(*compute_limits(~rows), config)
        noise_sds, no_hosts = np.full(rows.sum(), config.min_platform_noise), np.zeros(levels.shape[1])
        scores[rows] = range_check.compute_misfit(levels[rows], noise_sds, group_indices[rows], no_hosts).penalties
    group_scores = np.where(group_indices == np.arange(len(group_keys))[:, None], scores, np.nan)
    # A group that is too small to hold samples out has no known range, so nothing contradicts it.
    allowances = np.nan_to_num(compute_row_quantiles(group_scores, config.allowance_quantile), nan=_UNLIMITED_ALLOWANCE)
    _, limits = compute_limits(np.ones(len(levels), dtype=bool))
    return GroupLimits(limits.upper_levels, np.maximum(allowances, config.misfit_allowance))


def _sum_moments(levels: np.ndarray, group_indices: np.ndarray, rows: slice) -> np.ndarray:
    """Return the contribution of `levels`, which are the samples `rows`, to each group's mean and mean square."""
    counts = np.bincount(group_indices)[:, None]
    weights = ((group_indices[rows] == np.arange(len(counts))[:, None]) / counts).astype(np.float32)
    return np.stack([weights @ levels, weights @ np.square(levels)])
