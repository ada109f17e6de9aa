"""Library size normalization by the trimmed mean of M-values (TMM), as in edgeR."""

import numpy as np

# The fractions of genes that are trimmed from each end, by log ratio (M) and by abundance (A).
_LOG_RATIO_TRIM = 0.3
_ABUNDANCE_TRIM = 0.05


def compute_effective_library_sizes(counts: np.ndarray) -> np.ndarray:
    """Return each row's total of `counts` (samples × genes), multiplied by its TMM factor."""
    totals = np.maximum(counts.sum(1, dtype=float), 1)
    upper_quartiles = np.percentile(counts, 75, axis=1) / totals
    if np.median(upper_quartiles):
        reference_index = np.abs(upper_quartiles - upper_quartiles.mean()).argmin()
    else:
        # In sparse data most upper quartiles are zero, so the reference is the sample with the best coverage.
        reference_index = np.sqrt(counts).sum(1).argmax()
    log_factors = np.array([_compute_log_factor(sample, counts[reference_index]) for sample in counts])
    return totals * np.exp2(log_factors - log_factors.mean())


def _compute_log_factor(sample: np.ndarray, reference: np.ndarray) -> float:
    """Return the precision-weighted, trimmed mean of the log2 ratios of `sample` to `reference`."""
    totals = np.array([[sample.sum(dtype=float)], [reference.sum(dtype=float)]])
    counts = np.stack([sample, reference]).compress((sample > 0) & (reference > 0), axis=1)
    log_proportions = np.log2(counts / totals)
    log_ratios = log_proportions[0] - log_proportions[1]
    is_retained = _get_retained_mask(log_ratios, _LOG_RATIO_TRIM)
    is_retained &= _get_retained_mask(log_proportions.sum(0), _ABUNDANCE_TRIM)
    weights = is_retained / np.maximum((1 / counts - 1 / totals).sum(0), 1e-30)
    return float(log_ratios @ weights / weights.sum()) if is_retained.any() else 0.0


def _get_retained_mask(values: np.ndarray, trim_fraction: float) -> np.ndarray:
    """Mask the values that remain after trimming `trim_fraction` from each end by mean rank, as edgeR does."""
    if not len(values):
        return np.zeros(0, dtype=bool)
    # Only ties at the two bounds need their mean rank, and sorting is much faster than ranking.
    sorted_values = np.sort(values)
    trim_count = int(trim_fraction * len(values))
    bounds = sorted_values[[trim_count, -trim_count - 1]]
    lower_bound, upper_bound = bounds
    lower_rank, upper_rank = (sorted_values.searchsorted(bounds) + sorted_values.searchsorted(bounds, "right") + 1) / 2
    is_above = values >= lower_bound if lower_rank >= trim_count + 1 else values > lower_bound
    is_below = values <= upper_bound if upper_rank <= len(values) - trim_count else values < upper_bound
    return is_above & is_below
