"""The reference atlas: the training samples' principal component scores, or else their aggregates."""

from dataclasses import dataclass

import numpy as np

from oncolatent.models.dense import RecordSchema

MIN_GROUP_SIZE = 5
"""The mean and standard deviation of fewer samples come too close to revealing each of them."""


@dataclass(frozen=True)
class ReferenceAtlas:
    """A row for each of `metadata.training_samples` or, if aggregated, for each cohort and status."""

    scores: np.ndarray
    """Rows × the imputer's principal components."""
    cohort_indices: np.ndarray
    status_indices: np.ndarray
    """0 for a tumor, 1 for a normal, -1 if unknown."""


@dataclass(frozen=True)
class AggregateAtlas(ReferenceAtlas):
    """An atlas whose `scores` are the means of groups of samples."""

    standard_deviations: np.ndarray
    sample_counts: np.ndarray


ATLAS_SCHEMA = RecordSchema(
    ReferenceAtlas, {"scores": "atlas.scores", "cohort_indices": "atlas.cohorts", "status_indices": "atlas.statuses"}
)
AGGREGATE_ATLAS_SCHEMA = RecordSchema(
    AggregateAtlas,
    {**ATLAS_SCHEMA.keys, "standard_deviations": "atlas.standard_deviations", "sample_counts": "atlas.sample_counts"},
)


def unpack_atlas(arrays: dict[str, np.ndarray]) -> ReferenceAtlas:
    """Return the atlas in `arrays`, of either class."""
    is_aggregated = AGGREGATE_ATLAS_SCHEMA.keys["sample_counts"] in arrays
    return AGGREGATE_ATLAS_SCHEMA.unpack(arrays) if is_aggregated else ATLAS_SCHEMA.unpack(arrays)


def aggregate_atlas(atlas: ReferenceAtlas) -> AggregateAtlas:
    """Summarize each cohort and status. A group under MIN_GROUP_SIZE is omitted, unless it is its cohort's largest."""
    if isinstance(atlas, AggregateAtlas):
        return atlas
    labels = np.column_stack([atlas.cohort_indices, atlas.status_indices])
    groups, group_indices, counts = np.unique(labels, axis=0, return_inverse=True, return_counts=True)
    members = [atlas.scores[group_indices == index] for index in range(len(groups))]
    means = np.stack([scores.mean(0) for scores in members])
    pooled_sds = (atlas.scores - means[group_indices]).std(0)
    sds = np.stack([scores.std(0) if len(scores) >= MIN_GROUP_SIZE else pooled_sds for scores in members])
    largest_counts = np.array([counts[groups[:, 0] == cohort_index].max() for cohort_index in groups[:, 0]])
    is_kept = counts >= np.minimum(largest_counts, MIN_GROUP_SIZE)
    return AggregateAtlas(means[is_kept], groups[is_kept, 0], groups[is_kept, 1], sds[is_kept], counts[is_kept])
