"""Detection of bulk samples in which unmeasured genes were filled with zeros."""

import numpy as np

from oncolatent.data.normalization import LibrarySizeNormalizer
from oncolatent.models.preprocessing.imputer import Imputer
from oncolatent.models.training.config import TrainingConfig


class ZeroFillDetector:
    """Recognizes a zero-filled sample by zeros in genes that every training sample expressed highly."""

    def __init__(self, imputer: Imputer, normalizer: LibrarySizeNormalizer, config: TrainingConfig) -> None:
        self._config = config
        self._target_quartile = normalizer.target
        self._gene_means = imputer.mean
        self._linear_minimums = normalizer.to_linear(imputer.minimum.copy())
        self._is_always_expressed = self._linear_minimums > np.median(self._linear_minimums)
        self._max_zero_count = config.zero_fill_min_fraction * int(self._is_always_expressed.sum())

    def is_empty(self, profile: np.ndarray, is_zero: np.ndarray) -> bool:
        """Return whether `profile` has too few detected genes to be normalized by its upper quartile."""
        max_detected_count = np.count_nonzero(is_zero) * self._config.empty_max_detected_ratio
        return bool(np.count_nonzero(profile > 0) <= max_detected_count)

    def estimate_filled_fraction(self, profile: np.ndarray, is_zero: np.ndarray) -> float:
        """Estimate the fraction of the genes of `profile` (linear values) that were filled with zeros."""
        config = self._config
        if np.count_nonzero(is_zero & self._is_always_expressed) <= self._max_zero_count:
            return 0
        is_detected = profile > 0
        detected_values = profile[is_detected]
        if detected_values.size < config.zero_fill_min_genes:
            return 0
        # A shuffled or random profile has implausible zeros too, but its other values do not correlate with the means.
        if not self._is_correlated(np.log(detected_values), self._gene_means[is_detected]):
            return 0
        # In a shallow library, one read normalizes to a large value, and many zeros are real.
        value_per_read = detected_values.min() / np.percentile(detected_values, 75) * self._target_quartile
        has_enough_reads = self._linear_minimums > config.zero_fill_min_reads * value_per_read
        is_informative = self._is_always_expressed & has_enough_reads
        if is_informative.sum() < config.zero_fill_min_genes:
            return 0
        fraction = float(is_zero[is_informative].mean())
        return fraction if fraction > config.zero_fill_min_fraction else 0

    def _is_correlated(self, log_values: np.ndarray, means: np.ndarray) -> bool:
        min_correlation = self._config.zero_fill_min_correlation
        return bool(log_values.std() > 0 and np.corrcoef(log_values, means)[0, 1] > min_correlation)
