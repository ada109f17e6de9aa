"""Transport of the reconstruction residual to another cohort. docs/ufdn.md describes the four steps."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oncolatent.data.chunks import iter_row_slices
from oncolatent.models.dense import RecordSchema
from oncolatent.models.training.quantized_matrix import TrainingMatrix
from oncolatent.models.ufdn.config import UfdnConfig
from oncolatent.models.ufdn.inference_network import InferenceNetwork


@dataclass(frozen=True)
class TransportParameters:
    """Statistics of each cohort's tumors, and the calibration of each pair of cohorts."""

    means: np.ndarray
    """Cohorts × genes."""
    standard_deviations: np.ndarray
    """Cohorts × genes."""
    components: np.ndarray
    """Cohorts × components × genes: unit principal components, or zeros beyond the rank of a small cohort."""
    component_variances: np.ndarray
    """Cohorts × components: the variance of held-out samples along `components`."""
    offsets: np.ndarray
    gains: np.ndarray
    """With `offsets`, sources × targets × components: gives translated samples zero mean and that variance."""


TRANSPORT_SCHEMA = RecordSchema(
    TransportParameters,
    {
        "means": "transport.means",
        "standard_deviations": "transport.spread",
        "components": "transport.axes",
        "component_variances": "transport.variances",
        "offsets": "transport.offsets",
        "gains": "transport.gains",
    },
)


class ResidualTransport:
    def __init__(self, parameters: TransportParameters, config: UfdnConfig) -> None:
        self.parameters, self._config = parameters, config
        self.means, self.components = parameters.means, parameters.components
        self._network_fraction = 1 - config.transport_residual_fraction

    def compute_residual(
        self,
        values: np.ndarray,
        reconstructed: np.ndarray,
        decoded: np.ndarray,
        source_indices: np.ndarray,
        target_index: int,
    ) -> np.ndarray:
        """Return the residual to add to `decoded`, the decoding of `values` in the target cohort.

        It corresponds to `values - reconstructed`, the residual of the decoding in the source cohort.
        """
        parameters, components = self.parameters, self.components[target_index]

        # Step 1: combine the sample's deviation from the source mean with the network's from the target mean.
        deviation, source_deviation = self._standardize_deviation(values, reconstructed, source_indices)
        deviation *= self._floored_sds[target_index]
        decoded_deviation = decoded - self.means[target_index]
        deviation += self._network_fraction * decoded_deviation

        # Step 2: calibrate its scores on the target's principal components.
        scores = deviation @ components.T
        cohort_pairs = source_indices, target_index
        calibrated_scores = (scores - parameters.offsets[cohort_pairs]) * parameters.gains[cohort_pairs]

        # Step 3: scale the orthogonal remainder to preserve the normalized squared distance from the cohort mean.
        source_variances = np.maximum(self._total_variances[source_indices], 1e-9)
        normalized_squared_distances = np.vecdot(source_deviation, source_deviation) / source_variances
        remainder_variance = self._total_variances[target_index] - parameters.component_variances[target_index].sum()
        expected_squared_norms = normalized_squared_distances * max(remainder_variance, 0)
        squared_norms = np.maximum(np.vecdot(deviation, deviation) - np.vecdot(scores, scores), 1e-9)
        scale = np.minimum(np.sqrt(expected_squared_norms / squared_norms), self._config.transport_max_gain)[:, None]
        deviation *= scale
        deviation += (calibrated_scores - scale * scores) @ components

        # Step 4: enforce the centroid constraint.
        corrections = self.compute_centroid_corrections(deviation @ self.centered_centroids.T, target_index)
        deviation -= corrections @ self.centered_centroids

        deviation -= decoded_deviation
        if (is_in_target := source_indices == target_index).any():
            deviation[is_in_target] = values[is_in_target] - reconstructed[is_in_target]
        return deviation

    def compute_uncalibrated_scores(
        self, values: TrainingMatrix, sample_indices: np.ndarray, source_indices: np.ndarray, network: InferenceNetwork
    ) -> np.ndarray:
        """Return targets × samples × components: the `scores` of `compute_residual`, for every target.

        For speed, this restates step 1 in projected form, which avoids a samples × genes matrix per target.
        """
        scaled_components = np.vstack(self.components * self._floored_sds[:, None])
        latent_chunks, score_chunks = [], []
        for rows in iter_row_slices(len(sample_indices), values.shape[1]):
            chunk = values[sample_indices[rows]]
            latent_chunks.append(network.encode(chunk))
            reconstructed = network.generate(latent_chunks[-1], network.cohort_codes[source_indices[rows]])
            standardized = self._standardize_deviation(chunk, reconstructed, source_indices[rows])[0]
            score_chunks.append(standardized @ scaled_components.T)
        sample_scores = np.stack(np.hsplit(np.vstack(score_chunks), len(self.components)))

        latent = np.vstack(latent_chunks)
        decoded_scores = [
            network.generate_projections(latent, code, components.T) - mean @ components.T
            for code, mean, components in zip(network.cohort_codes, self.means, self.components, strict=True)
        ]
        return sample_scores + self._network_fraction * np.stack(decoded_scores)

    def compute_centroid_corrections(self, projections: np.ndarray, target_index: int) -> np.ndarray:
        """Return weights (samples × cohorts) of `centered_centroids` to subtract, so that no sample exceeds
        `transport_max_centroid_fraction` of the distance from cohort `target_index` to another cohort.

        `projections` is the product of the samples' deviations from the target mean with `centered_centroids`.
        """
        # The direction from the target to each cohort, as weights of the centered centroids.
        differences = np.eye(len(self.means), dtype=np.float32)
        differences[:, target_index] -= 1
        gram = differences @ self._centroid_gram @ differences.T
        distances = np.sqrt(np.maximum(gram.diagonal(), 1e-6))
        directions, cosines = differences / distances[:, None], gram / np.outer(distances, distances)

        # Each iteration projects every sample onto the half-space that it violates most.
        violations = projections @ directions.T - self._config.transport_max_centroid_fraction * distances
        multipliers, sample_indices = np.zeros_like(violations), np.arange(len(violations))
        for _ in range(self._config.transport_projection_iterations):
            cohort_indices = violations.argmax(1)
            step_sizes = np.maximum(violations[sample_indices, cohort_indices], 0)
            multipliers[sample_indices, cohort_indices] += step_sizes
            violations -= step_sizes[:, None] * cosines[cohort_indices]
        weights: np.ndarray = multipliers @ directions
        return weights

    def _standardize_deviation(
        self, values: np.ndarray, reconstructed: np.ndarray, source_indices: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the deviation from the source mean without the network's fraction, in source SDs; and in full."""
        standardized = self.means[source_indices]
        source_deviation = values - standardized
        standardized -= reconstructed
        standardized *= self._network_fraction
        standardized += source_deviation
        standardized /= self._floored_sds[source_indices]
        return standardized, source_deviation

    @cached_property
    def centered_centroids(self) -> np.ndarray:
        centered: np.ndarray = self.means - self.means.mean(0)
        return centered

    @cached_property
    def _centroid_gram(self) -> np.ndarray:
        gram: np.ndarray = self.centered_centroids @ self.centered_centroids.T
        return gram

    @cached_property
    def _floored_sds(self) -> np.ndarray:
        return self.parameters.standard_deviations + self._config.transport_sd_floor

    @cached_property
    def _total_variances(self) -> np.ndarray:
        total_variances: np.ndarray = np.square(self.parameters.standard_deviations).sum(1)
        return total_variances
