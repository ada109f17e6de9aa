import numpy as np
import pandas as pd
import pytest

from oncolatent import InputError
from oncolatent.analysis.own_samples import analyze_samples
from oncolatent.reports.own_samples import summarize_findings, write_report


@pytest.fixture
def shifted_data(held_out):
    """Held-out samples with a per-gene offset, as if from another lab."""
    data = held_out.copy()
    data.X = data.X * np.exp2(np.random.default_rng(0).normal(size=data.n_vars))
    return data


def test_dataset_offset_is_distinguished_from_outlier_sample(ufdn, held_out, shifted_data):
    assert analyze_samples(ufdn, held_out).offset < 0.25
    shifted_data.X[3] *= np.exp2(np.random.default_rng(1).normal(0, 2, shifted_data.n_vars))
    result = analyze_samples(ufdn, shifted_data)
    assert result.offset == pytest.approx(1, abs=0.2)
    corrected_atypicality = result.predictions["atypicality_in_dataset"]
    assert result.predictions["atypicality"].median() > corrected_atypicality.median() + 25
    assert corrected_atypicality.iloc[3] > 95
    assert "whole dataset is shifted" in summarize_findings(result)[-1]


def test_alignment_to_one_cohort_corrects_other_cohorts(ufdn, held_out, shifted_data):
    expected = ufdn.preprocess(held_out)
    is_other_cohort = (held_out.obs["cohort"] != "SKCM").to_numpy()
    error_before = np.std((ufdn.preprocess(shifted_data) - expected)[is_other_cohort])
    error_after = np.std((ufdn.align(shifted_data, "skcm").X - expected)[is_other_cohort])
    assert error_after < error_before / 2


def test_alignment_requires_tumors_of_anchor_cohort(ufdn, shifted_data):
    with pytest.raises(InputError, match="at least 5 tumors of 'SKCM', and the data has 0"):
        ufdn.align(shifted_data[:10].copy(), "SKCM")
    del shifted_data.obs["cohort"]
    with pytest.raises(InputError, match="classified as tumors of 'SKCM'"):
        ufdn.align(shifted_data, "SKCM")


def test_report_escapes_sample_names_and_overwrites_only_reports(ufdn, training_samples, tmp_path):
    data = training_samples[:3].copy()
    data.obs_names = ["<script>", "=1+1", "empty"]
    data.X[2] = 0
    result = analyze_samples(ufdn, data)
    assert result.neighbors.query("rank == 1")["neighbour"].tolist() == training_samples.obs_names[:2].tolist()
    for _ in range(2):
        write_report(ufdn, result, tmp_path / "out")
    html = (tmp_path / "out" / "report.html").read_text()
    assert "&lt;script&gt;" in html and "<script>" not in html
    predictions = pd.read_csv(tmp_path / "out" / "predictions.tsv", sep="\t", index_col=0)
    assert predictions["cohort"].to_dict() == {"<script>": "GBM", "'=1+1": "GBM", "empty": "unknown"}
    (tmp_path / "out" / "report.html").write_text("<title>Another tool's report</title>")
    for directory in (tmp_path, tmp_path / "out"):
        with pytest.raises(InputError, match="contains other files"):
            write_report(ufdn, result, directory)


def test_alignment_moves_the_map_but_not_the_calls(ufdn, shifted_data):
    result = analyze_samples(ufdn, shifted_data, align_to="SKCM")
    expected = ufdn.classify(shifted_data)
    pd.testing.assert_frame_equal(result.predictions[expected.columns], expected)
    assert result.offset < 0.5


@pytest.mark.parametrize(("units", "gene_count"), [("log2-fpkm", 400), ("log2-intensity", 400), ("log2-counts", 190)])
def test_data_that_cannot_be_embedded_gets_origin_reports_without_a_map(ufdn, held_out, tmp_path, units, gene_count):
    data = held_out[:, :gene_count].copy()
    data.X, data.uns["units"] = np.log2(data.X + 1), units
    with pytest.raises(InputError) as error:
        ufdn.embed(data)
    result = analyze_samples(ufdn, data, covariates=pd.DataFrame({"purity": 0.5}, data.obs_names))
    assert result.predictions["candidate_1"].tolist() == data.obs["cohort"].tolist()
    assert summarize_findings(result)[-1].endswith(str(error.value))
    write_report(ufdn, result, tmp_path)
    assert {path.name for path in tmp_path.rglob("*.*")} == {
        "report.html",
        "predictions.tsv",
        "explanations.tsv",
        "cohorts.tsv",
    }
