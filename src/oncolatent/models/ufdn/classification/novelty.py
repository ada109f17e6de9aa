"""Detection of profiles that are like no sample, and the calibration of atypicality."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oncolatent.data.chunks import iter_cache_sized_slices
from oncolatent.models.dense import Dense, RecordSchema
from oncolatent.models.ufdn.config import UfdnConfig


@dataclass(frozen=True)
class OutOfDistributionDetector:
    """Compares profiles with the training centroids. Shuffled genes and noise correlate with none of them."""

    centroids: np.ndarray
    """Groups × genes: the mean profile of each cohort's tumors, and of its normals."""
    thresholds: np.ndarray
    """The minimum correlation. In format 1, the logistic classifier's minimum signal and distance follow it."""

    @cached_property
    def centroid_projection(self) -> Dense:
        """Computes a sample's dot product with each centroid, both centered on the mean of the centroids."""
        origin = self.centroids.mean(0)
        centered_centroids = (self.centroids - origin).T
        return Dense(centered_centroids, -origin @ centered_centroids)

    def get_nearest_centroids(self, values: np.ndarray) -> np.ndarray:
        """Return the nearest centroid of each row of `values` (samples × genes)."""
        nearest_centroids: np.ndarray = self.centroids[self._find_nearest_indices(self.centroid_projection(values))]
        return nearest_centroids

    def compute_correlations(self, values: np.ndarray, projections: np.ndarray, config: UfdnConfig) -> np.ndarray:
        """Return each row's correlation with its nearest centroid, given its `centroid_projection`."""
        nearest_indices, correlations = self._find_nearest_indices(projections), np.empty(len(values))
        min_norm = config.ood_min_profile_sd * np.sqrt(values.shape[1])
        for rows in iter_cache_sized_slices(*values.shape):
            centered = values[rows] - values[rows].mean(1, keepdims=True)
            norms = np.maximum(np.sqrt(np.vecdot(centered, centered)), min_norm)
            correlations[rows] = np.vecdot(centered, self._standardized_centroids[nearest_indices[rows]]) / norms
        return correlations

    def compute_signals(self, projections: np.ndarray) -> np.ndarray:
        """Return each sample's coefficient on its nearest centered centroid."""
        nearest_indices = self._find_nearest_indices(projections)
        nearest_projections = projections[np.arange(len(projections)), nearest_indices]
        signals: np.ndarray = nearest_projections / np.maximum(self._squared_norms[nearest_indices], 1e-9)
        return signals

    def _find_nearest_indices(self, projections: np.ndarray) -> np.ndarray:
        nearest_indices: np.ndarray = (self._squared_norms - 2 * projections).argmin(1)
        return nearest_indices

    @cached_property
    def _squared_norms(self) -> np.ndarray:
        squared_norms: np.ndarray = np.square(self.centroid_projection.weight).sum(0)
        return squared_norms

    @cached_property
    def _standardized_centroids(self) -> np.ndarray:
        """Each centroid with zero mean and unit norm over the genes."""
        centered = self.centroids - self.centroids.mean(1, keepdims=True)
        standardized: np.ndarray = centered / np.linalg.norm(centered, axis=1, keepdims=True)
        return standardized


OOD_DETECTOR_SCHEMA = RecordSchema(
    OutOfDistributionDetector, {"centroids": "likeness.centroids", "thresholds": "likeness.least"}
)


@dataclass(frozen=True)
class NoveltyCalibration:
    """The distribution of the novelty score among held-out samples of the training cohorts."""

    feature_weights: np.ndarray
    """Scale both novelty features to unit standard deviation. The score is their weighted sum."""
    sorted_scores: np.ndarray

    def compute_percentiles(self, novelty_features: np.ndarray) -> np.ndarray:
        ranks: np.ndarray = np.searchsorted(self.sorted_scores, novelty_features @ self.feature_weights)
        return 100 * ranks / len(self.sorted_scores)


NOVELTY_CALIBRATION_SCHEMA = RecordSchema(
    NoveltyCalibration, {"feature_weights": "typicality.weights", "sorted_scores": "typicality.scores"}
)
