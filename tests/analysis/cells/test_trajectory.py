import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import spearmanr
from sklearn.metrics import adjusted_rand_score

from oncolatent.analysis.cells.trajectory import infer_trajectory

CELL_COUNT = 600
ALL_CELLS = np.ones(CELL_COUNT, dtype=bool)
ARM_DIRECTIONS = np.array([[1, 0, 0], [-0.5, 0.87, 0], [-0.5, -0.87, 0]])


def sample_cells(seed):
    """Return each cell's time, arm index and noise vector."""
    rng = np.random.default_rng(seed)
    return rng.random(CELL_COUNT), rng.integers(3, size=CELL_COUNT), rng.normal(0, 0.06, (CELL_COUNT, 3))


@given(st.integers(0, 1_000))
def test_curve_gives_chain_with_monotonic_pseudotime(seed):
    time, _, noise = sample_cells(seed)
    latent = np.column_stack([np.cos(4 * time), np.sin(4 * time), 0 * time]) + noise
    trajectory = infer_trajectory(latent, ALL_CELLS, None)
    assert trajectory.shape == "chain"
    assert abs(spearmanr(trajectory.pseudotime, time).statistic) > 0.98


@given(st.integers(0, 1_000))
def test_bifurcation_gives_trunk_and_two_branches(seed):
    time, arm, noise = sample_cells(seed)
    trajectory = infer_trajectory(ARM_DIRECTIONS[arm] * time[:, None] + noise, ALL_CELLS, (arm == 0) & (time > 0.9))
    assert (trajectory.shape, trajectory.parents) == ("branching", {1: 0, 2: 1, 3: 1})
    assert adjusted_rand_score(arm[time > 0.4], trajectory.branch_labels[time > 0.4]) > 0.95
    assert spearmanr(trajectory.pseudotime, np.where(arm == 0, -time, time)).statistic > 0.95


def test_root_in_middle_of_chain_gives_two_branches():
    time, _, noise = sample_cells(0)
    trajectory = infer_trajectory(np.outer(2 * time, ARM_DIRECTIONS[0]) + noise, ALL_CELLS, np.abs(time - 0.5) < 0.05)
    assert (trajectory.shape, len(trajectory.parents)) == ("branching", 3)


@pytest.mark.parametrize("latent", [sample_cells(0)[2], np.zeros((CELL_COUNT, 3))])
def test_isotropic_or_constant_embedding_is_unstructured(latent):
    assert infer_trajectory(latent, ALL_CELLS, None).shape == "cloud"
