"""Pseudotime and branches of the population that contains the root."""

from collections import deque
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from oncolatent.analysis.cells.knn_graph import Edges, Landmarks, PeakComponents

# The values of `Trajectory.shape`.
CHAIN, BRANCHING, UNSTRUCTURED = "chain", "branching", "cloud"

# Relative to the longest path from the root.
_MIN_BRANCH_LENGTH_FRACTION = 0.15
_MIN_BRANCH_CELL_FRACTION = 0.03
_MIN_BRANCH_CELL_COUNT = 10
_MAX_PSEUDOTIME_BINS = 10
# A path through an isotropic distribution of cells explains about half of its variance.
_MIN_EXPLAINED_VARIANCE = 0.6


@dataclass(frozen=True)
class Trajectory:
    pseudotime: np.ndarray
    """Each cell's pseudotime, from 0 at the root to 1. NaN for cells outside the trajectory."""
    branch_labels: np.ndarray
    """Each cell's branch, numbered from 1 with parents first. 0 for cells outside the trajectory."""
    parents: dict[int, int]
    """The parent of each branch. 0 denotes the root."""
    segments: np.ndarray
    """The line segments to plot: segments × 2 endpoints × latent dimensions."""
    shape: str
    """CHAIN, BRANCHING or UNSTRUCTURED."""

    @property
    def branches(self) -> pd.DataFrame:
        """Each branch's parent, cell count and pseudotime range."""
        statistics = pd.Series(self.pseudotime).groupby(self.branch_labels).agg(["size", "min", "max"])
        statistics = statistics.set_axis(["cells", "start", "end"], axis=1)
        return pd.Series(self.parents, name="parent").to_frame().join(statistics).rename_axis("branch")


@dataclass
class _Branch:
    """A node of the branch tree."""

    landmark_indices: list[int]
    children: list["_Branch"]


def infer_trajectory(latent: np.ndarray, member_mask: np.ndarray, root_mask: np.ndarray | None) -> Trajectory:
    """Infer the trajectory of the cells in `member_mask`, from the median of those in `root_mask` or from one end.

    Pseudotime is the geodesic distance from the root in a neighbor graph. The cells beyond a given distance form
    several connected components only after a branch point, so each local maximum of the distance is a branch tip.
    """
    points = latent[member_mask]
    landmarks = Landmarks.from_latent(points)
    edges = landmarks.build_edges(int(np.clip(np.sqrt(len(landmarks)), 4, 30)))
    graph = _build_adjacency_matrix(edges, len(landmarks))
    if root_mask is None:
        root_position = _find_endpoint(landmarks, graph, np.median(points, axis=0))
    else:
        root_position = np.median(latent[root_mask & member_mask], axis=0)
    root_index = int(landmarks.find_nearest(root_position))
    distances = dijkstra(graph, directed=False, indices=root_index)
    landmark_branches, parents = _label_branches(_build_branch_tree(distances, edges), len(landmarks))

    nearest_landmarks = landmarks.find_nearest(points)
    pseudotime = np.full(len(latent), np.nan)
    pseudotime[member_mask] = distances[nearest_landmarks] / max(distances.max(), 1e-9)
    branch_labels = np.zeros(len(latent), dtype=int)
    branch_labels[member_mask] = landmark_branches[nearest_landmarks]
    segments, explained_variance = _fit_segments(landmarks.points, distances, landmark_branches, parents, root_index)
    shape = BRANCHING if len(parents) > 1 else CHAIN
    if explained_variance < _MIN_EXPLAINED_VARIANCE:
        shape = UNSTRUCTURED
    return Trajectory(pseudotime, branch_labels, parents, segments, shape)


def _build_adjacency_matrix(edges: Edges, node_count: int) -> sparse.csr_matrix:
    # A sparse matrix would sum duplicate edges, and drop the zero-length edges between identical cells.
    _, unique_indices = np.unique(edges.starts * node_count + edges.ends, return_index=True)
    starts, ends, lengths = (array[unique_indices] for array in edges)
    return sparse.csr_matrix((lengths + 1e-12, (starts, ends)), shape=(node_count, node_count))


