"""Conversion between cohort names, indices and codes. A code has one weight per cohort."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Real

import numpy as np

from oncolatent.data.samples.metadata import get_label_column
from oncolatent.data.samples.tcga import get_cohort_key
from oncolatent.errors import InputError, format_names
from oncolatent.models.preprocessing.array_input import ArrayInput, ModelInput

Cohorts = str | Mapping[str, float]
"""One cohort, or a mixture whose weights sum to 1."""

UNLABELED = -1
"""The cohort index of a sample without a label."""


class CohortIndex:
    """A model's cohorts. Names match in any spelling, such as "gbm", "TCGA-GBM" or "Glioblastoma multiforme"."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._index_by_key = {get_cohort_key(name): index for index, name in enumerate(names)}

    def get_indices(self, names: Iterable[str]) -> np.ndarray:
        """Return the index of each name, or raise InputError."""
        names = [str(name) for name in names]
        index_by_name = {name: self._index_by_key.get(get_cohort_key(name)) for name in dict.fromkeys(names)}
        if unknown_names := [name for name, index in index_by_name.items() if index is None]:
            raise InputError(
                f"Unknown cohort {format_names(unknown_names)}. The model knows {format_names(self._names, 50)}."
            )
        return np.array([index_by_name[name] for name in names], dtype=int)

    def get_label_indices(self, data: ModelInput) -> np.ndarray:
        """Return the index of each sample's `obs["cohort"]`, or UNLABELED."""
        indices = np.full(len(data), UNLABELED)
        if isinstance(data, ArrayInput):
            return indices
        labels = get_label_column(data.obs, "cohort").to_numpy()
        is_labeled = labels != ""
        try:
            indices[is_labeled] = self.get_indices(labels[is_labeled])
        except InputError as error:
            raise InputError(
                f"The data's cohort labels do not match the model. {error} Specify the source, or drop the labels."
            ) from None
        return indices

    def build_code(self, cohorts: Cohorts) -> np.ndarray:
        """Return the code of one cohort or of a mixture, or raise InputError."""
        mixture = cohorts if isinstance(cohorts, Mapping) else {cohorts: 1.0}
        weights = [weight for weight in mixture.values() if isinstance(weight, Real) and weight >= 0]
        if len(weights) < len(mixture) or not abs(sum(weights) - 1) < 1e-4:
            raise InputError(f"Cohort weights must be non-negative numbers that sum to 1, not {dict(mixture)}.")
        one_hot_codes = np.eye(len(self._names), dtype=np.float32)[self.get_indices(mixture)]
        code: np.ndarray = np.array(weights, dtype=np.float32) @ one_hot_codes
        return code

    def format_code(self, code: np.ndarray) -> str:
        """Return "GBM" for one cohort, or "GBM=0.5,LUAD=0.5" for a mixture."""
        mixture = {name: weight for name, weight in zip(self._names, code, strict=True) if weight}
        return ",".join(name if len(mixture) == 1 else f"{name}={weight:g}" for name, weight in mixture.items())
