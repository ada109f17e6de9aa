"""Scores of each held-out sample that are comparable between models. Higher is better for every score."""

from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA

from oncolatent.analysis.evaluation.translation_metrics import correlate_rows
from oncolatent.analysis.nearest_neighbors import ShortlistSearch
from oncolatent.data.chunks import iter_chunks, select_samples
from oncolatent.data.matrix_checks import get_measured_gene_mask
from oncolatent.data.samples.metadata import get_cohorts, get_label_column, get_statuses
from oncolatent.data.samples.tcga import get_cohort_key
from oncolatent.data.units import infer_units, to_log2
from oncolatent.errors import InputError
from oncolatent.models.base import Model
from oncolatent.models.dense import Dense
from oncolatent.models.ufdn.model import UFDN

_NEIGHBOR_COUNT = 10
_UFDN_REFERENCE_SAMPLES_PER_COHORT = 100
_EMBEDDING_REFERENCE_SAMPLE_COUNT = 5_000
_REFERENCE_GENE_COUNT = 2_000
_REFERENCE_COMPONENT_COUNT = 30


def score_ufdns(models: Sequence[UFDN], train: AnnData, held_out: AnnData) -> list[pd.DataFrame]:
    """Return a table of samples × scores for each model, on the cohorts and genes that all models share."""
    model_cohort_keys = [pd.Index([get_cohort_key(name) for name in model.cohorts]) for model in models]
    shared_keys = reduce(pd.Index.intersection, model_cohort_keys)
    cohort_count = len(shared_keys)
    # Cohorts are indices into `shared_keys`, or -1.
    train_cohorts = shared_keys.get_indexer(get_cohorts(train.obs).map(get_cohort_key))
    test_cohorts = shared_keys.get_indexer(get_cohorts(held_out.obs).map(get_cohort_key))
    if not (test_cohorts >= 0).any():
        raise InputError("No held-out sample belongs to a cohort that the model was trained on.")
    test, test_cohorts = select_samples(held_out, test_cohorts >= 0), test_cohorts[test_cohorts >= 0]
    test_statuses = get_statuses(test.obs).to_numpy()

    rng = np.random.default_rng(0)
    rows_by_cohort = [
        rng.permutation(np.flatnonzero(train_cohorts == cohort))[:_UFDN_REFERENCE_SAMPLES_PER_COHORT]
        for cohort in range(cohort_count)
    ]
    reference_rows = np.sort(np.concatenate(rows_by_cohort))
    reference, reference_cohorts = select_samples(train, reference_rows), train_cohorts[reference_rows]
    # Each sample is translated to one other cohort, which is the same for every model.
    target_cohorts = (test_cohorts + rng.integers(1, max(cohort_count, 2), len(test_cohorts))) % cohort_count

    model_columns = [model.genes.match(test.var).column_indices for model in models]
    shared_columns = np.setdiff1d(reduce(np.intersect1d, model_columns), [-1])
    tables = []
    for model, cohort_keys, columns in zip(models, model_cohort_keys, model_columns, strict=True):
        # The model's own indices of the shared cohorts and genes.
        cohort_indices = cohort_keys.get_indexer(shared_keys)
        gene_indices = np.intersect1d(columns, shared_columns, return_indices=True)[1]
        values = model.preprocess(test)
        reference_values = model.preprocess(reference).take(gene_indices, 1)
        if not gene_indices.size:
            raise InputError("The models have no gene in common.")
        means = np.stack([reference_values[reference_cohorts == cohort].mean(0) for cohort in range(cohort_count)])
        deviations = values.take(gene_indices, 1) - means[test_cohorts]

        network, classifier = model.network, model.classifier
        source_indices = cohort_indices[test_cohorts]
        source_codes = network.cohort_codes[source_indices]
        errors = (network.generate(network.encode(values), source_codes) - values).take(gene_indices, 1)
        translated = np.empty_like(deviations)
        for target in np.unique(target_cohorts):
            mask = target_cohorts == target
            target_code = network.cohort_codes[cohort_indices[target]]
            translated[mask] = model.translate(values[mask], source_indices[mask], target_code).take(gene_indices, 1)

        # Only shared cohorts are candidates, because a new cohort is a wrong class that only one model could predict.
        predicted_cohorts = classifier.compute_cohort_logits(values)[:, cohort_indices].argmax(1)
        is_status_correct = classifier.predict(values)["status"] == test_statuses
        projection = model.preprocessor.imputer.projection
        search = ShortlistSearch(reference_values, Dense(projection.weight[gene_indices], projection.bias))
        neighbor_cohorts = reference_cohorts[search.find_neighbors(translated, _NEIGHBOR_COUNT)]
        scores = {
            "cohort_accuracy": (predicted_cohorts == test_cohorts) & classifier.is_in_distribution(values),
            "status_accuracy": np.where(test_statuses == "", np.nan, is_status_correct),
            "reconstruction": 1 - np.square(errors).sum(1) / np.square(deviations).sum(1).mean(),
            "arrival": (neighbor_cohorts == target_cohorts[:, None]).mean(1),
            "identity": correlate_rows(deviations, translated - means[target_cohorts]),
        }
        tables.append(pd.DataFrame(scores, test.obs_names, dtype=float))
    return tables


