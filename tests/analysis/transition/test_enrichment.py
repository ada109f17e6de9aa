import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats

from oncolatent.analysis.transition.enrichment import compute_enrichment
from oncolatent.analysis.transition.gene_sets import GeneSetCollection


def run_enrichment(membership, weights):
    terms = pd.Series([f"t{index}" for index in range(len(membership))])
    collection = GeneSetCollection("c", terms, sparse.csr_array(membership), np.ones(len(weights), bool))
    weights = pd.Series(weights, [f"g{index}" for index in range(len(weights))])
    return compute_enrichment(collection, weights, weights.to_frame("mean")).set_index("name")


def test_only_term_with_high_weights_is_enriched():
    rng = np.random.default_rng(0)
    membership = rng.random((300, 2_000)) < 0.02
    weights = np.maximum(rng.normal(size=2_000), 0)
    weights[membership[0]] += 1.5
    weights[membership[1] & ~membership[0]] = 0
    membership[2, 4:] = False
    table = run_enrichment(membership, weights)
    assert table.index[table["enriched"]].tolist() == ["t0"] == [table.index[0]]
    assert table.loc["t1", "p_value"] > 0.9 and "t2" not in table.index
    assert table.loc["t0", "leading_genes"].startswith(f"g{(weights * membership[0]).argmax()}, ")
    assert table.loc["t0", "mean"] == pytest.approx(weights[membership[0]].mean())


@given(st.lists(st.integers(0, 6), min_size=12, max_size=60), st.integers(0, 99))
def test_distance_matches_scipy_with_tied_weights(weights, seed):
    weights = np.array(weights, float)
    is_member = np.random.default_rng(seed).permutation(len(weights)) < 6
    expected = stats.ks_2samp(weights[is_member], weights[~is_member], alternative="less", method="asymp").statistic
    assert run_enrichment(is_member[None], weights)["distance"].item() == pytest.approx(expected)
