"""The connected k-nearest-neighbor graph of a subsample of cells, on which clusters and trajectories are computed."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from oncolatent.analysis.sampling import subsample_indices

_MAX_LANDMARKS = 5_000


class Edges(NamedTuple):
    """Parallel arrays of landmark indices and Euclidean lengths."""

    starts: np.ndarray
    ends: np.ndarray
    lengths: np.ndarray


@dataclass(frozen=True)
class Landmarks:
    """A subsample of at most _MAX_LANDMARKS points of an embedding."""

    points: np.ndarray

    @classmethod
    def from_latent(cls, latent: np.ndarray) -> "Landmarks":
        # Sorting makes the result independent of the order of the cells.
        points = latent[np.lexsort(latent.T[::-1])].astype(float)
        return cls(points[subsample_indices(np.arange(len(points)), _MAX_LANDMARKS)])

    def __len__(self) -> int:
        return len(self.points)

    @cached_property
    def kd_tree(self) -> KDTree:
        return KDTree(self.points)

    def find_nearest(self, points: np.ndarray) -> np.ndarray:
        """Return the index of the nearest landmark of each point."""
        return self.kd_tree.query(points)[1]

    def build_edges(self, neighbor_count: int) -> Edges:
        """Return the edges from each landmark to its neighbors, and the shortest edges that connect the graph."""
        # Each landmark is its own nearest neighbor.
        query_count = min(neighbor_count + 1, len(self))
        starts = np.repeat(np.arange(len(self)), query_count)
        ends = self.kd_tree.query(self.points, query_count)[1].ravel()
        while True:
            graph = sparse.coo_array((np.ones(len(starts)), (starts, ends)), shape=(len(self), len(self)))
            component_count, labels = connected_components(graph, directed=False)
            if component_count == 1:
                return Edges(starts, ends, np.linalg.norm(self.points[starts] - self.points[ends], axis=1))
            new_edges = np.array([self._find_shortest_cut_edge(labels == label) for label in range(component_count)])
            starts, ends = np.append(starts, new_edges[:, 0]), np.append(ends, new_edges[:, 1])

    def _find_shortest_cut_edge(self, mask: np.ndarray) -> tuple[int, int]:
        """Return the closest pair of a landmark inside `mask` and a landmark outside it."""
        distances, outside_indices = KDTree(self.points[~mask]).query(self.points[mask])
        shortest = distances.argmin()
        return np.flatnonzero(mask)[shortest], np.flatnonzero(~mask)[outside_indices[shortest]]


class PeakComponents:
    """A union-find of graph nodes, in which each component is identified by its peak: the node of highest value."""

    def __init__(self, node_values: np.ndarray) -> None:
        self._node_values = node_values
        self._sets = DisjointSet(range(len(node_values)))
        # DisjointSet chooses its own root, which need not be the peak.
        self._peak_by_root = list(range(len(node_values)))

    def find_peak(self, node: int) -> int:
        return self._peak_by_root[self._sets[node]]

    def merge(self, higher_peak: int, lower_peak: int) -> None:
        self._sets.merge(higher_peak, lower_peak)
        self._peak_by_root[self._sets[higher_peak]] = higher_peak

    def iter_saddles(self, edges: Edges, edge_values: np.ndarray) -> Iterator[tuple[int, int, float]]:
        """Yield `(higher_peak, lower_peak, edge_value)` for each edge between two components, by decreasing value.

        Components that the caller merges during the iteration count as one from then on.
        """
        order = np.lexsort((edges.lengths, -edge_values))
        sorted_edges = zip(*(array[order].tolist() for array in (edges.starts, edges.ends, edge_values)), strict=True)
        for start, end, edge_value in sorted_edges:
            start_peak, end_peak = self.find_peak(start), self.find_peak(end)
            if start_peak == end_peak:
                continue
            if self._node_values[start_peak] >= self._node_values[end_peak]:
                yield start_peak, end_peak, edge_value
            else:
                yield end_peak, start_peak, edge_value
