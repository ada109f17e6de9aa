"""Labels that a classifier contradicts far more often than expected, which a mean over all cohorts would hide."""

from dataclasses import dataclass

import pandas as pd
from anndata import AnnData
from scipy.stats import betabinom

from oncolatent.data.samples.metadata import STATUSES, get_cohorts, get_statuses
from oncolatent.data.samples.tcga import get_cohort_key
from oncolatent.models.ufdn.model import UFDN

_MIN_ERROR_RATE_INCREASE = 0.2
_MIN_ERROR_COUNT = 3
# Small, because a release has dozens of labels, each of which is tested.
_MAX_P_VALUE = 0.001
# The beta prior of a label's error rate, with a mean of 1 in 8. It matters only for a label with few baseline samples.
_PRIOR_ERROR_COUNT, _PRIOR_CORRECT_COUNT = 0.25, 1.75


@dataclass(frozen=True)
class Disagreement:
    """The samples of one label that a model predicts as another."""

    label: str
    sample_count: int
    """The number of samples with the label."""
    predictions: dict[str, str]
    """The prediction for each sample whose label the model contradicts."""


def predict_labels(model: UFDN, data: AnnData, train: AnnData) -> pd.DataFrame:
    """Return the `label`, `prediction` and `is_error` of each sample's cohort, and of its status.

    Only the model's cohorts and the statuses in `train` are included, since it cannot predict another label.
    """
    cohorts, statuses = get_cohorts(data.obs), get_statuses(data.obs)
    has_known_cohort = cohorts.map(get_cohort_key).isin({get_cohort_key(name) for name in model.cohorts})
    classification = model.classify(data)
    # The first candidate, since classifiers differ in how readily they answer "unknown".
    predicted_cohorts = classification["candidate_1"].replace("", "unknown")
    has_known_status = statuses.isin(set(get_statuses(train.obs))) & (statuses != "")
    table = pd.concat(
        [
            pd.DataFrame({"label": cohorts, "prediction": predicted_cohorts})[has_known_cohort],
            pd.DataFrame({"label": statuses, "prediction": classification["status"]})[
                has_known_cohort & has_known_status & classification["status"].isin(STATUSES)
            ],
        ],
        keys=["cohort", "status"],
        names=["column", "sample"],
    ).astype(object)
    label_keys = table["label"].map(get_cohort_key)
    return table.assign(key=label_keys, is_error=label_keys != table["prediction"].map(get_cohort_key))


def find_disagreements(predictions: pd.DataFrame, baseline: pd.DataFrame) -> tuple[Disagreement, ...]:
    """Return the labels whose error rate is clearly higher in `predictions` than in `baseline`, largest first.

    Both tables are results of `predict_labels`. The baseline accounts for cohorts that are always confused.
    """
    baseline_errors = dict(list(baseline.groupby(["column", "key"])["is_error"]))
    disagreements = []
    for group_key, group in predictions.groupby(["column", "key"]):
        errors, expected_errors = group[group["is_error"]], baseline_errors.get(group_key, pd.Series([], dtype=bool))
        rate_increase = len(errors) / len(group) - expected_errors.sum() / max(len(expected_errors), 1)
        p_value = betabinom.sf(
            len(errors) - 1,
            len(group),
            _PRIOR_ERROR_COUNT + expected_errors.sum(),
            _PRIOR_CORRECT_COUNT + (~expected_errors).sum(),
        )
        if len(errors) >= _MIN_ERROR_COUNT and rate_increase >= _MIN_ERROR_RATE_INCREASE and p_value <= _MAX_P_VALUE:
            sample_predictions = errors["prediction"].droplevel("column").to_dict()
            disagreements.append(Disagreement(group["label"].iloc[0], len(group), sample_predictions))
    return tuple(sorted(disagreements, key=lambda disagreement: -len(disagreement.predictions)))
