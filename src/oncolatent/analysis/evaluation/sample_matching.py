"""Relation of two datasets by their values alone, since samples can be renamed and labels reused."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from anndata import AnnData
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestNeighbors

from oncolatent.analysis.sampling import subsample_indices
from oncolatent.data.chunks import iter_chunks, select_samples
from oncolatent.data.genes.matching import GeneIndex
from oncolatent.data.matrix_checks import get_measured_gene_mask
from oncolatent.data.units import infer_units, to_log2
from oncolatent.errors import InputError

_GENE_COUNT = 1_000
_GENE_SELECTION_SAMPLE_COUNT = 300
# In many dimensions, a sample is almost equally far from its two nearest neighbors unless one is a copy of it.
_MAX_DISTANCE_RATIO = 0.3
_DISTANCE_TOLERANCE = 1e-3
_COMPONENT_COUNT = 30
_COVERAGE_NEIGHBOR_COUNT = 5
_MAX_OWN_SAMPLES = 500
_MAX_OTHER_SAMPLES = 5_000


@dataclass(frozen=True)
class ProfileReader:
    """Reads the samples of one dataset as profiles that are comparable with those of another."""

    gene_indices: np.ndarray
    target_library_size: float

    def iter_profiles(self, data: AnnData) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield chunks of log2 values at one library size or, for units other than abundances, of the raw values."""
        units = infer_units(data)
        for rows, chunk in iter_chunks(data, self.gene_indices):
            values = np.nan_to_num(chunk, copy=False)
            if units.is_abundance:
                linear = units.to_linear(values)
                values = to_log2(linear / np.maximum(linear.sum(1, keepdims=True), 1e-12) * self.target_library_size)
            yield rows, values

    def read_profiles(self, data: AnnData, max_count: int | None = None) -> np.ndarray:
        """Return the profiles of all samples, or of a seeded subsample of at most `max_count`."""
        if max_count is not None and data.n_obs > max_count:
            data = select_samples(data, subsample_indices(np.arange(data.n_obs), max_count))
        return np.vstack([values for _, values in self.iter_profiles(data)])

    def find_copies(self, profiles: np.ndarray, data: AnnData) -> np.ndarray:
        """Return the row of `data` that is the same sample as each of `profiles`, or -1.

        A copy can differ by a scale factor, a logarithm and rounding.
        """
        distances, nearest_rows = np.full((len(profiles), 2), np.inf), np.full(len(profiles), -1)
        for rows, values in self.iter_profiles(data):
            search = NearestNeighbors(n_neighbors=min(2, len(values)), algorithm="brute").fit(values)
            chunk_distances, neighbors = search.kneighbors(profiles)
            nearest_rows = np.where(chunk_distances[:, 0] < distances[:, 0], rows.start + neighbors[:, 0], nearest_rows)
            distances = np.sort(np.hstack([distances, chunk_distances]), axis=1)[:, :2]
        # Without a second neighbor, only equal values are evidence.
        max_distances = np.where(
            np.isinf(distances[:, 1]), 2 * _DISTANCE_TOLERANCE, _MAX_DISTANCE_RATIO * distances[:, 1]
        )
        return np.where(distances[:, 0] + _DISTANCE_TOLERANCE < max_distances, nearest_rows, -1)


def create_profile_readers(reference: AnnData, other: AnnData) -> tuple[ProfileReader, ProfileReader]:
    """Return a reader for `reference` and one for `other`, on the shared genes that vary most in `reference`."""
    other_indices = GeneIndex.from_table(reference.var).match(other.var).column_indices
    is_shared = (other_indices >= 0) & get_measured_gene_mask(reference) & get_measured_gene_mask(other)[other_indices]
    if not is_shared.any():
        raise InputError("The two releases have no gene in common.")
    subsample = select_samples(reference, subsample_indices(np.arange(reference.n_obs), _GENE_SELECTION_SAMPLE_COUNT))
    shared_reader = _create_reader(subsample, np.flatnonzero(is_shared))
    variable_genes = np.argsort(-shared_reader.read_profiles(subsample).var(0), kind="stable")[:_GENE_COUNT]
    reader = _create_reader(subsample, shared_reader.gene_indices[np.sort(variable_genes)])
    return reader, ProfileReader(other_indices[reader.gene_indices], reader.target_library_size)


def find_covered_profiles(
    profiles: np.ndarray, own_reader: ProfileReader, own: AnnData, other_reader: ProfileReader, other: AnnData
) -> np.ndarray:
    """Return whether `other` has samples like each of `profiles`, which are held-out samples of `own`.

    It does if one of the profile's nearest neighbors among both datasets is from `other`. `own` is subsampled to at
    most the size of `other`, so that this is almost certain for datasets of one population.
    """
    own_profiles = own_reader.read_profiles(own, min(_MAX_OWN_SAMPLES, other.n_obs))
    pooled_profiles = np.vstack([own_profiles, other_reader.read_profiles(other, _MAX_OTHER_SAMPLES)])
    pca = PCA(min(_COMPONENT_COUNT, *pooled_profiles.shape), random_state=0).fit(pooled_profiles)
    search = NearestNeighbors(n_neighbors=min(_COVERAGE_NEIGHBOR_COUNT, len(own_profiles)))
    neighbors = search.fit(pca.transform(pooled_profiles)).kneighbors(pca.transform(profiles), return_distance=False)
    return np.asarray((neighbors >= len(own_profiles)).any(1))


def _create_reader(data: AnnData, gene_indices: np.ndarray) -> ProfileReader:
    units = infer_units(data)
    if not units.is_abundance:
        return ProfileReader(gene_indices, 1.0)
    library_sizes = [np.nansum(units.to_linear(chunk), axis=1) for _, chunk in iter_chunks(data, gene_indices)]
    return ProfileReader(gene_indices, float(np.median(np.concatenate(library_sizes))))
