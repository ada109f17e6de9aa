"""The negative binomial likelihood-ratio test of two groups, vectorized over genes."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.ndimage import uniform_filter1d
from scipy.special import chdtrc, gammaln, xlogy

# edgeR's defaults: the weight of the dispersion trend, and the pseudocount that keeps fold changes from zero finite.
_PRIOR_DEGREES_OF_FREEDOM = 10
_FOLD_CHANGE_PSEUDOCOUNT = 0.125
# The log2 dispersions at which likelihoods are computed: absolute for the trend, relative to the trend for each gene.
_TREND_GRID = np.linspace(-14, 6, 11)
_GENE_GRID = np.linspace(-6, 6, 11)
_MAX_TREND_GENES = 5_000
_GENES_PER_TREND_BIN = 100
_MAX_TREND_COEFFICIENTS = 5
_ABUNDANCE_PSEUDOCOUNT = 2
# A chunk of this size and its temporaries fit in the CPU cache.
_VALUES_PER_CHUNK = 2**15


class CountGroup(NamedTuple):
    counts: np.ndarray
    """Genes × samples."""
    library_sizes: np.ndarray
    """The effective library size of each sample."""


def compare_groups(reference: CountGroup, other: CountGroup) -> tuple[np.ndarray, np.ndarray]:
    """Return each gene's log2 fold change and the p-value of its likelihood-ratio test."""
    all_dispersions = _estimate_dispersions((reference, other))
    library_sizes = np.concatenate([reference.library_sizes, other.library_sizes])
    pseudocount_rate = _FOLD_CHANGE_PSEUDOCOUNT / library_sizes.mean()
    log2_fold_changes, deviances = np.zeros((2, len(all_dispersions)))
    for genes in _iter_gene_slices(len(all_dispersions), len(library_sizes)):
        dispersions = all_dispersions[genes, None]
        groups = [CountGroup(group.counts[genes].astype(float), group.library_sizes) for group in (reference, other)]
        pooled_group = CountGroup(np.hstack([group.counts for group in groups]), library_sizes)
        alternative_likelihoods = sum(_maximize_log_likelihood(group, dispersions) for group in groups)
        null_likelihoods = _maximize_log_likelihood(pooled_group, dispersions)
        deviances[genes] = 2 * (alternative_likelihoods - null_likelihoods)
        reference_rates, other_rates = (
            _fit_rates(CountGroup(counts + pseudocount_rate * sizes, sizes), dispersions) for counts, sizes in groups
        )
        log2_fold_changes[genes] = np.log2(other_rates / reference_rates)[:, 0]
    return log2_fold_changes, chdtrc(1, np.maximum(deviances, 0))


def _estimate_dispersions(groups: Sequence[CountGroup]) -> np.ndarray:
    """Estimate each gene's dispersion, shrunk toward that of genes of similar abundance."""
    abundances = sum((counts + _ABUNDANCE_PSEUDOCOUNT) @ (1 / sizes).astype(counts.dtype) for counts, sizes in groups)
    gene_order = np.argsort(abundances, kind="stable")
    trend = _fit_dispersion_trend(groups, gene_order, np.log(np.asarray(abundances, dtype=float)[gene_order]))
    likelihoods = _compute_profile_likelihoods(groups, gene_order, trend[:, None] + _GENE_GRID)
    residual_degrees_of_freedom = sum(len(group.library_sizes) for group in groups) - len(groups)
    prior_weight = _PRIOR_DEGREES_OF_FREEDOM / residual_degrees_of_freedom
    likelihoods += prior_weight * _compute_moving_average(likelihoods, window_fraction=(10 / len(gene_order)) ** 0.23)
    dispersions = np.empty(len(gene_order))
    dispersions[gene_order] = np.exp2(trend + _find_spline_maxima(_GENE_GRID, likelihoods))
    return dispersions


