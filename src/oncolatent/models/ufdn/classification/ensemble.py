"""The classifier of new models: small networks on marker genes, whose choice is checked against the training ranges."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oncolatent.data.units import from_log2
from oncolatent.errors import InputError
from oncolatent.models.dense import Arrays, apply_layers, unpack_layers
from oncolatent.models.preprocessing.array_input import ModelInput
from oncolatent.models.preprocessing.gene_alignment import align_genes
from oncolatent.models.preprocessing.preprocessed_chunks import PreprocessedChunks, SampleDiagnostics
from oncolatent.models.preprocessing.preprocessor import OUT_OF_DISTRIBUTION_REASON, Preprocessor
from oncolatent.models.ufdn.classification.group_profiles import GROUP_PROFILES_SCHEMA
from oncolatent.models.ufdn.classification.host_tissue import HostEstimator
from oncolatent.models.ufdn.classification.panel import PANEL_SCHEMA, map_quantiles, normalize_deviations
from oncolatent.models.ufdn.classification.range_check import GROUP_LIMITS_SCHEMA, Misfit, RangeCheck
from oncolatent.models.ufdn.classifier import (
    UNKNOWN,
    Attributions,
    Classifier,
    Predictions,
    build_contrasts,
    compute_softmax,
)
from oncolatent.models.ufdn.config import UfdnConfig

ENSEMBLE_KEY = "ensemble"
"""The members, fused into one network. Its outputs: a logit for each cohort, for an unseen type, and for "normal"."""

_NAMED_GENE_COUNT = 3
_MIN_RIVAL_RATIO = 0.25
# Keeps the probabilities above zero, so that the candidates keep their order.
_MAX_PENALTY = 50


@dataclass(frozen=True)
class _Evidence:
    levels: np.ndarray
    noise_sds: np.ndarray
    features: np.ndarray
    logits: np.ndarray
    is_in_distribution: np.ndarray


class EnsembleClassifier(Classifier):
    """Reads the measured values in any abundance units, so it needs neither gene lengths nor imputation."""

    description = (
        "Cohort and status were predicted by an ensemble of small networks on marker genes, trained with simulated "
        "platform effects, host tissue and unseen types, and calibrated on held-out patients. A sample was reported "
        "as unknown if no cohort was probable, or if its genes contradicted the most probable one."
    )

    def __init__(self, arrays: Arrays, cohorts: Sequence[str], preprocessor: Preprocessor, config: UfdnConfig) -> None:
        super().__init__(arrays, cohorts, preprocessor, config)
        assert config.classifier is not None
        self._ensemble_config = config.classifier
        self._layers = unpack_layers(arrays, ENSEMBLE_KEY)
        self._panel = PANEL_SCHEMA.unpack(arrays)
        self._profiles = GROUP_PROFILES_SCHEMA.unpack(arrays)
        limits = GROUP_LIMITS_SCHEMA.unpack(arrays)
        self._range_check = RangeCheck(self._profiles, limits, config.classifier)
        self._host_estimator = HostEstimator(self._profiles, limits, cohorts, config.classifier)
        self._marker_names = np.asarray(preprocessor.genes.names)[self._panel.markers]
        self.host_tissues = sorted(set(self._host_estimator.tissues))

    def compute_cohort_logits(self, values: np.ndarray) -> np.ndarray:
        return self._compute_evidence(self._convert_values(values)).logits[:, :-2]

    def _read_chunks(self, data: ModelInput, description: str) -> PreprocessedChunks:
        preprocessor, min_coverage = self.preprocessor, self._ensemble_config.min_coverage
        aligned = align_genes(data, preprocessor.genes)
        preprocessor.validate_gene_match(aligned, min_coverage)
        units = aligned.units
        if not (units.is_abundance or units.is_intensity):
            raise InputError(
                f"Classification requires counts, TPM, FPKM, their logarithms or 'log2-intensity', not {units.name!r}."
            )
        can_have_nan = aligned.can_have_missing_values or bool((aligned.match.column_indices < 0).any())

        def read_chunk(_: slice, values: np.ndarray) -> tuple[np.ndarray, SampleDiagnostics]:
            linear = units.to_linear(values)
            coverage, reasons = preprocessor.screen_samples(linear, can_have_nan, min_coverage)
            if units.is_intensity:
                map_quantiles(linear, from_log2(preprocessor.imputer.mean.copy()))
            panel_values = linear.take(self._panel.gene_indices, axis=1)
            panel_values[reasons != ""] = np.nan
            return panel_values, SampleDiagnostics(coverage, reasons, np.zeros(len(linear), dtype=bool))

        return PreprocessedChunks(aligned, read_chunk, preprocessor.parallel_map, description, is_imputed=False)

    def _convert_values(self, values: np.ndarray) -> np.ndarray:
        return from_log2(np.maximum(values.take(self._panel.gene_indices, axis=1), 0))

    def _compute_evidence(self, chunk: np.ndarray) -> _Evidence:
        scaled, noise_sds = self._panel.scale(chunk)
        levels = np.log2(scaled + self._ensemble_config.pseudocount)
        # An unmeasured gene is at its typical level, where it is evidence for no cohort.
        features = normalize_deviations(np.where(np.isnan(levels), 0, levels - self._profiles.center))
        min_correlation = self._ensemble_config.min_correlation_fraction * self.ood_detector.thresholds[0]
        is_in_distribution = self._profiles.compute_max_correlations(levels) > min_correlation
        return _Evidence(levels, noise_sds, features, apply_layers(self._layers, features), is_in_distribution)

    def _predict(self, chunk: np.ndarray) -> Predictions:
        evidence = self._compute_evidence(chunk)
        is_valid, cohort_logits = evidence.is_in_distribution, evidence.logits[:, :-2]
        # The status has no temperature unless the model was trained on both tumors and normals.
        has_status = len(self._temperatures) > 1
        status_probabilities = compute_softmax(np.outer(evidence.logits[:, -1] / self._temperatures[-1], [0, 1]))
        is_normal = has_status & (status_probabilities[:, 1] > 0.5)
        group_indices = self._profiles.group_indices[cohort_logits.argmax(1), is_normal.astype(int)]

        host_fractions = self._host_estimator.estimate_fractions(evidence.levels, group_indices)
        host_fractions[is_normal] = 0
        host_values = self._host_estimator.compute_host_values(host_fractions)
        misfit = self._range_check.compute_misfit(evidence.levels, evidence.noise_sds, group_indices, host_values)
        probabilities = _apply_penalties(compute_softmax(evidence.logits[:, :-1] / self._temperatures[0]), misfit)
        probabilities[~is_valid] = host_fractions[~is_valid] = np.nan

        reasons = np.where(is_valid, "", OUT_OF_DISTRIBUTION_REASON).astype(object)
        for row in np.flatnonzero(probabilities.max(1) < self._ensemble_config.min_call_probability).tolist():
            reasons[row] = self._describe_unknown(probabilities[row], is_normal[row], misfit, row, group_indices[row])
        # Unless the tissue is recognized, a normal sample cannot be told from a tumor of an unseen type.
        has_known_status = has_status & np.where(is_normal, reasons == "", is_valid)
        log_distances = self._profiles.compute_log_distances(evidence.levels - self._profiles.means[group_indices])
        novelty_features = np.column_stack([log_distances, -cohort_logits.max(1)])
        return Predictions(
            probabilities,
            reasons,
            np.where(has_known_status, np.where(is_normal, "normal", "tumor"), UNKNOWN),
            np.where(has_known_status, status_probabilities.max(1), np.nan),
            np.where(is_valid, self._novelty_calibration.compute_percentiles(novelty_features), 100),
            *self._host_estimator.select_hosts(host_fractions),
        )

    def _describe_unknown(
        self, probabilities: np.ndarray, is_normal: bool, misfit: Misfit, row: int, group_index: int
    ) -> str:
        """Return why the first candidate of the sample in `row` of `misfit` is not called."""
        first_index, second_index = np.argsort(-probabilities, kind="stable")[:2]
        first_name, second_name = self._display_names[[first_index, second_index], int(is_normal)]
        first_probability, second_probability = probabilities[[first_index, second_index]]
        is_pair_probable = first_probability + second_probability >= self._ensemble_config.min_call_probability
        if is_pair_probable and second_probability > _MIN_RIVAL_RATIO * first_probability:
            return f"The evidence is divided between two candidates: {first_name} and {second_name}."
        conclusion = "It may be of a type that the model cannot name."
        if misfit.penalties[row] == 0:
            return f"No candidate is probable; the nearest is {first_name}. {conclusion}"
        if misfit.unexpected_gene_scores[row] >= misfit.absent_marker_scores[row]:
            finding, gene_scores, names = "expresses unexpected genes", misfit.excesses[row], self._marker_names
        else:
            finding, gene_scores = "lacks its markers", misfit.shortfalls[row]
            names = self._marker_names[self._range_check.required_markers[group_index]]
        top_indices = np.argsort(-gene_scores)[: min(_NAMED_GENE_COUNT, np.count_nonzero(gene_scores > 0))]
        gene_list = ", ".join(names[top_indices])
        return f"The nearest type is {first_name}, but the sample {finding} ({gene_list}). {conclusion}"

    def _compute_attributions(self, chunk: np.ndarray) -> Attributions:
        """Multiply each feature by the gradient, which is exact for a ReLU network apart from its biases."""
        evidence = self._compute_evidence(chunk)
        probabilities = compute_softmax(evidence.logits[:, :-2])
        activations = [evidence.features]
        for layer in self._layers[:-1]:
            activations.append(np.maximum(layer(activations[-1]), 0))
        gradients = build_contrasts(probabilities.argmax(1), len(self._cohorts)) @ self._layers[-1].weight[:, :-2].T
        for layer, outputs in zip(self._layers[-2::-1], activations[:0:-1], strict=True):
            gradients = (gradients * (outputs > 0)) @ layer.weight.T
        probabilities[~evidence.is_in_distribution] = np.nan
        contributions = gradients * evidence.features / self._temperatures[0]
        return Attributions(probabilities, self._panel.markers, contributions, evidence.features)


def _apply_penalties(class_probabilities: np.ndarray, misfit: Misfit) -> np.ndarray:
    """Return the cohorts' probabilities, with the first candidate's log odds reduced and the others scaled alike."""
    probabilities = class_probabilities[:, :-1]
    first_probabilities = probabilities.max(1)
    odds_factors = np.exp(-misfit.penalties.astype(float).clip(max=_MAX_PENALTY))
    scales = odds_factors / (1 - first_probabilities + first_probabilities * odds_factors)
    penalized: np.ndarray = probabilities * scales[:, None]
    return penalized
