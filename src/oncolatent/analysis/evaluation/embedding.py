"""How well an embedding preserves the neighbors of held-out samples, compared with a PCA of the same dimension."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestNeighbors

from oncolatent.analysis.sampling import subsample_indices
from oncolatent.data.chunks import select_samples
from oncolatent.data.samples.metadata import get_cohorts
from oncolatent.models.base import Model

_NEIGHBOR_COUNT = 10
_MAX_TRAIN_SAMPLES = 20_000
_MAX_TEST_SAMPLES = 2_000


@dataclass(frozen=True)
class EmbeddingEvaluation:
    metrics: dict[str, float]
    latent: pd.DataFrame
    """The embedding of the test samples."""
    cohorts: pd.Series


def evaluate_embedding(
    model: Model, train: AnnData, test: AnnData, covariates: pd.DataFrame | None = None, full: bool = False
) -> EmbeddingEvaluation:
    """Score each test sample's nearest training samples in the embedding.

    `neighbour_recall` is the fraction of them that are also nearest on all genes, and `neighbour_r2` is the fraction of
    variance that their mean explains. `covariates` and `full` belong to the evaluator interface and are ignored.
    """
    train, test = _subsample_data(train, _MAX_TRAIN_SAMPLES), _subsample_data(test, _MAX_TEST_SAMPLES)
    train_values, test_values = model.preprocess(train), model.preprocess(test)
    neighbor_count = min(_NEIGHBOR_COUNT, len(train_values))
    true_neighbors = _find_neighbors(train_values, test_values, neighbor_count)
    pca = PCA(min(model.latent_dim, *train_values.shape), random_state=0).fit(train_values)
    columns = [f"latent_{index + 1}" for index in range(model.latent_dim)]
    test_latent = pd.DataFrame(model.encode(test_values), test.obs_names, columns)
    embeddings_by_prefix = {
        "": (model.encode(train_values), test_latent.to_numpy()),
        "pca/": (pca.transform(train_values), pca.transform(test_values)),
    }
    total_sum_of_squares = np.square(test_values - train_values.mean(0)).sum()
    metrics = {"test_samples": float(test.n_obs)}
    for prefix, (train_embedding, test_embedding) in embeddings_by_prefix.items():
        neighbors = _find_neighbors(train_embedding, test_embedding, neighbor_count)
        errors = test_values - sum(train_values[neighbors[:, rank]] for rank in range(neighbor_count)) / neighbor_count
        metrics[f"{prefix}neighbour_recall"] = float((neighbors[:, :, None] == true_neighbors[:, None]).any(2).mean())
        metrics[f"{prefix}neighbour_r2"] = float(1 - np.square(errors).sum() / total_sum_of_squares)
    return EmbeddingEvaluation(metrics, test_latent, get_cohorts(test.obs))


def _find_neighbors(reference: np.ndarray, queries: np.ndarray, neighbor_count: int) -> np.ndarray:
    return NearestNeighbors(n_neighbors=neighbor_count).fit(reference).kneighbors(queries, return_distance=False)


def _subsample_data(data: AnnData, max_samples: int) -> AnnData:
    if data.n_obs <= max_samples:
        return data
    return select_samples(data, subsample_indices(np.arange(data.n_obs), max_samples))
