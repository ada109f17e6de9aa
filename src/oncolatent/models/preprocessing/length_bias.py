"""Distinguishing counts from TPM by the values: a count is proportional to the gene's length, and TPM is not."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from oncolatent.data.chunks import iter_cache_sized_slices
from oncolatent.models.preprocessing.imputer import Imputer
from oncolatent.models.training.config import TrainingConfig

# The prior SDs of the intercept and of the slope among long genes. They are wide enough to leave both unconstrained.
_INTERCEPT_PRIOR_SD, _LONG_GENE_SLOPE_PRIOR_SD = 100.0, 10.0


@dataclass(frozen=True)
class LengthBiasEstimator:
    """Estimates the slope of a sample's log deviation from the training mean on log gene length.

    Only short genes determine it: among long genes, RNA degradation produces the same slope, and annotated lengths
    differ most from those of the expressed transcripts. Generalized least squares under the imputer's factor model
    removes the differences between tissues.
    """

    gene_indices: np.ndarray
    expected_values: np.ndarray
    weights: np.ndarray
    standard_error: float

    @classmethod
    def fit(cls, imputer: Imputer, kilobases: np.ndarray, config: TrainingConfig) -> Self | None:
        """Return the estimator for the genes whose length is not NaN, or None if too few of them are short."""
        is_expressed = imputer.mean > np.quantile(imputer.mean, config.length_bias_min_expression_quantile)
        gene_indices = np.flatnonzero(is_expressed & ~np.isnan(kilobases))
        log_lengths = np.log2(kilobases[gene_indices].astype(float) / config.length_bias_max_kilobases)
        regressor = np.minimum(log_lengths, 0)
        nuisance_loadings = np.column_stack(
            [
                imputer.loadings[gene_indices],
                np.full(len(gene_indices), _INTERCEPT_PRIOR_SD),
                _LONG_GENE_SLOPE_PRIOR_SD * np.maximum(log_lengths, 0),
            ]
        )
        noise_variance = imputer.noise_variance[gene_indices] + config.length_bias_platform_variance
        weighted_loadings = nuisance_loadings / noise_variance[:, None]
        precision = nuisance_loadings.T @ weighted_loadings + np.eye(nuisance_loadings.shape[1])
        # The inverse covariance times the regressor, by the Woodbury identity.
        explained = weighted_loadings @ np.linalg.solve(precision, regressor @ weighted_loadings)
        weights = regressor / noise_variance - explained
        information = float(weights @ regressor)
        if information < config.length_bias_max_standard_error**-2:
            return None
        return cls(
            gene_indices, imputer.mean[gene_indices], (weights / information).astype(np.float32), information**-0.5
        )

    def estimate_slopes(self, linear: np.ndarray) -> np.ndarray:
        """Return the slope of each row of `linear` (samples × genes). Zeros and missing values are ignored."""
        slopes = np.empty(len(linear))
        for rows in iter_cache_sized_slices(*linear.shape):
            deviations = linear[rows].take(self.gene_indices, axis=1)
            is_detected = deviations > 0
            np.log2(np.fmax(deviations, np.finfo(np.float32).tiny, out=deviations), out=deviations)
            deviations -= self.expected_values
            deviations *= is_detected
            deviations -= (deviations.sum(1) / np.maximum(is_detected.sum(1), 1))[:, None]
            deviations *= is_detected
            slopes[rows] = deviations @ self.weights
        return slopes
