"""Statistics of each cohort's training tumors, and two linear baselines for translation between cohorts."""

from collections.abc import Mapping

import numpy as np

from oncolatent.models.ufdn.training.transport_fit import compute_component_weights

# These do not come from a model's configuration, so that every model is measured against the same baselines.
_COMPONENT_COUNT = 10
_MAX_PCA_SAMPLES = 1_500
_SD_REGULARIZATION = 0.1


class Baselines:
    """Per-gene means, standard deviations and principal components, each in a dict by cohort."""

    def __init__(self, tumors_by_cohort: Mapping[str, np.ndarray]) -> None:
        self.means = {cohort: values.mean(0) for cohort, values in tumors_by_cohort.items()}
        self.standard_deviations = {cohort: values.std(0, ddof=1) for cohort, values in tumors_by_cohort.items()}
        self.components = {
            cohort: _fit_components(values - self.means[cohort])[0] for cohort, values in tumors_by_cohort.items()
        }
        self._standardized_pcas = {
            cohort: _fit_components(self._standardize(values, cohort)) for cohort, values in tumors_by_cohort.items()
        }

    def shift(self, values: np.ndarray, source: str, target: str) -> np.ndarray:
        """Give each gene the mean and standard deviation that it has in the cohort `target`."""
        return self._invert_standardization(self._standardize(values, source), target)

    def rotate(self, values: np.ndarray, source: str, target: str) -> np.ndarray:
        """Apply `shift`, and map the source's principal components onto the target's by the smallest rotation."""
        standardized = self._standardize(values, source)
        source_components, source_sds = self._standardized_pcas[source]
        target_components, target_sds = self._standardized_pcas[target]
        left_vectors, _, right_vectors = np.linalg.svd(source_components.T @ target_components, full_matrices=False)
        source_scores = standardized @ source_components
        target_scores = (source_scores / source_sds) @ left_vectors @ right_vectors * target_sds
        rotated = standardized - source_scores @ source_components.T + target_scores @ target_components.T
        return self._invert_standardization(rotated, target)

    def _standardize(self, values: np.ndarray, cohort: str) -> np.ndarray:
        return (values - self.means[cohort]) / (self.standard_deviations[cohort] + _SD_REGULARIZATION)

    def _invert_standardization(self, standardized: np.ndarray, cohort: str) -> np.ndarray:
        scales = self.standard_deviations[cohort] + _SD_REGULARIZATION
        return np.maximum(standardized * scales + self.means[cohort], 0)


def _fit_components(centered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the leading principal components (genes × components) and the standard deviation along each."""
    centered = centered[:: len(centered) // _MAX_PCA_SAMPLES + 1]
    weights = compute_component_weights((centered @ centered.T).astype(float), _COMPONENT_COUNT)
    components = centered.T @ weights[:, weights.any(0)].astype(np.float32)
    return components, (centered @ components).std(0, ddof=1)
