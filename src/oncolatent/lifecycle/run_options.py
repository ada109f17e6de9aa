"""Validation of the pipeline parameters that refer to labels of the data."""

from collections.abc import Mapping

from anndata import AnnData

from oncolatent.data.samples.metadata import get_cohorts
from oncolatent.data.samples.tcga import get_cohort_key
from oncolatent.errors import InputError, format_names
from oncolatent.lifecycle.registry.names import select_training_matrix
from oncolatent.models.kinds import MODEL_KINDS


def parse_transition(transition: str) -> tuple[str, str]:
    """Return the source and target cohorts of `transition`, such as "SKCM:GBM"."""
    source, _, target = (part.strip() for part in transition.partition(":"))
    if not source or not target:
        raise InputError(
            f"Invalid transition {transition!r}. Specify two cohorts with a colon between them, such as SKCM:GBM."
        )
    return source, target


def validate_run_options(matrices: Mapping[str, AnnData], batch: str, transition: str) -> None:
    """Raise InputError if a model has no matrix, `batch` is not an `obs` column, or `transition` has an absent cohort.

    Call it before training, so that a typing error is not found hours later.
    """
    for kind in MODEL_KINDS.values():
        labels = matrices[select_training_matrix(kind, matrices)].obs.columns
        if batch and "batch" in kind.pipeline_options and batch not in labels:
            raise InputError(
                f"The {kind.name.upper()}'s data has no {batch!r} label. "
                f"Available labels: {format_names(labels, 20) or 'none'}."
            )
    if not transition:
        return
    cohorts = sorted(set(get_cohorts(matrices["bulk"].obs)) - {""})
    cohort_keys = {get_cohort_key(cohort) for cohort in cohorts}
    if absent_cohorts := [name for name in parse_transition(transition) if get_cohort_key(name) not in cohort_keys]:
        raise InputError(
            f"The transition names {format_names(absent_cohorts)}, "
            f"but the data's cohorts are {format_names(cohorts, 50)}."
        )
