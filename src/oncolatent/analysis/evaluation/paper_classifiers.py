"""The classifiers of Table 1 in the UFDN paper."""

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from oncolatent.data.chunks import iter_row_slices
from oncolatent.models.ufdn.model import UFDN

type Predictions = dict[tuple[str, str], np.ndarray]
"""The predicted label of each test sample, by task ("cohort" or "status") and method."""


def run_paper_classifiers(
    model: UFDN,
    train_values: np.ndarray,
    train_cohorts: np.ndarray,
    train_statuses: np.ndarray,
    test_values: np.ndarray,
) -> Predictions:
    """Fit each classifier to preprocessed training samples, and predict the labels of the test samples."""
    network = model.network
    test_latent = network.encode(test_values)
    squared_errors = np.empty((len(test_values), len(network.cohort_codes)))
    for rows in iter_row_slices(*test_values.shape):
        for cohort_index, code in enumerate(network.cohort_codes):
            residuals = network.generate(test_latent[rows], code) - test_values[rows]
            squared_errors[rows, cohort_index] = np.square(residuals).sum(1)
    predicted_cohorts = np.array(model.cohorts)[squared_errors.argmin(1)]
    predictions = {
        ("cohort", "random forest"): _fit_forest(train_values, train_cohorts).predict(test_values),
        ("cohort", "UFDN-MSE"): predicted_cohorts,
    }

    has_status, is_normal = train_statuses != "", train_statuses == "normal"
    if not (is_normal.any() and (train_statuses == "tumor").any()):
        return predictions
    status_forest = _fit_forest(train_values[has_status], train_statuses[has_status])
    predictions["status", "random forest"] = status_forest.predict(test_values)
    cohort_forests = {
        cohort: _fit_forest(train_values[mask], train_statuses[mask])
        for cohort in model.cohorts
        if (mask := has_status & (train_cohorts == cohort)).any()
    }

    # The paper decodes into mesothelioma, which has no normal samples, so its forest can only predict "tumor".
    # This decodes into the cohort with the most normal samples instead.
    if two_class_cohorts := [cohort for cohort, forest in cohort_forests.items() if len(forest.classes_) == 2]:
        target = max(two_class_cohorts, key=lambda cohort: (is_normal & (train_cohorts == cohort)).sum())
        decoded = network.generate(test_latent, network.cohort_codes[model.cohorts.index(target)])
        predictions["status", "unsupervised UFDN"] = cohort_forests[target].predict(decoded)

    predicted_statuses = np.full(len(test_values), "", dtype=object)
    for cohort in cohort_forests.keys() & set(predicted_cohorts):
        mask = predicted_cohorts == cohort
        predicted_statuses[mask] = cohort_forests[cohort].predict(test_values[mask])
    predictions["status", "semi-supervised UFDN"] = predicted_statuses
    return predictions


def _fit_forest(values: np.ndarray, labels: np.ndarray) -> RandomForestClassifier:
    return RandomForestClassifier(100, max_depth=15, random_state=0, n_jobs=-1).fit(values, labels)