def score_embeddings(models: Sequence[Model], train: AnnData, held_out: AnnData) -> list[pd.DataFrame]:
    """Return each model's `neighbourhood` score, which does not depend on the axes or the scale of its embedding.

    The score measures the distance from a sample to its nearest training samples in the embedding, in a reference space
    that is independent of all models. It is 1 for the true neighbors in that space, and 0 for random samples.
    """
    reference_rows = np.sort(np.random.default_rng(0).permutation(train.n_obs)[:_EMBEDDING_REFERENCE_SAMPLE_COUNT])
    train = train[reference_rows].copy()
    reference_distances = cdist(*_project_to_reference_space(train, held_out), "sqeuclidean")

    # A batch-corrected model should find neighbors across batches, which are far apart in the reference space.
    # So neighbors are restricted to the sample's own batch, if that has at least two training samples.
    is_candidate = np.ones(reference_distances.shape, dtype=bool)
    for batch_column in filter(None, (model.metadata.configuration.get("batch") for model in models)):
        held_out_batches = get_label_column(held_out.obs, batch_column).to_numpy()
        is_candidate &= held_out_batches[:, None] == get_label_column(train.obs, batch_column).to_numpy()
    is_candidate[is_candidate.sum(1) < 2] = True
    neighbor_counts = np.minimum(is_candidate.sum(1) // 2, _NEIGHBOR_COUNT)

    def compute_mean_neighbor_distances(ranking_distances: np.ndarray) -> np.ndarray:
        neighbors = np.argsort(np.where(is_candidate, ranking_distances, np.inf), axis=1)[:, :_NEIGHBOR_COUNT]
        cumulative_distances = np.take_along_axis(reference_distances, neighbors, 1).cumsum(1)
        return cumulative_distances[np.arange(len(neighbors)), neighbor_counts - 1] / neighbor_counts

    random_baseline = reference_distances.mean(1, where=is_candidate)
    max_improvement = max((random_baseline - compute_mean_neighbor_distances(reference_distances)).mean(), 1e-12)
    tables = []
    for model in models:
        neighbor_distances = compute_mean_neighbor_distances(cdist(model.embed(held_out), model.embed(train)))
        scores = (random_baseline - neighbor_distances) / max_improvement
        tables.append(pd.DataFrame({"neighbourhood": scores}, held_out.obs_names))
    return tables


def _project_to_reference_space(train: AnnData, held_out: AnnData) -> tuple[np.ndarray, np.ndarray]:
    """Project `held_out` and `train`, in this order, on the principal components of the most variable genes."""
    units = infer_units(train)
    gene_indices = np.flatnonzero(get_measured_gene_mask(train))
    library_sizes = [np.nansum(units.to_linear(chunk), axis=1) for _, chunk in iter_chunks(train, gene_indices)]
    target_library_size = np.median(np.concatenate(library_sizes))

    def iter_normalized_chunks(data: AnnData) -> Iterator[np.ndarray]:
        for _, chunk in iter_chunks(data, gene_indices):
            values = units.to_linear(np.nan_to_num(chunk, copy=False))
            if units.is_abundance:
                values = to_log2(values * target_library_size / np.maximum(values.sum(1, keepdims=True), 1e-12))
            yield values

    chunk_sums = [(chunk.sum(0, float), np.square(chunk).sum(0, float)) for chunk in iter_normalized_chunks(train)]
    means, mean_squares = np.sum(chunk_sums, 0) / len(train)
    variable_genes = np.argsort(means**2 - mean_squares)[:_REFERENCE_GENE_COUNT]
    train_values, held_out_values = (
        np.vstack([chunk[:, variable_genes] for chunk in iter_normalized_chunks(data)]) for data in (train, held_out)
    )
    pca = PCA(min(_REFERENCE_COMPONENT_COUNT, *train_values.shape), random_state=0).fit(train_values)
    return pca.transform(held_out_values), pca.transform(train_values)
