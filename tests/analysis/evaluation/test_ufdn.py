import numpy as np
import pandas as pd
import pytest

import oncolatent
from oncolatent.analysis.evaluation.ufdn import compute_calibration_error, evaluate_ufdn
from oncolatent.reports.evaluation import evaluate_and_report


def test_large_split_is_subsampled_equally_per_cohort(ufdn, training_samples, held_out, monkeypatch):
    monkeypatch.setattr("oncolatent.analysis.evaluation.ufdn._MAX_TEST_SAMPLES", 3 * len(ufdn.cohorts))
    assert set(evaluate_ufdn(ufdn, training_samples, held_out).cohorts.value_counts()) == {3}


def test_default_model_meets_translation_and_reconstruction_targets(ufdn, training_samples, held_out):
    metrics = evaluate_ufdn(ufdn, training_samples, held_out).metrics
    assert metrics["arrival"] >= metrics["shift/arrival"] - 0.01
    assert metrics["identity"] > 0.8 and metrics["programs"] > metrics["shift/programs"] + 0.15
    untrained = evaluate_ufdn(oncolatent.train_ufdn(training_samples, steps=1), training_samples, held_out)
    assert metrics["reconstruction"] > 0.3 > 0 > untrained.metrics["reconstruction"]


def test_accuracy_counts_wrong_labels_and_skips_unknown_cohorts(ufdn, training_samples, held_out):
    held_out.obs["cohort"] = ["new", "LUAD", *held_out.obs["cohort"][2:]]
    result = evaluate_ufdn(ufdn, training_samples, held_out)
    assert result.metrics["cohort_accuracy"] == 1 - 1 / (held_out.n_obs - 1)
    assert result.confusion_matrix.loc["LUAD", "GBM"] == 1


def test_full_report_has_paper_classifiers_figures_and_escaped_labels(training_samples, held_out, tmp_path):
    train = training_samples.copy()
    for data in (train, held_out):
        data.obs["cohort"] = data.obs["cohort"].replace({"GBM": r"<b>$\not maths$"})
    sample_names = [*train.obs_names, *held_out.obs_names]
    covariates = pd.DataFrame({"purity": np.arange(len(sample_names))}, sample_names)
    model = oncolatent.train_ufdn(train, steps=150)
    metrics = evaluate_and_report(model, train, held_out, tmp_path, covariates, full=True)
    assert len([name for name in metrics if name.startswith("table_1/")]) == 10
    assert min(metrics[f"table_1/{method}/cohort_accuracy"] for method in ("random forest", "UFDN-MSE")) > 0.9
    assert {path.name for path in (tmp_path / "figures").iterdir()} == {
        f"{name}.{suffix}" for name in ("arrival", "confusion", "losses", "umap") for suffix in ("svg", "pdf")
    }
    html = (tmp_path / "report.html").read_text()
    assert "&lt;b&gt;" in html and "<b>" not in html and "://" not in html
    assert all(text in html for text in ("shift and rotation", "purity", "Methods"))


def test_calibration_error_is_difference_of_probability_and_accuracy():
    probabilities = pd.Series([0.9] * 10)
    indices = probabilities.index.to_series()
    assert compute_calibration_error(probabilities, indices < 9) == pytest.approx(0)
    assert compute_calibration_error(probabilities, indices < 5) == pytest.approx(0.4)