def _find_endpoint(landmarks: Landmarks, graph: sparse.csr_matrix, center: np.ndarray) -> np.ndarray:
    """Return the position of the end of the graph that is farthest from `center`."""
    distances = dijkstra(graph, directed=False, indices=int(landmarks.find_nearest(center)))
    # The farthest landmark is often an outlier, so use the median of the outer landmarks that are near it.
    outer_points = landmarks.points[distances >= np.quantile(distances, 0.95)]
    distances_to_farthest = np.linalg.norm(outer_points - landmarks.points[distances.argmax()], axis=1)
    return np.median(outer_points[distances_to_farthest <= np.median(distances_to_farthest)], axis=0)


def _build_branch_tree(distances: np.ndarray, edges: Edges) -> _Branch:
    """Merge the landmarks by decreasing distance from the root, with a branch point wherever two branches meet."""
    min_size = max(_MIN_BRANCH_CELL_FRACTION * len(distances), _MIN_BRANCH_CELL_COUNT)
    min_length = _MIN_BRANCH_LENGTH_FRACTION * np.quantile(distances, 0.98)

    def is_branch(candidate: _Branch, saddle_distance: float) -> bool:
        if candidate.children:
            return True
        indices = candidate.landmark_indices
        return len(indices) >= min_size and np.quantile(distances[indices], 0.9) - saddle_distance >= min_length

    components = PeakComponents(distances)
    # The unfinished branch of each component, by peak.
    open_branches = {index: _Branch([index], []) for index in range(len(distances))}
    edge_distances = np.minimum(distances[edges.starts], distances[edges.ends])
    for higher_peak, lower_peak, saddle_distance in components.iter_saddles(edges, edge_distances):
        higher, lower = open_branches[higher_peak], open_branches.pop(lower_peak)
        if is_branch(lower, saddle_distance) and is_branch(higher, saddle_distance):
            parent = open_branches[higher_peak] = _Branch([], [])
            for child in (higher, lower):
                # Two branch points with very few cells between them are treated as one.
                if len(child.landmark_indices) < min_size and child.children:
                    _merge_branch(parent, child)
                else:
                    parent.children.append(child)
        else:
            _merge_branch(higher, lower)
        components.merge(higher_peak, lower_peak)
    return open_branches[components.find_peak(0)]


def _merge_branch(destination: _Branch, source: _Branch) -> None:
    destination.landmark_indices += source.landmark_indices
    destination.children += source.children


def _label_branches(trunk: _Branch, landmark_count: int) -> tuple[np.ndarray, dict[int, int]]:
    """Number the branches breadth-first, larger siblings first. Return each landmark's branch and each one's parent."""
    labels = np.zeros(landmark_count, dtype=int)
    parents: dict[int, int] = {}
    queue = deque([(trunk, 0)])
    while queue:
        branch, parent_label = queue.popleft()
        label = len(parents) + 1
        parents[label] = parent_label
        labels[branch.landmark_indices] = label
        children = sorted(branch.children, key=lambda child: -len(child.landmark_indices))
        queue.extend((child, label) for child in children)
    return labels, parents


def _fit_segments(
    points: np.ndarray, distances: np.ndarray, branch_labels: np.ndarray, parents: dict[int, int], root_index: int
) -> tuple[np.ndarray, float]:
    """Return the segments between the centroids of each branch's pseudotime bins, and their explained variance."""
    bin_count = np.clip(len(points) // 25, 5, _MAX_PSEUDOTIME_BINS)
    bin_indices = np.minimum(distances / max(np.quantile(distances, 0.98), 1e-9) * bin_count, bin_count - 1).astype(int)
    bins = pd.DataFrame(points).groupby([branch_labels, bin_indices])
    centroids = bins.mean()
    endpoints = {0: points[root_index]}
    segments = []
    for label, parent_label in parents.items():
        path = [endpoints[parent_label], *centroids.loc[label].to_numpy()]
        segments += list(pairwise(path))
        endpoints[label] = path[-1]
    if not np.ptp(points, axis=0).any():
        return np.array(segments), 0.0
    degrees_of_freedom = max(len(points) - len(centroids), 1)
    residual_variance = np.square(points - bins.transform("mean").to_numpy()).sum() / degrees_of_freedom
    return np.array(segments), float(1 - residual_variance / points.var(0).sum())
