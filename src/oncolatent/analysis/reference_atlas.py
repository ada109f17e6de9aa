"""A UFDN's training samples as a reference: the nearest neighbors of new samples, and a two-dimensional map.

Distances are measured on the principal components, where another lab's dataset offset has little effect. For a
model that stores no samples, the neighbors are group means, and the map's points are simulated from each group.
"""

import numpy as np
import pandas as pd

from oncolatent.analysis.nearest_neighbors import find_nearest_neighbors
from oncolatent.data.samples.metadata import STATUSES
from oncolatent.errors import InputError
from oncolatent.models.preprocessing.array_input import ModelInput
from oncolatent.models.preprocessing.preprocessed_chunks import find_usable_rows
from oncolatent.models.ufdn.atlas import AggregateAtlas
from oncolatent.models.ufdn.classifier import UNKNOWN
from oncolatent.models.ufdn.model import UFDN

DEFAULT_NEIGHBOR_COUNT = 5
_MAX_MAP_SAMPLES = 2_000


def find_training_neighbors(
    model: UFDN, data: ModelInput, neighbor_count: int = DEFAULT_NEIGHBOR_COUNT
) -> pd.DataFrame:
    """Return the table of `build_neighbor_table` for the samples of `data`, with their `unusable_reason`."""
    if neighbor_count < 1:
        raise InputError(f"The neighbor count must be at least 1, got {neighbor_count}.")
    chunks = model.preprocess_chunks(data, "Finding neighbors")
    pca_scores = np.concatenate([model.preprocessor.imputer.projection(values) for _, values in chunks])
    table = build_neighbor_table(model, pca_scores, data.obs_names, neighbor_count)
    return table.assign(unusable_reason=chunks.unusable_reasons.repeat(len(table) // len(data)))


def build_neighbor_table(
    model: UFDN, pca_scores: np.ndarray, sample_names: pd.Index, neighbor_count: int = DEFAULT_NEIGHBOR_COUNT
) -> pd.DataFrame:
    """Return a row for each sample and training neighbor, with the neighbor's name, cohort, status, rank and distance.

    The distance is a root mean square over genes, in log2 units. A sample whose scores are NaN has rows without a
    neighbor.
    """
    distances, indices = find_nearest_neighbors(model.atlas.scores, np.nan_to_num(pca_scores), neighbor_count)
    neighbors_per_sample = indices.shape[1]
    table = _get_training_labels(model).iloc[indices.ravel()].reset_index(names="neighbour")
    table = table.set_axis(sample_names.repeat(neighbors_per_sample))
    table["rank"] = np.tile(np.arange(1, neighbors_per_sample + 1), len(sample_names))
    table["distance"] = distances.ravel() / len(model.genes) ** 0.5
    is_unusable = ~find_usable_rows(pca_scores).repeat(neighbors_per_sample)
    table.loc[is_unusable, ["neighbour", "cohort", "status", "distance"]] = "", "", "", np.nan
    return table


def compute_training_map(model: UFDN) -> pd.DataFrame:
    """Compute a t-SNE of the training samples, which takes seconds. It does not depend on the user's data."""
    # Imported here, so that the service starts without scikit-learn.
    from sklearn.manifold import TSNE

    table, pca_scores = _select_map_points(model)
    initialization = "pca" if pca_scores.shape[1] > 1 else "random"
    tsne = TSNE(perplexity=min(30, (len(table) - 1) / 3), init=initialization, max_iter=500, random_state=0)
    table["x"], table["y"] = tsne.fit_transform(pca_scores).T
    return table


def find_map_anchors(model: UFDN, pca_scores: np.ndarray) -> np.ndarray:
    """Return the row indices of each sample's nearest neighbors in the table of `compute_training_map`."""
    _, map_scores = _select_map_points(model)
    _, indices = find_nearest_neighbors(map_scores, np.nan_to_num(pca_scores), DEFAULT_NEIGHBOR_COUNT)
    return indices


def _get_training_labels(model: UFDN) -> pd.DataFrame:
    """Return the cohort and status of each row of the atlas, indexed by the name of the sample or group."""
    cohorts = np.array(model.cohorts)[model.atlas.cohort_indices.astype(int)]
    statuses = np.array([*STATUSES, UNKNOWN])[model.atlas.status_indices.astype(int)]
    names = model.metadata.training_samples or [
        f"average {cohort} {'sample' if status == UNKNOWN else status}"
        for cohort, status in zip(cohorts, statuses, strict=True)
    ]
    return pd.DataFrame({"cohort": cohorts, "status": statuses}, index=names)


def _select_map_points(model: UFDN) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the labels and scores of a seeded sample, with the same limit for each cohort."""
    atlas, labels = model.atlas, _get_training_labels(model).reset_index(drop=True)
    if isinstance(atlas, AggregateAtlas):
        labels = labels.loc[labels.index.repeat(atlas.sample_counts.astype(int))]
    shuffled = labels.sample(frac=1, random_state=0)
    table = shuffled.groupby("cohort").head(_MAX_MAP_SAMPLES // len(model.cohorts)).sort_index()
    scores = atlas.scores[table.index]
    if isinstance(atlas, AggregateAtlas):
        noise = np.random.default_rng(0).standard_normal(scores.shape, dtype=np.float32)
        scores += atlas.standard_deviations[table.index] * noise
        table = table.reset_index(drop=True)
    return table, scores
