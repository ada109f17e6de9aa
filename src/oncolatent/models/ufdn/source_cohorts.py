"""The cohort that each sample is encoded from: its label, or else its prediction."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from oncolatent.models.preprocessing.array_input import ModelInput
from oncolatent.models.preprocessing.preprocessed_chunks import (
    PreprocessedChunks,
    describe_unusable_samples,
    find_usable_rows,
)
from oncolatent.models.ufdn.base import UfdnBase
from oncolatent.models.ufdn.cohort_index import UNLABELED

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class SourceCohorts:
    cohorts: Sequence[str]
    indices: np.ndarray
    """Each sample's index in `cohorts`, or UNLABELED if it could not be predicted."""
    unknown_reasons: np.ndarray

    def select_usable(self, rows: slice, chunk: np.ndarray) -> tuple[slice | np.ndarray, np.ndarray, np.ndarray]:
        """Return the rows, values and source indices of the samples of `chunk` that have values and a source."""
        is_usable = find_usable_rows(chunk) & (self.indices[rows] != UNLABELED)
        if is_usable.all():
            return rows, chunk, self.indices[rows]
        usable_rows = rows.start + np.flatnonzero(is_usable)
        return usable_rows, chunk[is_usable], self.indices[usable_rows]

    def describe_samples(self, chunks: PreprocessedChunks) -> tuple[list[str], list[str]]:
        """Return each sample's source and why it is unusable; one of the two is "". Logs the unknown sources."""
        reasons = np.full(len(self.indices), "", dtype=object)
        for row in np.flatnonzero(chunks.is_usable & (self.indices == UNLABELED)).tolist():
            reasons[row] = f"The source cohort cannot be predicted: specify it. {self.unknown_reasons[row]}".strip()
        if (reasons != "").any():
            logger.warning(describe_unusable_samples(chunks.sample_names, reasons))
        reasons = np.where(chunks.is_usable, reasons, chunks.unusable_reasons)
        names = ["" if reason else self.cohorts[index] for index, reason in zip(self.indices, reasons, strict=True)]
        return names, reasons.tolist()


def resolve_source_cohorts(model: UfdnBase, data: ModelInput, label_indices: np.ndarray, column: str) -> SourceCohorts:
    """Replace each UNLABELED of `label_indices` by the cohort, if any, in `column` of `model.classify(data)`."""
    is_unlabeled = label_indices == UNLABELED
    if not is_unlabeled.any():
        return SourceCohorts(model.cohorts, label_indices, np.full(len(data), ""))
    predictions = model.classify(data)
    # `get_indexer` gives -1, which is UNLABELED, for "unknown" and "".
    predicted_indices = pd.Index(model.cohorts).get_indexer(predictions[column])
    source_indices = np.where(is_unlabeled, predicted_indices, label_indices)
    return SourceCohorts(model.cohorts, source_indices, predictions["unknown_reason"].to_numpy())
