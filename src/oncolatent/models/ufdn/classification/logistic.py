"""The classifier of models that were saved in format 1, which keep their answers. It is no longer trained."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from oncolatent.data.chunks import iter_cache_sized_slices
from oncolatent.data.samples.metadata import STATUSES
from oncolatent.models.dense import Arrays, Dense, unpack_layers
from oncolatent.models.preprocessing.array_input import ModelInput
from oncolatent.models.preprocessing.preprocessed_chunks import PreprocessedChunks
from oncolatent.models.preprocessing.preprocessor import OUT_OF_DISTRIBUTION_REASON, Preprocessor
from oncolatent.models.ufdn.classifier import (
    UNKNOWN,
    Attributions,
    Classifier,
    Predictions,
    build_contrasts,
    compute_softmax,
)
from oncolatent.models.ufdn.config import UfdnConfig


class LogisticClassifier(Classifier):
    """Logistic heads on preprocessed values. It calls every profile that is in distribution."""

    description = (
        "Cohort and status were predicted by logistic regression on principal components, calibrated on held-out "
        "patients."
    )

    def __init__(self, arrays: Arrays, cohorts: Sequence[str], preprocessor: Preprocessor, config: UfdnConfig) -> None:
        super().__init__(arrays, cohorts, preprocessor, config)
        self.host_tissues = []
        self._imputer = preprocessor.imputer
        (self._cohort_head,) = unpack_layers(arrays, "cohort_head")
        self._status_heads = unpack_layers(arrays, "status_head")

    def compute_cohort_logits(self, values: np.ndarray) -> np.ndarray:
        return self._cohort_head(values)

    def _read_chunks(self, data: ModelInput, description: str) -> PreprocessedChunks:
        return self.preprocessor.preprocess(data, description)

    def _predict(self, chunk: np.ndarray) -> Predictions:
        layer, split_indices = self._concatenated_layer
        projections, pca_scores, cohort_logits, *status_logits = np.hsplit(layer(chunk), split_indices)
        detector = self.ood_detector
        # The last two features are low for the mean profile plus noise.
        features = [
            detector.compute_correlations(chunk, projections, self._config),
            detector.compute_signals(projections),
            np.linalg.norm(pca_scores, axis=1),
        ]
        is_called = (np.column_stack(features) >= detector.thresholds).all(1)
        statuses, status_probabilities = np.full(len(chunk), UNKNOWN), np.full(len(chunk), np.nan)
        # A model has no status head unless it was trained on both tumors and normals.
        if status_logits:
            probabilities = compute_softmax(status_logits[0] / self._temperatures[1])
            statuses = np.where(is_called, np.array(STATUSES)[probabilities.argmax(1)], UNKNOWN)
            status_probabilities = np.where(is_called, probabilities.max(1), np.nan)
        percentiles = self._novelty_calibration.compute_percentiles(
            np.column_stack([self._compute_log_errors(chunk, pca_scores), -cohort_logits.max(1)])
        )
        return Predictions(
            np.where(is_called[:, None], compute_softmax(cohort_logits / self._temperatures[0]), np.nan),
            unknown_reasons=np.where(is_called, "", OUT_OF_DISTRIBUTION_REASON).astype(object),
            statuses=statuses,
            status_probabilities=status_probabilities,
            atypicality=np.where(is_called, percentiles, 100),
            host_tissues=np.full(len(chunk), ""),
            host_fractions=np.full(len(chunk), np.nan),
        )

    def _compute_attributions(self, chunk: np.ndarray) -> Attributions:
        probabilities = self._predict(chunk).cohort_probabilities
        gradients = build_contrasts(probabilities.argmax(1), len(self._cohorts)) @ self._cohort_head.weight.T
        deviations = chunk - self._imputer.mean
        contributions = gradients * deviations / self._temperatures[0]
        return Attributions(probabilities, np.arange(chunk.shape[1]), contributions, deviations)

    def _compute_log_errors(self, values: np.ndarray, pca_scores: np.ndarray) -> np.ndarray:
        """Return the log squared error of each sample's reconstruction from its principal components."""
        centered_chunks = (values[rows] - self._imputer.mean for rows in iter_cache_sized_slices(*values.shape))
        squared_norms = np.concatenate([np.vecdot(chunk, chunk) for chunk in centered_chunks])
        squared_errors = squared_norms - np.square(pca_scores).sum(1)
        log_errors: np.ndarray = np.log(np.maximum(squared_errors, self._config.novelty_min_squared_error))
        return log_errors

    @cached_property
    def _concatenated_layer(self) -> tuple[Dense, np.ndarray]:
        # One wide matrix product takes half the time of four narrow ones.
        layers = [self.ood_detector.centroid_projection, self._imputer.projection]
        layers += [self._cohort_head, *self._status_heads]
        weight, bias = np.hstack([layer.weight for layer in layers]), np.hstack([layer.bias for layer in layers])
        return Dense(weight, bias), np.cumsum([len(layer.bias) for layer in layers[:-1]])
