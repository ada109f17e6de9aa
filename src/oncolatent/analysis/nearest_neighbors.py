"""Euclidean nearest-neighbor search: exact on principal components, and approximate on all genes."""

import numpy as np

from oncolatent.data.chunks import iter_cache_sized_slices, iter_row_slices
from oncolatent.models.dense import Dense

_SHORTLIST_SIZE_FACTOR = 3
_THRESHOLD_COLUMN_STRIDE = 32


def find_nearest_neighbors(
    reference: np.ndarray, queries: np.ndarray, neighbor_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the distances and the row indices of each query's neighbors in `reference`, nearest first."""
    # The service calls this for each request. On 9,000 × 128 references, scikit-learn's NearestNeighbors takes 1.2 to
    # 1.5 times as long and is slow to import. SciPy's cdist and KDTree take over 10 times as long for 100 queries.
    neighbor_count = min(neighbor_count, len(reference))
    # The squared distance minus the query's squared norm, which does not affect the ranking.
    ranking_layer = Dense(-2 * reference.T, np.square(reference).sum(1))
    distances = np.empty((len(queries), neighbor_count))
    indices = np.empty((len(queries), neighbor_count), dtype=int)
    values_per_query = max(2 * len(reference), 2 * neighbor_count * reference.shape[1])
    for rows in iter_row_slices(len(queries), values_per_query):
        candidates = _find_smallest_columns(ranking_layer(queries[rows]), neighbor_count)
        exact_distances = np.linalg.norm(reference[candidates] - queries[rows, None], axis=2)
        order = exact_distances.argsort(1, kind="stable")
        indices[rows] = np.take_along_axis(candidates, order, 1)
        distances[rows] = np.take_along_axis(exact_distances, order, 1)
    return distances, indices


def _find_smallest_columns(values: np.ndarray, count: int) -> np.ndarray:
    """Return the column indices of the `count` smallest values of each row."""
    # An upper bound from a subset of the columns avoids partitioning all of them.
    subset = values[:, :: min(_THRESHOLD_COLUMN_STRIDE, values.shape[1] // count)]
    thresholds = np.partition(subset, count - 1, axis=1)[:, count - 1, None]
    rows, columns = np.divmod(np.flatnonzero(values <= thresholds), values.shape[1])
    sorted_columns = columns[np.lexsort((values[rows, columns], rows))]
    row_starts = rows.searchsorted(np.arange(len(values)))
    return sorted_columns[row_starts[:, None] + np.arange(count)]


class ShortlistSearch:
    """Approximate search on all genes: candidates are shortlisted on principal components, then ranked exactly.

    All queries of a call share one shortlist, so it is fastest for queries that are close to each other. For those,
    scikit-learn's exhaustive search takes over 20 times as long (4,000 reference samples of 17,000 genes).
    """

    def __init__(self, reference: np.ndarray, projection: Dense) -> None:
        self._reference = reference
        self._projection = projection
        self._mean = reference.mean(0)
        self._projected_mean = projection(self._mean)
        self._projected_reference = projection(reference) - self._projected_mean
        centered_chunks = (reference[rows] - self._mean for rows in iter_cache_sized_slices(*reference.shape))
        self._squared_norms = np.concatenate([np.vecdot(chunk, chunk) for chunk in centered_chunks])

    def find_neighbors(self, queries: np.ndarray, neighbor_count: int) -> np.ndarray:
        """Return the row indices of each query's neighbors in the reference, nearest first."""
        # Both kinds of distance are squared and omit the query's norm, which does not affect the ranking.
        projected_queries = self._projection(queries) - self._projected_mean
        approximate_distances = self._squared_norms - 2 * projected_queries @ self._projected_reference.T
        candidate_count = min(_SHORTLIST_SIZE_FACTOR * neighbor_count, len(self._reference))
        candidates = np.argpartition(approximate_distances, candidate_count - 1, axis=1)[:, :candidate_count]
        shortlist = np.unique(candidates)

        centered_queries = queries - self._mean
        shortlist_chunks = (shortlist[rows] for rows in iter_row_slices(len(shortlist), queries.shape[1]))
        dot_products = np.hstack([centered_queries @ self._reference[chunk].T for chunk in shortlist_chunks])
        dot_products = dot_products - (centered_queries @ self._mean)[:, None]
        exact_distances = self._squared_norms[shortlist] - 2 * dot_products
        return shortlist[np.argsort(exact_distances, axis=1)[:, :neighbor_count]]
