"""Clustering of an embedding, by density peaks or by the Dhaka paper's Gaussian mixtures."""

import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from sklearn.mixture import GaussianMixture

from oncolatent.analysis.cells.knn_graph import Landmarks, PeakComponents
from oncolatent.data.chunks import iter_cache_sized_slices
from oncolatent.errors import InputError, format_names
from oncolatent.models.base import validate_latent_vectors

RULES = ("auto", "density", "mixture")

_MAX_MIXTURE_COMPONENTS = 9
_MIN_CELLS_PER_COMPONENT = 3
_MIN_COMPONENT_WEIGHT = 0.08

# The saddle ratio is the density at the saddle between two peaks, divided by the density at the lower peak.
_CLUSTER_MAX_SADDLE_RATIO = 0.7
_POPULATION_MAX_SADDLE_RATIO = 0.05
_DENSITY_NEIGHBOR_COUNT = 6
# Scott's bandwidth assumes one mode and oversmooths several.
_SCOTT_BANDWIDTH_FACTOR = 0.55
_MIN_PEAK_DENSITY = 2.5
# Three standard errors: that of the square root of a density, in cells, is about 0.3.
_MIN_SQRT_DENSITY_DROP = 0.9


def cluster(latent: pd.DataFrame | np.ndarray, rule: str = "auto") -> np.ndarray:
    """Cluster the rows of an embedding, choosing the number of clusters automatically.

    Parameters
    ----------
    latent
        Samples × latent dimensions, such as the result of `embed`.
    rule
        "density" separates density peaks at their saddles. "mixture" selects a Gaussian mixture by penalized BIC, as
        in the Dhaka paper. "auto" uses "density" if there are several peaks, and otherwise the best mixture whose
        components all have a weight of at least 0.08.

    Returns
    -------
    numpy.ndarray
        An integer label for each row. Clusters are numbered from 1, by decreasing size.

    Raises
    ------
    InputError
        If `latent` is not a non-empty matrix of finite numbers, or `rule` is unknown.
    """
    return Clustering(latent).assign_labels(rule)


def validate_rule(rule: str) -> None:
    if rule not in RULES:
        raise InputError(f"Unknown clustering rule {rule!r}. Choose one of {format_names(RULES)}.")


@dataclass(frozen=True)
class MixtureFits:
    scores: pd.Series
    """The paper's criterion by number of components: BIC + ln(cells) × components × dimensions."""
    models: list[GaussianMixture]
    """The fitted mixtures, by increasing score."""


