"""Imputation of missing values from the measured genes of the same sample."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oncolatent.data.normalization import LibrarySizeNormalizer
from oncolatent.models.dense import Dense, RecordSchema


@dataclass(frozen=True)
class Imputer:
    """A factor model of the training samples: `mean + factors @ loadings.T` plus independent noise for each gene."""

    mean: np.ndarray
    loadings: np.ndarray
    """Genes × factors."""
    noise_variance: np.ndarray
    minimum: np.ndarray
    maximum: np.ndarray
    """With `minimum`, each gene's range in the training samples."""

    @cached_property
    def projection(self) -> Dense:
        """The projection on the unit-length loadings, which are the principal components of the training samples."""
        components = self.loadings / np.maximum(np.linalg.norm(self.loadings, axis=0), 1e-12)
        return Dense(components, -self.mean @ components)

    def impute_and_normalize(
        self,
        linear: np.ndarray,
        is_missing: np.ndarray,
        normalizer: LibrarySizeNormalizer,
        sample_names: np.ndarray,
        iteration_count: int,
    ) -> np.ndarray:
        """Estimate what `normalizer.normalize(linear)` would return if no value were missing. Overwrites `linear`."""
        rows_by_pattern = defaultdict(list)
        for row, pattern in enumerate(np.packbits(is_missing, axis=1)):
            rows_by_pattern[pattern.tobytes()].append(row)
        groups = []
        for pattern_rows in rows_by_pattern.values():
            missing_genes = np.flatnonzero(is_missing[pattern_rows[0]])
            groups.append((np.array(pattern_rows), missing_genes, self._compute_factor_covariance(missing_genes)))

        values = normalizer.normalize(fill_with_means(linear, is_missing, self.mean, normalizer), sample_names)
        for _ in range(iteration_count):
            weighted_scores = np.where(is_missing, 0, values - self.mean) @ self._weighted_loadings
            for rows, genes, covariance in groups:
                expected = self.mean[genes] + weighted_scores[rows] @ covariance @ self.loadings[genes].T
                values[np.ix_(rows, genes)] = np.clip(expected, self.minimum[genes], self.maximum[genes])
            values = normalizer.normalize(normalizer.to_linear(values), sample_names)
        return values

    def _compute_factor_covariance(self, missing_genes: np.ndarray) -> np.ndarray:
        """Return the posterior covariance of the factors, given all genes except `missing_genes`."""
        missing_precision = self.loadings[missing_genes].T.astype(float) @ self._weighted_loadings[missing_genes]
        return np.linalg.inv(self._factor_precision - missing_precision).astype(np.float32)

    @cached_property
    def _weighted_loadings(self) -> np.ndarray:
        weighted: np.ndarray = self.loadings / self.noise_variance[:, None]
        return weighted

    @cached_property
    def _factor_precision(self) -> np.ndarray:
        """The posterior precision of the factors, given all genes."""
        precision: np.ndarray = self.loadings.T.astype(float) @ self._weighted_loadings + np.eye(self.loadings.shape[1])
        return precision


IMPUTER_SCHEMA = RecordSchema(
    Imputer,
    {
        "mean": "imputer.mean",
        "loadings": "imputer.loadings",
        "noise_variance": "imputer.noise",
        "minimum": "imputer.low",
        "maximum": "imputer.high",
    },
)


def fill_with_means(
    linear: np.ndarray, is_missing: np.ndarray, normalized_mean: np.ndarray, normalizer: LibrarySizeNormalizer
) -> np.ndarray:
    """Replace missing values in place by each gene's mean, scaled to the sample's estimated library size."""
    linear_mean = normalizer.to_linear(normalized_mean.copy())
    linear[is_missing] = 0
    scale = 1.0
    if normalizer.method != "none":
        # Square roots keep a few very abundant genes from dominating the estimate.
        expected_totals = np.maximum(~is_missing @ np.sqrt(linear_mean), 1e-9)
        scale = np.square(np.sqrt(linear).sum(1) / expected_totals)[:, None]
    np.copyto(linear, scale * linear_mean, where=is_missing)
    return linear
