import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

from oncolatent import InputError, cluster
from oncolatent.analysis.cells.clustering import Clustering


def make_blobs(sizes, dimension_count=3, seed=0):
    """Return well-separated Gaussian groups, and their labels from 1."""
    groups = np.repeat(np.arange(len(sizes)), sizes)
    centers = 10 * np.pad(np.eye(dimension_count), ((0, 1), (0, 0)))
    return centers[groups] + np.random.default_rng(seed).normal(size=(len(groups), dimension_count)), groups + 1


@pytest.mark.parametrize("rule", ["auto", "density", "mixture"])
@pytest.mark.parametrize(
    ("sizes", "dimension_count"), [((300, 80, 12), 3), ((9, 8, 7), 3), ((60, 40), 1), ((200, 90), 10)]
)
def test_clusters_are_numbered_by_size(rule, sizes, dimension_count):
    latent, expected = make_blobs(sizes, dimension_count)
    np.testing.assert_array_equal(cluster(latent, rule), expected)


def test_clustering_handles_more_cells_than_landmarks():
    latent, expected = make_blobs((40_000, 9_000, 400))
    assert adjusted_rand_score(expected, cluster(latent)) > 0.999


@given(st.integers(0, 1_000), st.sampled_from([30, 200, 700]))
def test_density_clustering_keeps_single_gaussian_in_one_cluster(seed, size):
    labels = cluster(make_blobs((size,), seed=seed)[0], "density")
    assert (labels == 1).mean() > 0.75


@given(st.integers(0, 1_000), st.floats(1e-3, 1e3))
def test_labels_are_invariant_to_order_and_scale(seed, scale):
    latent, _ = make_blobs((50, 30, 10), seed=seed)
    order = np.random.default_rng(seed).permutation(len(latent))
    np.testing.assert_array_equal(cluster(latent[order] * scale), cluster(latent)[order])


def test_elongated_group_is_split_by_mixture_but_not_by_density():
    latent, expected = make_blobs((400, 100))
    latent[expected == 1, 1] *= 6
    assert adjusted_rand_score(expected, cluster(latent)) == 1
    assert cluster(latent, "mixture").max() > 2


def test_penalized_bic_is_lowest_at_true_component_count():
    assert Clustering(make_blobs((100, 100, 100, 100))[0]).mixtures.scores.idxmin() == 4


@pytest.mark.parametrize("latent", [np.zeros((1, 3)), np.zeros((20, 3)), np.eye(2)])
def test_degenerate_embedding_gives_one_cluster(latent):
    assert (cluster(latent) == 1).all()


@pytest.mark.parametrize("latent", [[[0, np.nan]], [["a", "b"]], np.empty((0, 3))])
def test_invalid_embedding_is_rejected(latent):
    with pytest.raises(InputError, match="finite numbers"):
        cluster(latent)
