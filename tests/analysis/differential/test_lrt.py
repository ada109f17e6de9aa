import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import oncolatent
from oncolatent import InputError
from oncolatent.analysis.differential.lrt import differential_expression
from oncolatent.data.simulation import simulate_bulk


def simulate_null_groups(group_size, seed=0, gene_count=2_000):
    """Return negative binomial counts with unequal library sizes and no difference between groups "a" and "b"."""
    rng = np.random.default_rng(seed)
    means = np.exp2(rng.normal(6, 2, gene_count) + rng.normal(0, 0.7, (2 * group_size, 1)))
    dispersions = rng.lognormal(-2, 0.4, gene_count)
    counts = rng.poisson(means * rng.gamma(1 / dispersions, dispersions, means.shape))
    sample_names = [f"s{index}" for index in range(2 * group_size)]
    obs = pd.DataFrame({"group": ["a"] * group_size + ["b"] * group_size}, index=sample_names)
    return AnnData(counts.astype(float), obs=obs, uns={"units": "counts"})


def compare_groups(data):
    return differential_expression(data, "group", "a", "b")


def test_results_match_edger_on_simulated_data():
    data = simulate_bulk(cohort_count=2, patient_count=4, gene_count=600)
    data = data[data.obs_names.str.endswith("01A")].copy()
    data.X[:4, 0] = 0
    result = differential_expression(data, "cohort", "SIM1", "sim2").head(5)
    # Computed with edgeR 3.40.2, by the script in benchmarks/quality/transition.py.
    assert result["log2_fold_change"].tolist() == pytest.approx([11.465, 2.760, 1.071, 0.107, -0.222], abs=0.002)
    assert np.log(result["p_value"]).tolist() == pytest.approx(np.log([1.3e-25, 8e-8, 0.165, 0.862, 0.714]), rel=0.03)


def test_results_match_edger_on_tcga(real_data):
    data = oncolatent.read(real_data / "tcga" / "raw_counts.h5ad")
    edger = pd.read_csv(real_data / "tcga" / "edger_skcm_vs_gbm.tsv.gz", sep="\t", index_col=0)
    result = differential_expression(data, "cohort", "SKCM", "GBM")
    assert result.index.equals(edger.index)
    assert result["log2_fold_change"].corr(edger["log2_fold_change"]) > 0.999
    is_significant, expected = (table["p_value"] < 0.05 / len(table) for table in (result, edger))
    assert (is_significant & expected).sum() / (is_significant | expected).sum() >= 0.97

    data = data[data.obs["cohort"].isin(["SKCM", "GBM"])].copy()
    data.obs["group"] = np.random.default_rng(0).permutation(["a", "b"] * 40)
    assert compare_groups(data)["significant"].sum() <= 10


@pytest.mark.parametrize("group_size", [3, 20])
def test_p_values_are_calibrated_and_detect_changed_genes(group_size):
    data = simulate_null_groups(group_size)
    data.X[group_size:, :50] *= 16
    result = compare_groups(data)
    is_changed = result.index.astype(int) < 50
    assert result["significant"][is_changed].mean() > 0.9 and result["significant"][~is_changed].sum() <= 1
    assert 0.03 < (result["p_value"][~is_changed] < 0.05).mean() < 0.08
    assert result["log2_fold_change"][is_changed].median() == pytest.approx(4, abs=0.2)


def test_few_outlier_samples_do_not_make_gene_significant():
    data = simulate_null_groups(30)
    data.X[:, 0] = 20
    data.X[-3:, 0] = 200_000
    gene = compare_groups(data).loc["0"]
    assert gene["lrt_p_value"] < 1e-10 and gene["p_value"] > 0.01 and not gene["significant"]


@given(st.integers(2, 6), st.integers(1, 300), st.integers(0, 1_000))
def test_swapping_groups_only_negates_fold_changes(group_size, gene_count, seed):
    data = simulate_null_groups(group_size, seed, gene_count)
    data.X[:, 0] += 1
    data.X[:group_size, 1::7] = 0
    result, swapped = compare_groups(data), differential_expression(data, "group", "b", "a")
    assert np.isfinite(result.to_numpy(float)).all()
    np.testing.assert_allclose(result["log2_fold_change"], -swapped["log2_fold_change"], atol=1e-3)
    np.testing.assert_allclose(result["p_value"], swapped["p_value"], atol=1e-3)


def test_result_is_independent_of_input_representation():
    data = simulate_null_groups(4, gene_count=300)
    data.obs["dose"] = [0.0] * 4 + [1.0] * 4
    expected = compare_groups(data)
    log_data = AnnData(np.log2(1 + data.X), obs=data.obs, uns={"units": "log2-counts"})
    for result in (
        compare_groups(log_data),
        compare_groups(AnnData(sparse.csr_matrix(data.X), obs=data.obs)),
        differential_expression(data, "dose", 0, 1),
    ):
        pd.testing.assert_frame_equal(result, expected, atol=1e-2, rtol=0)
    data.X[0, 5], data.uns["empty_cells"] = np.nan, True
    assert expected.index.difference(compare_groups(data).index).tolist() == ["5"]


def test_invalid_groups_and_counts_are_rejected():
    data = simulate_null_groups(2, gene_count=100)
    for arguments, message in [
        ((data, "tissue", "a", "b"), "no label 'tissue'. Available labels: 'group'"),
        ((data, "group", "a", "c"), "No sample has group 'c'. Available values: 'a', 'b'"),
        ((data, "group", "a", "a"), "two different groups"),
        ((data[1:3], "group", "a", "b"), "one sample per group"),
        ((AnnData(data.X + 0.5, obs=data.obs, uns={"units": "fpkm"}), "group", "a", "b"), "requires counts"),
        ((AnnData(data.X * [[1], [0], [1], [1]], obs=data.obs), "group", "a", "b"), "no reads: 's1'"),
    ]:
        with pytest.raises(InputError, match=message):
            differential_expression(*arguments)
