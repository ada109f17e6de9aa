"""The interface of a UFDN's classifier, and the tables that it returns."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from oncolatent.data.samples.tcga import get_display_name
from oncolatent.errors import InputError
from oncolatent.models.dense import Arrays
from oncolatent.models.preprocessing.array_input import ModelInput
from oncolatent.models.preprocessing.preprocessed_chunks import PreprocessedChunks
from oncolatent.models.preprocessing.preprocessor import Preprocessor
from oncolatent.models.ufdn.classification.novelty import NOVELTY_CALIBRATION_SCHEMA, OOD_DETECTOR_SCHEMA
from oncolatent.models.ufdn.config import UfdnConfig

UNKNOWN = "unknown"
"""The predicted label if the evidence supports no call."""

CANDIDATE_COUNT = 3
TEMPERATURES_KEY = "temperatures"
# These and the coverage come first, for programs that read columns by position.
_RELEASED_COLUMNS = ("cohort", "cohort_probability", "status", "status_probability", "atypicality")

type Columns = dict[str, np.ndarray]


@dataclass(frozen=True)
class Predictions:
    """A classifier's results for some samples."""

    cohort_probabilities: np.ndarray
    """Samples × cohorts. A row is NaN if the sample is unusable or like no training sample."""
    unknown_reasons: np.ndarray
    """A sentence if the first candidate is not called, and otherwise ""."""
    statuses: np.ndarray
    status_probabilities: np.ndarray
    atypicality: np.ndarray
    host_tissues: np.ndarray
    host_fractions: np.ndarray


@dataclass(frozen=True)
class Attributions:
    """Each gene's contribution to the logit of a sample's first candidate, less the mean logit of the others."""

    cohort_probabilities: np.ndarray
    gene_indices: np.ndarray
    contributions: np.ndarray
    """Samples × `gene_indices`."""
    deviations: np.ndarray
    """From each gene's typical level in training."""


