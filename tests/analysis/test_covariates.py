import numpy as np
import pandas as pd
import pytest

from oncolatent.analysis.covariates import score_covariates


@pytest.mark.parametrize("use_test_split", [False, True])
def test_covariates_are_scored_within_cohorts(use_test_split):
    rng = np.random.default_rng(0)
    cohorts = pd.Series(["A", "B"] * 150)
    latent = pd.DataFrame(rng.normal(size=(300, 5))).add(5 * (cohorts == "A"), axis=0)
    covariates = pd.DataFrame(
        {
            "encoded": (latent[0] + rng.normal(0, 0.1, 300)).astype(str).str.replace(".", ","),
            "cohort_effect": 10 * (cohorts == "A") + rng.normal(size=300),
            "category": np.where(latent[1] > 5 * (cohorts == "A"), "high", "low"),
            "identifier": [f"id{index}" for index in range(300)],
        }
    )
    is_test = pd.Series(np.arange(300) >= 200) if use_test_split else None
    r2 = score_covariates(latent, cohorts, covariates, is_test).groupby("covariate")["r2"].mean().to_dict()
    assert r2 == pytest.approx({"encoded": 1, "cohort_effect": 0, "category": 0.6}, abs=0.15)
