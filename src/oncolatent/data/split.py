"""Deterministic assignment of samples to the train (70%), test (20%) and validation (10%) splits."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass

import pandas as pd
from anndata import AnnData

from oncolatent.data.chunks import select_samples
from oncolatent.data.samples.metadata import get_patients
from oncolatent.errors import InputError

EXCLUDED_SPLIT = "set aside"
"""The split of samples that validation excluded. A released value of the stored split tables."""

# With fewer samples, sampling variance would mask a model that is clearly worse.
_MIN_GATE_SAMPLES = 200


@dataclass(frozen=True)
class SplitData:
    """The samples that a model was trained on, and those on which the promotion gate scores it."""

    train: AnnData
    held_out: AnnData


def is_split_by_patient(matrix_name: str) -> bool:
    """Return False for cells, which often come from too few patients to hold any out."""
    return matrix_name == "bulk"


def get_split_name(key: str) -> str:
    """Return "train", "test" or "validation" for a patient ID or cell name."""
    # Split on a hash of the key, so that the assignment is stable across releases.
    bucket = int.from_bytes(hashlib.sha256(key.encode()).digest()[:8]) % 10
    return "train" if bucket < 7 else "test" if bucket < 9 else "validation"


def split_by_patient(data: AnnData) -> pd.Series:
    """Return each sample's split, which is the same for all samples of one patient."""
    return get_patients(data.obs).map(get_split_name).rename("split")


def split_by_cell(data: AnnData) -> pd.Series:
    """Return each cell's split, from its name."""
    return data.obs_names.to_series().map(get_split_name).rename("split")


def assign_splits(data: AnnData, matrix_name: str, excluded_samples: Collection[str]) -> pd.Series:
    """Split the "bulk" matrix by patient and any other by cell, and mark `excluded_samples` as EXCLUDED_SPLIT."""
    splits = split_by_patient(data) if is_split_by_patient(matrix_name) else split_by_cell(data)
    return splits.mask(data.obs_names.isin(list(excluded_samples)), EXCLUDED_SPLIT)


def select_split(data: AnnData, splits: pd.Series, split_name: str) -> AnnData:
    """Copy the samples of one split, or raise InputError if it is empty."""
    is_selected = (splits == split_name).to_numpy()
    if not is_selected.any():
        raise InputError(f"The {split_name} split is empty, because the data has too few patients. Add more patients.")
    return select_samples(data, is_selected)


def select_gate_samples(data: AnnData, splits: pd.Series) -> AnnData:
    """Copy the samples on which the promotion gate compares models.

    These are the validation split, so that model selection does not bias the test metrics. The test split is added
    if the validation split has fewer than _MIN_GATE_SAMPLES samples.
    """
    is_large_enough = (splits == "validation").sum() >= _MIN_GATE_SAMPLES
    split_names = ["validation"] if is_large_enough else ["validation", "test"]
    return select_samples(data, splits.isin(split_names).to_numpy())


def exclude_training_patients(
    held_out: AnnData, train: AnnData, training_sample_names: Collection[str], by_patient: bool = True
) -> AnnData:
    """Copy `held_out` without the patients of `training_sample_names`, on which some model was trained.

    A training sample's patient is derived both from its name and from its current label in `held_out` or `train`.
    Without `by_patient`, only the named samples are removed.
    """
    if not by_patient:
        return select_samples(held_out, ~held_out.obs_names.isin(list(training_sample_names)))
    patients = pd.concat([get_patients(held_out.obs), get_patients(train.obs)])
    patients_from_names = get_patients(pd.DataFrame(index=pd.Index([*training_sample_names], dtype=object)))
    training_patients = {*patients_from_names, *patients[patients.index.isin(patients_from_names.index)]}
    return select_samples(held_out, ~patients[held_out.obs_names].isin(training_patients).to_numpy())
