"""How well an embedding predicts a per-sample covariate, such as tumor purity, within each cohort."""

import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold, cross_val_predict

_MIN_TRAIN_SAMPLES = 15
_MIN_TEST_SAMPLES = 5
_MAX_CATEGORIES = 10
_OUTPUT_COLUMNS = ["covariate", "cohort", "samples", "r2"]


def score_covariates(
    latent: pd.DataFrame, cohorts: pd.Series, covariates: pd.DataFrame, is_test: pd.Series | None = None
) -> pd.DataFrame:
    """Return the R² of a ridge regression from `latent` for each covariate and cohort.

    R² is measured on the samples that `is_test` masks, or by cross-validation if it is None. Each cohort has its own
    regression, because across cohorts the cohort label alone would explain much of the variance.
    """
    rows = []
    for name, column in covariates.items():
        all_targets = _encode_covariate(column)
        for cohort, targets in all_targets.groupby(cohorts.reindex(all_targets.index)):
            test_mask = pd.Series(True, targets.index) if is_test is None else is_test[targets.index]
            train_count = len(targets) if is_test is None else (~test_mask).sum()
            test_count = test_mask.sum()
            if train_count < _MIN_TRAIN_SAMPLES or test_count < _MIN_TEST_SAMPLES or not targets[test_mask].var().any():
                continue
            features = latent.loc[targets.index]
            regression = RidgeCV(np.geomspace(0.1, 1e4, 11))
            if is_test is None:
                folds = KFold(5, shuffle=True, random_state=0)
                predictions = cross_val_predict(regression, features, targets, cv=folds)
            else:
                predictions = regression.fit(features[~test_mask], targets[~test_mask]).predict(features[test_mask])
            r2 = r2_score(targets[test_mask], predictions, multioutput="variance_weighted")
            rows.append([name, cohort, test_count, r2])
    return pd.DataFrame(rows, columns=_OUTPUT_COLUMNS)


def _encode_covariate(column: pd.Series) -> pd.DataFrame:
    """Return the non-missing values as numbers or one-hot columns, or an empty table for free text and identifiers."""
    text = column.dropna().astype(str)
    text = text[text != ""]
    numbers = pd.to_numeric(text.str.replace(",", "."), errors="coerce")
    if np.isfinite(numbers).mean() > 0.5:
        return numbers[np.isfinite(numbers)].to_frame()
    return pd.get_dummies(text, dtype=float) if text.nunique() <= _MAX_CATEGORIES else pd.DataFrame()