class Classifier(ABC):
    """Predicts cohort and status. `values` are preprocessed (samples × genes), and `data` is raw input."""

    description: ClassVar[str]
    """A sentence for the Methods paragraph of a report."""
    host_tissues: list[str]

    def __init__(self, arrays: Arrays, cohorts: Sequence[str], preprocessor: Preprocessor, config: UfdnConfig) -> None:
        self.preprocessor = preprocessor
        self.cohort_names = {cohort: get_display_name(cohort) for cohort in cohorts}
        self.ood_detector = OOD_DETECTOR_SCHEMA.unpack(arrays)
        self._cohorts, self._config = np.array(cohorts, dtype=object), config
        self._display_names = np.array([[get_display_name(c, s) for s in ("tumor", "normal")] for c in cohorts], object)
        self._temperatures = arrays[TEMPERATURES_KEY]
        self._novelty_calibration = NOVELTY_CALIBRATION_SCHEMA.unpack(arrays)

    def classify(self, data: ModelInput) -> pd.DataFrame:
        """Return the table of `UFDN.classify`."""
        chunks = self._read_chunks(data, "Classifying")
        columns = _concatenate_columns(list(chunks.map_chunks(lambda _, chunk: self._predict_columns(chunk))))
        columns["unknown_reason"] = np.where(chunks.is_usable, columns["unknown_reason"], chunks.unusable_reasons)
        released_columns = {name: columns[name] for name in _RELEASED_COLUMNS} | {"coverage": chunks.coverage}
        return pd.DataFrame(released_columns | columns, index=data.obs_names, copy=False)

    def explain(self, data: ModelInput, gene_count: int) -> pd.DataFrame:
        """Return the table of `UFDN.explain_predictions`."""
        if not isinstance(gene_count, int | np.integer) or gene_count < 1:
            raise InputError(f"gene_count must be an integer of at least 1, not {gene_count!r}.")
        chunks = self._read_chunks(data, "Explaining")

        def explain_chunk(rows: slice, chunk: np.ndarray) -> Columns:
            return self._list_top_genes(self._compute_attributions(chunk), chunks.sample_names[rows], gene_count)

        return pd.DataFrame(_concatenate_columns(list(chunks.map_chunks(explain_chunk))))

    def predict(self, values: np.ndarray) -> pd.DataFrame:
        """Return the columns of `classify`, without the coverage."""
        return pd.DataFrame(self._predict_columns(self._convert_values(values)), copy=False)

    def predict_cohort_indices(self, values: np.ndarray) -> np.ndarray:
        """Return the index of each sample's first candidate, even if it is not called."""
        cohort_indices: np.ndarray = self.compute_cohort_logits(values).argmax(1)
        return cohort_indices

    def is_in_distribution(self, values: np.ndarray) -> np.ndarray:
        """Return a mask of the samples that can be embedded. It includes tumors of unseen types."""
        detector = self.ood_detector
        correlations = detector.compute_correlations(values, detector.centroid_projection(values), self._config)
        return np.asarray(correlations >= detector.thresholds[0])

    @abstractmethod
    def compute_cohort_logits(self, values: np.ndarray) -> np.ndarray:
        """Return samples × cohorts."""

    @abstractmethod
    def _read_chunks(self, data: ModelInput, description: str) -> PreprocessedChunks:
        """Return the chunks of `data` in the form that `_predict` takes, with NaN for unusable samples."""

    @abstractmethod
    def _predict(self, chunk: np.ndarray) -> Predictions: ...

    @abstractmethod
    def _compute_attributions(self, chunk: np.ndarray) -> Attributions: ...

    def _convert_values(self, values: np.ndarray) -> np.ndarray:
        """Return preprocessed `values` in the form of the chunks of `_read_chunks`."""
        return values

    def _predict_columns(self, chunk: np.ndarray) -> Columns:
        predictions = self._predict(chunk)
        probabilities = predictions.cohort_probabilities
        ranking = np.argsort(-probabilities, axis=1, kind="stable")[:, :CANDIDATE_COUNT]
        ranked_probabilities = np.full((len(chunk), CANDIDATE_COUNT), np.nan)
        ranked_probabilities[:, : ranking.shape[1]] = np.take_along_axis(probabilities, ranking, 1)
        candidates = np.full(ranked_probabilities.shape, "", dtype=object)
        candidates[:, : ranking.shape[1]] = self._cohorts[ranking]
        candidates[np.isnan(ranked_probabilities)] = ""

        is_called, is_normal = predictions.unknown_reasons == "", predictions.statuses == "normal"
        names = self._display_names[ranking[:, 0], is_normal.astype(int)]
        columns = {
            "cohort": np.where(is_called, candidates[:, 0], UNKNOWN),
            "cohort_probability": np.where(is_called, ranked_probabilities[:, 0], np.nan),
            "status": predictions.statuses,
            "status_probability": predictions.status_probabilities,
            "atypicality": predictions.atypicality,
            "cohort_name": np.where(is_called, names, UNKNOWN.capitalize()),
        }
        for index in range(CANDIDATE_COUNT):
            columns[f"candidate_{index + 1}"] = candidates[:, index]
            columns[f"candidate_{index + 1}_probability"] = ranked_probabilities[:, index]
        return columns | {
            "unknown_reason": predictions.unknown_reasons,
            "host_tissue": predictions.host_tissues,
            "host_fraction": predictions.host_fractions,
        }

    def _list_top_genes(self, attributions: Attributions, sample_names: np.ndarray, gene_count: int) -> Columns:
        """Return up to `gene_count` rows for each sample and direction. An unmeasured gene contributes nothing."""
        probabilities, contributions = attributions.cohort_probabilities, attributions.contributions
        descending = np.argsort(-contributions, axis=1)
        ranking = np.stack([descending[:, :gene_count], descending[:, ::-1][:, :gene_count]], axis=1)
        signed_contributions = np.take_along_axis(contributions[:, None], ranking, 2) * np.array([[1], [-1]])
        has_candidate = ~np.isnan(probabilities[:, :1, None])
        rows, directions, ranks = np.nonzero((signed_contributions > 0) & has_candidate)
        columns = ranking[rows, directions, ranks]
        return {
            "sample": sample_names[rows],
            "candidate": self._cohorts[probabilities.argmax(1)[rows]],
            "direction": np.array(["for", "against"])[directions],
            "rank": ranks + 1,
            "gene": np.asarray(self.preprocessor.genes.names)[attributions.gene_indices[columns]],
            "contribution": contributions[rows, columns].astype(float),
            "expression": np.where(attributions.deviations[rows, columns] > 0, "high", "low"),
        }


def compute_softmax(logits: np.ndarray) -> np.ndarray:
    """Return the probabilities of each row of `logits`, in float64."""
    weights = np.exp(logits - logits.max(1, keepdims=True))
    probabilities: np.ndarray = weights / weights.sum(1, keepdims=True, dtype=float)
    return probabilities


def build_contrasts(cohort_indices: np.ndarray, cohort_count: int) -> np.ndarray:
    """Return the weights (samples × cohorts) of each sample's logit less the mean logit of the other cohorts."""
    is_chosen = cohort_indices[:, None] == np.arange(cohort_count)
    return np.where(is_chosen, 1, -1 / (cohort_count - 1)).astype(np.float32)


def _concatenate_columns(chunks: Sequence[Columns]) -> Columns:
    return {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}
