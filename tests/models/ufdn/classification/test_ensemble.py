"""The classifier on simulated samples from other platforms and biopsy sites."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

import oncolatent
from oncolatent import InputError
from oncolatent.models.ufdn.classification.panel import map_quantiles
from oncolatent.models.ufdn.classification.row_statistics import compute_row_quantiles

GENE_COUNT = 600
MARKER_COUNT = 40
GROUPS = [("BRCA", "tumor"), ("SKCM", "tumor"), ("CHOL", "tumor"), ("CHOL", "normal")]
UNSEEN_GROUP = len(GROUPS)
LIVER_GROUP = 3
ACUTE_PHASE_GENES = slice(120, 126)
ACUTE_PHASE_FACTOR = 64


def simulate_group(group_index, sample_count, seed=1):
    """Return linear values. Each group has its own markers, which are almost silent elsewhere."""
    levels = np.random.default_rng(0).normal(8, 1.5, GENE_COUNT)
    levels[: (UNSEEN_GROUP + 1) * MARKER_COUNT] = 2
    levels[group_index * MARKER_COUNT :][:MARKER_COUNT] = 12
    return np.exp2(levels + np.random.default_rng([seed, group_index]).normal(0, 0.5, (sample_count, GENE_COUNT)))


def build_data(values, units="counts"):
    obs = pd.DataFrame(index=[f"sample{index}" for index in range(len(values))])
    var = pd.DataFrame(index=[f"GENE{index}" for index in range(GENE_COUNT)])
    return AnnData(np.float32(values), obs, var, uns={"units": units})


@pytest.fixture(scope="module")
def model():
    data = build_data(np.vstack([simulate_group(index, 20, seed=0) for index in range(len(GROUPS))]))
    data.X[-1, ACUTE_PHASE_GENES] *= ACUTE_PHASE_FACTOR
    data.obs[["cohort", "status"]] = np.repeat(GROUPS, 20, axis=0)
    return oncolatent.train_ufdn(data, steps=120)


@pytest.fixture
def tumors():
    return np.vstack([simulate_group(index, 5) for index in range(3)])


def convert_to_tpm(counts):
    rates = counts / np.exp2(np.random.default_rng(2).normal(size=GENE_COUNT))
    return 1e6 * rates / rates.sum(1, keepdims=True)


@pytest.mark.parametrize(
    ("units", "convert"),
    [
        ("tpm", convert_to_tpm),
        ("fpkm", lambda counts: convert_to_tpm(counts) / 3),
        ("log2-tpm", lambda counts: np.log2(1 + convert_to_tpm(counts))),
        ("ln-counts", np.log1p),
        ("log2-intensity", lambda counts: 0.5 * np.log2(300 + convert_to_tpm(counts)) + 2),
    ],
)
def test_any_units_are_classified_without_gene_lengths(model, tumors, units, convert):
    predictions = model.classify(build_data(convert(tumors), units))
    assert predictions["cohort"].tolist() == np.repeat(["BRCA", "SKCM", "CHOL"], 5).tolist()


def test_centered_values_are_rejected(model, tumors):
    with pytest.raises(InputError, match="not 'relative'"):
        model.classify(build_data(np.log2(tumors) - 8, "relative"))


def test_confidence_falls_with_coverage_until_the_limit(model, tumors):
    data, order = build_data(tumors), np.random.default_rng(0).permutation(GENE_COUNT)
    complete, partial = model.classify(data), model.classify(data[:, order[:270]].copy())
    assert partial["cohort"].equals(complete["cohort"]) and np.allclose(partial["coverage"], 0.45)
    assert (partial["cohort_probability"] < complete["cohort_probability"]).mean() > 0.8
    with pytest.raises(InputError, match="minimum 40%"):
        model.classify(data[:, order[:200]].copy())


@pytest.mark.parametrize("liver_fraction", [0.2, 0.6])
def test_liver_metastasis_gets_its_origin_and_host(model, liver_fraction):
    biopsies = (1 - liver_fraction) * simulate_group(0, 8) + liver_fraction * simulate_group(LIVER_GROUP, 8)
    predictions = model.classify(build_data(biopsies))
    assert set(map(tuple, predictions[["cohort", "status", "host_tissue"]].to_numpy())) == {("BRCA", "tumor", "liver")}
    np.testing.assert_allclose(predictions["host_fraction"], liver_fraction, rtol=0.25)


def test_host_genes_within_range_of_normal_samples_do_not_contradict_call(model):
    inflamed_liver = simulate_group(LIVER_GROUP, 1)
    inflamed_liver[0, ACUTE_PHASE_GENES] *= ACUTE_PHASE_FACTOR
    predictions = model.classify(build_data(0.7 * simulate_group(0, 1) + 0.3 * inflamed_liver))
    assert predictions["cohort"].tolist() == ["BRCA"]


def test_pure_samples_have_no_host(model, tumors):
    predictions = model.classify(build_data(np.vstack([tumors, simulate_group(LIVER_GROUP, 5)])))
    assert set(predictions["host_tissue"]) == {""} and predictions["host_fraction"].isna().all()
    assert set(predictions["cohort_name"][-5:]) == {"Normal liver"} and model.host_tissues == ["liver"]


@pytest.mark.parametrize("liver_fraction", [0, 0.7])
def test_unseen_type_is_unknown_even_in_liver(model, liver_fraction):
    biopsies = (1 - liver_fraction) * simulate_group(UNSEEN_GROUP, 8) + liver_fraction * simulate_group(LIVER_GROUP, 8)
    predictions = model.classify(build_data(biopsies))
    assert set(predictions["cohort"]) == {"unknown"} and "normal" not in set(predictions["status"])
    assert predictions["candidate_1_probability"].max() < 0.1


def test_unknown_reason_names_unexpected_genes(model):
    values = np.maximum(simulate_group(0, 1), simulate_group(UNSEEN_GROUP, 1))
    values[0, 165] = 1e6
    (reason,) = model.classify(build_data(values))["unknown_reason"]
    assert "Breast invasive carcinoma, but the sample expresses unexpected genes (GENE165, " in reason


def test_quantile_mapping_depends_only_on_order():
    intensities = np.float32([[3, np.nan, 1, 2], [900, np.nan, 5, 7]])
    mapped = map_quantiles(intensities, np.float32([10, 99, 30, 20]))
    np.testing.assert_array_equal(mapped, [[30, np.nan, 10, 20]] * 2)


def test_row_quantiles_match_numpy_and_skip_nan():
    rng = np.random.default_rng(0)
    values = np.where(rng.random((50, 9)) < 0.3, np.nan, rng.normal(size=(50, 9)))
    expected = np.nanquantile(values, 0.5, axis=1, method="higher")
    np.testing.assert_array_equal(compute_row_quantiles(values, 0.5), expected)
    assert np.isnan(compute_row_quantiles(np.full((1, 3), np.nan), 0.25))
