"""Selection of one cohort's tumors from a dataset, by label or by a UFDN's prediction."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData

from oncolatent.data.chunks import select_samples
from oncolatent.data.matrix_checks import check_shape
from oncolatent.data.samples.metadata import STATUSES, get_cohorts, get_patients, get_statuses
from oncolatent.data.samples.tcga import get_cohort_key
from oncolatent.errors import InputError
from oncolatent.models.ufdn.model import UFDN


@dataclass(frozen=True)
class TumorSelection:
    data: AnnData
    measured_gene_mask: np.ndarray
    """Which of the model's genes the data contains. The model imputes the others."""
    predicted_count: int
    """The number of selected samples that have no cohort label and were selected by the model's prediction."""
    excluded_count: int
    """The number of samples that their labels would admit, but the model's prediction excludes."""
    trained_on_count: int | None
    """The number of selected samples from training patients, or None if the model does not store their names."""
    unusable_reasons: dict[str, str]
    """The tumors that were excluded because the model cannot interpolate them."""

    def __len__(self) -> int:
        return int(self.data.n_obs)


def resolve_labels(model: UFDN, data: AnnData) -> pd.DataFrame:
    """Return each sample's `cohort` and `status`, predicted where the label is missing.

    The table also has the original labels as `given_cohort` and `given_status`, and the boolean `trained_on`.
    """
    check_shape(data)
    statuses = get_statuses(data.obs, strict=False)
    given_labels = pd.DataFrame(
        {"cohort": get_cohorts(data.obs), "status": statuses.where(statuses.isin(STATUSES), "")}
    )
    labels = given_labels
    is_incomplete = (given_labels == "").any(axis=1).to_numpy()
    if is_incomplete.any():
        predictions = model.classify(data if is_incomplete.all() else select_samples(data, is_incomplete))
        predictions = predictions.reindex(index=given_labels.index, columns=given_labels.columns)
        labels = given_labels.where(given_labels != "", predictions.astype(object))
    table = labels.join(given_labels.add_prefix("given_"))
    training_patients = get_patients(pd.DataFrame(index=model.metadata.training_samples))
    table["trained_on"] = get_patients(data.obs).isin(training_patients) | data.obs_names.isin(training_patients.index)
    return table


def select_tumors(model: UFDN, data: AnnData, labels: pd.DataFrame, cohort: str, held_out: bool) -> TumorSelection:
    """Select the tumors of `cohort` by the table of `resolve_labels`. `held_out` excludes the training patients."""
    if held_out and not model.stores_samples:
        raise InputError(
            "The model does not store its training samples' names, so --held-out cannot exclude them. "
            "Pass only held-out samples, or train with --store-samples."
        )
    is_in_cohort = labels["cohort"].map(get_cohort_key) == get_cohort_key(cohort)
    is_unlabeled = labels["given_cohort"] == ""
    is_candidate = (
        (is_in_cohort | is_unlabeled) & (labels["given_status"] != "normal") & ~(labels["trained_on"] & held_out)
    )
    is_selected = is_candidate & is_in_cohort & (labels["status"] != "normal")
    excluded_count = int((is_candidate & ~is_selected).sum())
    unusable_reasons = {}
    if is_selected.any():
        unusable_reasons = model.embed(select_samples(data, is_selected.to_numpy())).attrs["unusable_reasons"]
        is_selected &= ~is_selected.index.isin(list(unusable_reasons))
    return TumorSelection(
        data=data[is_selected.to_numpy()].copy(),
        measured_gene_mask=model.genes.match(data.var).column_indices >= 0,
        predicted_count=int((is_selected & is_unlabeled).sum()),
        excluded_count=excluded_count,
        trained_on_count=int((is_selected & labels["trained_on"]).sum()) if model.stores_samples else None,
        unusable_reasons=unusable_reasons,
    )
