import numpy as np
import pytest
from scipy.spatial.distance import cdist

from oncolatent.analysis.nearest_neighbors import ShortlistSearch, find_nearest_neighbors


@pytest.mark.parametrize("neighbor_count", [1, 5, 70, 1_000])
@pytest.mark.parametrize("reference_count", [3, 40, 700])
def test_nearest_neighbors_match_exhaustive_search(reference_count, neighbor_count):
    rng = np.random.default_rng(reference_count + neighbor_count)
    # Integer coordinates produce many tied distances.
    reference, queries = (rng.integers(-3, 4, (count, 6)).astype(np.float32) for count in (reference_count, 50))
    distances, indices = find_nearest_neighbors(reference, queries, neighbor_count)
    all_distances = cdist(queries, reference)
    np.testing.assert_allclose(distances, np.sort(all_distances)[:, :neighbor_count], atol=1e-5)
    np.testing.assert_allclose(distances, np.take_along_axis(all_distances, indices, 1), atol=1e-5)
    assert all(len(set(row)) == min(neighbor_count, reference_count) for row in indices)


def test_shortlist_search_finds_true_neighbors(ufdn, training_samples, held_out):
    reference = ufdn.preprocess(training_samples)
    queries = ufdn.preprocess(held_out[held_out.obs["cohort"] == "GBM"].copy())
    indices = ShortlistSearch(reference, ufdn.preprocessor.imputer.projection).find_neighbors(queries, 5)
    assert (indices == np.linalg.norm(queries[:, None] - reference, axis=2).argsort(1)[:, :5]).all()