def _fit_dispersion_trend(
    groups: Sequence[CountGroup], gene_order: np.ndarray, log_abundances: np.ndarray
) -> np.ndarray:
    """Fit a polynomial to the common log2 dispersion of each abundance bin, and evaluate it at `log_abundances`."""
    subsample = slice(None, None, len(gene_order) // _MAX_TREND_GENES + 1)
    gene_indices = gene_order[subsample]
    likelihoods = _compute_profile_likelihoods(groups, gene_indices, np.tile(_TREND_GRID, (len(gene_indices), 1)))
    bins = np.array_split(np.arange(len(likelihoods)), max(len(likelihoods) // _GENES_PER_TREND_BIN, 1))
    bin_centers = np.array([log_abundances[subsample][rows].mean() for rows in bins])
    bin_dispersions = _find_spline_maxima(_TREND_GRID, np.array([likelihoods[rows].sum(0) for rows in bins]))
    coefficient_count = min(_MAX_TREND_COEFFICIENTS, len(bins) // 2 + 1)

    def build_design_matrix(positions: np.ndarray) -> np.ndarray:
        return np.vander(np.clip(positions, bin_centers[0], bin_centers[-1]) - bin_centers.mean(), coefficient_count)

    coefficients = np.linalg.lstsq(build_design_matrix(bin_centers), bin_dispersions)[0]
    return build_design_matrix(log_abundances) @ coefficients


def _compute_profile_likelihoods(
    groups: Sequence[CountGroup], gene_indices: np.ndarray, log2_dispersions: np.ndarray
) -> np.ndarray:
    """Return the Cox-Reid adjusted profile log-likelihood at `log2_dispersions` (genes × grid points)."""
    likelihoods = np.zeros(log2_dispersions.shape)
    for all_counts, library_sizes in groups:
        for rows in _iter_gene_slices(len(gene_indices), len(library_sizes)):
            counts = all_counts[gene_indices[rows]].astype(float)
            rates = None
            for grid_index in range(log2_dispersions.shape[1]):
                dispersions = np.exp2(log2_dispersions[rows, grid_index, None])
                rates = _fit_rates(CountGroup(counts, library_sizes), dispersions, rates, tolerance=1e-3)
                shapes = 1 / dispersions
                scaled_means = rates * dispersions * library_sizes
                information = (scaled_means / (1 + scaled_means)).sum(1) * shapes[:, 0]
                likelihoods[rows, grid_index] += (
                    (gammaln(counts + shapes) - (counts + shapes) * np.log1p(scaled_means)).sum(1)
                    + xlogy(counts.sum(1), (rates * dispersions)[:, 0])
                    - len(library_sizes) * gammaln(shapes[:, 0])
                    # The lower bound applies to a group without reads, which has no information on the dispersion.
                    - np.log(np.maximum(information, 1e-10)) / 2
                )
    return likelihoods


def _fit_rates(
    group: CountGroup, dispersions: np.ndarray, initial_rates: np.ndarray | None = None, tolerance: float = 1e-6
) -> np.ndarray:
    """Return the maximum-likelihood estimate of each gene's fraction of a library."""
    counts, library_sizes = group
    rates = counts.sum(1, keepdims=True) / library_sizes.sum() if initial_rates is None else initial_rates
    # Fisher scoring on the linear scale also converges for a group of zeros.
    for _ in range(100):
        previous_rates = rates
        weights = 1 / (1 + rates * dispersions * library_sizes)
        rates = (np.einsum("ij,ij->i", weights, counts) / (weights @ library_sizes))[:, None]
        if (np.abs(rates - previous_rates) <= tolerance * rates).all():
            break
    return rates


def _maximize_log_likelihood(group: CountGroup, dispersions: np.ndarray) -> np.ndarray:
    """Return each gene's log-likelihood at its fitted rate, without the terms that do not depend on the rate."""
    counts, library_sizes = group
    rates = _fit_rates(group, dispersions)
    log_normalizers = ((counts + 1 / dispersions) * np.log1p(rates * dispersions * library_sizes)).sum(1)
    return xlogy(counts.sum(1), rates[:, 0]) - log_normalizers


def _compute_moving_average(values: np.ndarray, window_fraction: float) -> np.ndarray:
    """Average over a window of `window_fraction` of the rows, which is truncated at both ends."""
    window_size = max(int(window_fraction * len(values)), 50)
    padded_means = uniform_filter1d(values, window_size, axis=0, mode="constant")
    valid_fractions = uniform_filter1d(np.ones_like(values), window_size, axis=0, mode="constant")
    return padded_means / valid_fractions


def _find_spline_maxima(grid: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the position of the maximum of the cubic spline through each row of `values`."""
    fine_grid = np.linspace(grid[0], grid[-1], 1_001)
    spline_basis = CubicSpline(grid, np.eye(len(grid)))(fine_grid).T
    row_slices = _iter_gene_slices(len(values), len(fine_grid) // 4)
    return np.concatenate([fine_grid[(values[rows] @ spline_basis).argmax(1)] for rows in row_slices])


def _iter_gene_slices(gene_count: int, values_per_gene: int) -> Iterator[slice]:
    chunk_size = max(_VALUES_PER_CHUNK // values_per_gene, 1)
    return (slice(start, start + chunk_size) for start in range(0, gene_count, chunk_size))
