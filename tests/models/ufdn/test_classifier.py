from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import oncolatent
from oncolatent import InputError
from oncolatent.data.simulation import simulate_bulk

CANDIDATE_PROBABILITIES = [f"candidate_{rank}_probability" for rank in (1, 2, 3)]


def test_classify_predicts_cohort_and_status_of_held_out_patients(ufdn, held_out):
    predictions = ufdn.classify(held_out)
    expected_statuses = ["normal" if name.endswith("11A") else "tumor" for name in held_out.obs_names]
    assert predictions["cohort"].tolist() == held_out.obs["cohort"].tolist()
    assert predictions["status"].tolist() == expected_statuses
    assert predictions[["cohort_probability", "status_probability"]].stack().between(0.5, 1).all()


def test_cohort_excluded_from_training_is_unknown_and_atypical(training_samples, held_out):
    model = oncolatent.train_ufdn(training_samples[training_samples.obs["cohort"] != "LUAD"].copy(), steps=200)
    predictions, is_unseen = model.classify(held_out), held_out.obs["cohort"] == "LUAD"
    is_unknown = predictions["cohort"] == "unknown"
    assert is_unknown[is_unseen].mean() >= 0.8 and not is_unknown[~is_unseen].any()
    assert predictions["unknown_reason"][is_unknown].str.contains("cannot name").all()
    assert predictions["candidate_1"].isin(["GBM", "SKCM"]).all() and set(predictions["candidate_3"]) == {""}
    assert model.embed(held_out).notna().all(axis=None)
    medians = predictions["atypicality"].groupby(is_unseen).median()
    assert 10 < medians[False] < 80 and medians[True] > 99


@pytest.mark.parametrize(
    "corrupt_values",
    [
        pytest.param(lambda rng, values: rng.permuted(values, axis=1), id="shuffled"),
        pytest.param(lambda rng, values: rng.poisson(50, values.shape), id="noise"),
        pytest.param(lambda rng, values: rng.poisson(40 * values / values.sum(1, keepdims=True)), id="40-reads"),
        pytest.param(lambda rng, values: np.zeros_like(values), id="zeros"),
    ],
)
def test_only_out_of_distribution_profiles_are_unknown(ufdn, held_out, corrupt_values):
    held_out.X[:10] = corrupt_values(np.random.default_rng(0), held_out.X[:10])
    predictions = ufdn.classify(held_out)
    assert (predictions["cohort"] == "unknown").tolist() == [index < 10 for index in range(held_out.n_obs)]
    assert predictions["cohort_probability"][:10].isna().all() and set(predictions["status"][:10]) == {"unknown"}
    assert (predictions["unknown_reason"][:10] != "").all() and set(predictions["candidate_1"][:10]) == {""}
    assert set(ufdn.explain_predictions(held_out, 1)["sample"]) == set(held_out.obs_names[10:])


def test_status_is_unknown_after_training_without_normals(bulk):
    tumors = bulk[bulk.obs_names.str.endswith("01A")].copy()
    assert set(oncolatent.train_ufdn(tumors, steps=2).classify(bulk)["status"]) == {"unknown"}


def test_candidates_are_ranked_and_named(ufdn, held_out):
    predictions = ufdn.classify(held_out)
    probabilities = predictions[CANDIDATE_PROBABILITIES].to_numpy()
    assert (np.diff(probabilities) <= 0).all() and (probabilities.sum(1) <= 1).all()
    assert (predictions[["candidate_1", "candidate_2", "candidate_3"]].nunique(axis=1) == 3).all()
    names = predictions.groupby(["cohort", "status"])["cohort_name"].unique()
    assert names["LUAD", "tumor"] == ["Lung adenocarcinoma"] and names["LUAD", "normal"] == ["Normal lung"]
    assert ufdn.cohort_names["GBM"] == "Glioblastoma multiforme"


def test_prediction_does_not_depend_on_other_samples(ufdn, held_out):
    held_out.X[1] = 0
    alone = pd.concat([ufdn.classify(held_out[[index]].copy()) for index in range(3)])
    pd.testing.assert_frame_equal(alone, ufdn.classify(held_out)[:3], rtol=1e-4)


def test_explanation_names_gene_that_was_changed(ufdn, held_out):
    sample = held_out[:1].copy()
    explanation = ufdn.explain_predictions(sample, gene_count=5)
    assert explanation["rank"].tolist() == [1, 2, 3, 4, 5] * 2
    assert ((explanation["contribution"] > 0) == (explanation["direction"] == "for")).all()
    assert set(explanation["candidate"]) == {sample.obs["cohort"].iloc[0]}
    marker = explanation.query("direction == 'for' and expression == 'high'")["gene"].iloc[0]
    sample.X[0, sample.var_names.get_loc(marker)] = 0
    changed = ufdn.explain_predictions(sample, gene_count=5).set_index("gene").loc[marker]
    assert (changed["direction"], changed["expression"]) == ("against", "low")
    with pytest.raises(InputError, match="gene_count"):
        ufdn.explain_predictions(sample, gene_count=0)


def test_format1_classifier_returns_same_columns_and_explains_its_logits(ufdn, held_out):
    model = oncolatent.load(Path(__file__).parents[1] / "format1" / "ufdn")
    samples = simulate_bulk(cohort_count=2, patient_count=18, gene_count=60)
    predictions = model.classify(samples)
    assert predictions.columns.equals(ufdn.classify(held_out).columns) and model.host_tissues == []
    assert predictions["candidate_1"].tolist() == samples.obs["cohort"].tolist()
    # With two cohorts, the contributions sum to the log odds, less those of the mean profile.
    totals = model.explain_predictions(samples, 60).groupby("sample")["contribution"].sum()[samples.obs_names]
    log_odds = np.log(predictions["candidate_1_probability"] / predictions["candidate_2_probability"])
    assert (totals - log_odds).groupby(predictions["cohort"]).std().max() < 1e-3