class Clustering:
    """The clusterings of one embedding, which are fitted to its landmarks on first use."""

    def __init__(self, latent: pd.DataFrame | np.ndarray) -> None:
        self._points, _ = validate_latent_vectors(latent)
        self._landmarks = Landmarks.from_latent(self._points)

    def assign_labels(self, rule: str = "auto") -> np.ndarray:
        """Return each cell's cluster, numbered from 1 by decreasing size."""
        if self.resolve_rule(rule) == "density":
            return _rank_groups_by_size(self._landmark_peaks[self._nearest_landmarks])
        # A small component without a density peak of its own is only the tail of a larger group.
        min_weight = _MIN_COMPONENT_WEIGHT if rule == "auto" else 0
        mixture = next((model for model in self.mixtures.models if model.weights_.min() >= min_weight), None)
        if mixture is None:
            return np.ones(len(self._points), dtype=int)
        return _rank_groups_by_size(mixture.predict(self._points.astype(float)))

    def resolve_rule(self, rule: str) -> str:
        """Return `rule`, replacing "auto" with "density" if there are several peaks and with "mixture" otherwise."""
        validate_rule(rule)
        if rule != "auto":
            return rule
        return "density" if np.ptp(self._landmark_peaks) else "mixture"

    @cached_property
    def populations(self) -> np.ndarray:
        """Each cell's population, numbered by decreasing size. The density between populations is nearly zero."""
        return _rank_groups_by_size(self._density.assign_peaks(_POPULATION_MAX_SADDLE_RATIO)[self._nearest_landmarks])

    @cached_property
    def mixtures(self) -> MixtureFits:
        points = self._landmarks.points
        distinct_point_count = len(np.unique(points, axis=0))
        max_components = min(_MAX_MIXTURE_COMPONENTS, len(points) // _MIN_CELLS_PER_COMPONENT, distinct_point_count)
        # Relative to the variance, so that the result does not depend on the embedding's scale.
        regularization = 1e-4 * points.var(0).mean()
        component_counts = range(1, max_components + 1) if regularization else ()
        models = {
            count: GaussianMixture(count, covariance_type="tied", reg_covar=regularization, n_init=3, random_state=0)
            for count in component_counts
        }
        with warnings.catch_warnings(action="ignore"):
            for model in models.values():
                model.fit(points)
        penalty = np.log(len(points)) * points.shape[1]
        scores = pd.Series({count: model.bic(points) + penalty * count for count, model in models.items()}, dtype=float)
        return MixtureFits(scores, [models[count] for count in scores.sort_values().index])

    @cached_property
    def _landmark_peaks(self) -> np.ndarray:
        return self._density.assign_peaks(_CLUSTER_MAX_SADDLE_RATIO)

    @cached_property
    def _density(self) -> "_KernelDensity":
        return _KernelDensity(self._landmarks)

    @cached_property
    def _nearest_landmarks(self) -> np.ndarray:
        return self._landmarks.find_nearest(self._points)


class _KernelDensity:
    """A Gaussian kernel density, in units of cells, at the landmarks and along the edges of their neighbor graph."""

    def __init__(self, landmarks: Landmarks) -> None:
        points = landmarks.points
        point_count, dimension_count = points.shape
        scott_bandwidth = np.sqrt(points.var(0).sum() / 3) * point_count ** (-1 / 7)
        # In high dimensions even neighbors are far apart, and a narrower kernel would isolate each cell.
        neighbor_distance = 0
        if dimension_count > 3:
            neighbor_distance = np.median(landmarks.kd_tree.query(points, [min(3, point_count)])[0])
        bandwidth = max(_SCOTT_BANDWIDTH_FACTOR * scott_bandwidth, 0.7 * neighbor_distance, 1e-12)
        points = (points - points.mean(0)) / bandwidth

        self._edges = landmarks.build_edges(_DENSITY_NEIGHBOR_COUNT)
        self._densities = _sum_gaussian_kernels(points, points)
        starts, ends, _ = self._edges
        # Most edges are listed in both directions, and each midpoint is evaluated once.
        pair_keys = np.minimum(starts, ends) * point_count + np.maximum(starts, ends)
        unique_keys, inverse_indices = np.unique(pair_keys, return_inverse=True)
        midpoints = (points[unique_keys // point_count] + points[unique_keys % point_count]) / 2
        midpoint_densities = _sum_gaussian_kernels(midpoints, points)[inverse_indices]
        self._edge_densities = np.minimum.reduce([self._densities[starts], self._densities[ends], midpoint_densities])

    def assign_peaks(self, max_saddle_ratio: float) -> np.ndarray:
        """Return the index of each landmark's density peak.

        A peak stays separate if every path to a higher peak drops below `max_saddle_ratio` times its density.
        """
        components = PeakComponents(self._densities)
        separate_peaks = set()
        for higher_peak, lower_peak, saddle_density in components.iter_saddles(self._edges, self._edge_densities):
            peak_density = self._densities[lower_peak]
            if (
                peak_density >= _MIN_PEAK_DENSITY
                and saddle_density < max_saddle_ratio * peak_density
                and peak_density**0.5 - saddle_density**0.5 >= _MIN_SQRT_DENSITY_DROP
            ):
                separate_peaks.add(lower_peak)
            elif lower_peak not in separate_peaks:
                components.merge(higher_peak, lower_peak)
        return np.array([components.find_peak(index) for index in range(len(self._densities))])


def _sum_gaussian_kernels(queries: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the sum of exp(-|query - point|² / 2) over `points` for each query."""
    # Both inputs are centered and in units of the bandwidth, so one float32 product gives accurate exponents.
    left = np.column_stack([queries, -np.vecdot(queries, queries) / 2, np.ones(len(queries))]).astype(np.float32)
    right = np.vstack([points.T, np.ones(len(points)), -np.vecdot(points, points) / 2]).astype(np.float32)
    exponent_chunks = (left[rows] @ right for rows in iter_cache_sized_slices(len(queries), 4 * len(points)))
    # The lower bound avoids the slow path of `exp` for results that underflow.
    return np.concatenate([np.exp(np.clip(chunk, -50, 0, out=chunk), out=chunk).sum(1) for chunk in exponent_chunks])


def _rank_groups_by_size(groups: np.ndarray) -> np.ndarray:
    """Relabel `groups` from 1, by decreasing size."""
    _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    return np.argsort(np.argsort(-sizes, kind="stable"))[codes] + 1
