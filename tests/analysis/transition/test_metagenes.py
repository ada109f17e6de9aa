import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from sklearn.decomposition import NMF

from oncolatent.analysis.transition.metagenes import find_metagenes
from oncolatent.analysis.transition.nmf import compute_error_curve, find_elbow, fit_activations, fit_basis


def simulate_basis(rank, rng, gene_count=400):
    basis = rng.gamma(1, 1, (rank, gene_count)) * (rng.random((rank, gene_count)) < 0.25)
    return basis / np.linalg.norm(basis, axis=1, keepdims=True)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("rank", [3, 12])
def test_nmf_recovers_simulated_basis_and_rank(rank):
    rng = np.random.default_rng(rank)
    true_basis = simulate_basis(rank, rng)
    values = np.maximum(rng.gamma(0.7, 10, (200, rank)) @ true_basis + rng.normal(0, 0.05, (200, 400)), 0)
    assert find_elbow(compute_error_curve(values)) == rank
    basis = fit_basis(values, rank)
    assert (true_basis @ basis.T).max(1).min() > 0.99
    error = np.linalg.norm(values - fit_activations(values, basis) @ basis)
    assert error < 1.001 * NMF(rank, random_state=0).fit(values).reconstruction_err_


@given(arrays(float, array_shapes(min_dims=2, max_dims=2, max_side=12), elements=st.integers(0, 20)), st.integers(1, 6))
def test_nmf_is_non_negative_with_bounded_error_for_any_matrix(values, rank):
    basis = fit_basis(values, min(rank, *values.shape))
    activations = fit_activations(values, basis)
    assert (basis >= 0).all() and (activations >= 0).all()
    max_error = np.linalg.norm(values - values.mean(0)) + 0.02 * values.sum() + 1e-6
    assert np.linalg.norm(values - activations @ basis) <= max_error


def test_dominant_metagenes_follow_path_and_other_sets_do_not_affect_basis():
    rng = np.random.default_rng(0)
    true_basis = simulate_basis(3, rng)

    def simulate_set(dominant_index):
        return pd.DataFrame(5 + (rng.gamma(0.5, 4, (30, 3)) + 30 * np.eye(3)[dominant_index]) @ true_basis)

    path_sets = {"start": simulate_set(2), "middle": simulate_set(0), "end": simulate_set(1)}
    result = find_metagenes(path_sets, {"other": simulate_set(1)}, rank=3)
    assert result.dominant["metagene"].tolist() == ["M1", "M2", "M3", "M3"]
    assert (result.dominant["likeness_to_end"] > 0.9).tolist() == [False, False, True, True]
    assert (true_basis[[2, 0, 1]] @ result.weights.to_numpy()).diagonal().min() > 0.98
    pd.testing.assert_frame_equal(result.weights, find_metagenes(path_sets, {}, rank=3).weights)
