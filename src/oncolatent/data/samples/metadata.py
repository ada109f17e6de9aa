"""The cohort, status and patient of each sample, from its labels or its TCGA barcode."""

from unicodedata import normalize

import numpy as np
import pandas as pd

from oncolatent.data.samples.tcga import (
    PATIENT_PREFIX_LENGTH,
    SAMPLE_PREFIX_LENGTH,
    get_cohort_key,
    get_cohort_name,
    parse_barcodes,
    parse_status,
)
from oncolatent.errors import InputError, format_names

STATUSES = ("tumor", "normal")


def get_sample_type_codes(obs: pd.DataFrame) -> np.ndarray:
    """Return each barcode's sample type: 1-9 for tumors, 10-19 for normals, 20-29 for controls, 0 if there is none."""
    codes = [barcode[PATIENT_PREFIX_LENGTH + 1 : SAMPLE_PREFIX_LENGTH] for barcode in parse_barcodes(obs.index)]
    return np.array([int(code or 0) for code in codes], dtype=int)


def get_label_column(obs: pd.DataFrame, name: str) -> pd.Series:
    """Return `obs[name]` as stripped strings, with "" for missing values or if the column is absent."""
    if name not in obs:
        return pd.Series("", index=obs.index, dtype=object)
    return obs[name].astype("string").str.strip().fillna("").astype(object)


def get_cohorts(obs: pd.DataFrame) -> pd.Series:
    """Return `obs["cohort"]` with one spelling per cohort: its TCGA code, or else its most frequent spelling."""
    labels = get_label_column(obs, "cohort")
    labels_by_frequency = labels.value_counts().sort_index().sort_values(ascending=False, kind="stable").index
    names_by_key: dict[str, str] = {}
    names_by_label = {
        label: names_by_key.setdefault(get_cohort_key(normalize("NFKC", label)), get_cohort_name(label))
        for label in labels_by_frequency
    }
    return labels.map(names_by_label).astype(object)


def get_patients(obs: pd.DataFrame) -> pd.Series:
    """Return each sample's patient ID: `obs["patient"]`, else the prefix of its barcode, else its own name."""
    labels = get_label_column(obs, "patient")
    patient_ids = labels.where(labels != "", obs.index.to_numpy())
    barcode_prefixes = parse_barcodes(patient_ids).str[:PATIENT_PREFIX_LENGTH]
    return barcode_prefixes.where(barcode_prefixes != "", patient_ids)


def get_statuses(obs: pd.DataFrame, strict: bool = True) -> pd.Series:
    """Return each sample's status from `obs["status"]`, else from its barcode, else "".

    An unrecognized label raises InputError if `strict`, and is otherwise returned unchanged.
    """
    labels = get_label_column(obs, "status")
    parsed = {label: parse_status(normalize("NFKC", label)) for label in labels.unique()}
    if strict and (unrecognized := [label for label, status in parsed.items() if status is None]):
        raise InputError(
            f"A status must be 'tumor' or 'normal', not {format_names(unrecognized)}. Correct or drop the column."
        )
    statuses = labels.map({label: label if status is None else status for label, status in parsed.items()})
    statuses = statuses.astype(object)
    codes = get_sample_type_codes(obs)
    barcode_statuses = np.select([(codes >= 1) & (codes <= 9), (codes >= 10) & (codes <= 19)], STATUSES, "")
    return statuses.where(statuses != "", barcode_statuses)


def standardize_labels(obs: pd.DataFrame) -> pd.DataFrame:
    """Return a copy of `obs` with canonical, categorical cohort, status and patient, completed from the barcodes."""
    obs = obs.copy()
    has_barcodes = (parse_barcodes(obs.index) != "").any()
    columns = {
        "cohort": get_cohorts(obs) if "cohort" in obs else None,
        "status": get_statuses(obs, strict=False) if "status" in obs or has_barcodes else None,
        "patient": get_patients(obs) if "patient" in obs or has_barcodes else None,
    }
    for name, labels in columns.items():
        if labels is not None:
            obs[name] = pd.Categorical(labels.mask(labels == ""))
    return obs
