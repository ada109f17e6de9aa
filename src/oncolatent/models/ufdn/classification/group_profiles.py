"""The level of each marker gene in each group of training samples.

A group is the tumors or the normal samples of one cohort. Levels are log2(value + pseudocount), and NaN if unmeasured.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oncolatent.models.dense import RecordSchema
from oncolatent.models.ufdn.classification.config import EnsembleConfig
from oncolatent.models.ufdn.classification.row_statistics import compute_row_means


@dataclass(frozen=True)
class GroupProfiles:
    means: np.ndarray
    """Groups × markers."""
    sds: np.ndarray
    cohort_indices: np.ndarray
    is_normal: np.ndarray
    sample_counts: np.ndarray

    @cached_property
    def center(self) -> np.ndarray:
        """Each marker's level in a typical cohort."""
        center: np.ndarray = np.median(self.means[self.group_indices[:, 0]], axis=0)
        return center

    @cached_property
    def pooled_sds(self) -> np.ndarray:
        pooled_sds: np.ndarray = np.sqrt(np.square(self.sds).mean(0))
        return pooled_sds

    @cached_property
    def group_indices(self) -> np.ndarray:
        """Cohorts × (tumor, normal). A cohort that lacks one of the two groups has the other in its position."""
        cohort_indices, group_indices = self.cohort_indices.astype(int), np.arange(len(self.means))
        table = np.empty((cohort_indices.max() + 1, 2), dtype=np.intp)
        table[cohort_indices] = group_indices[:, None]
        table[cohort_indices, self.is_normal.astype(int)] = group_indices
        return table

    def get_host_indices(self, config: EnsembleConfig) -> np.ndarray:
        """Return the groups of normal samples that are large enough to describe a host tissue."""
        return np.flatnonzero((self.is_normal > 0) & (self.sample_counts >= config.min_group_size))

    def compute_log_distances(self, deviations: np.ndarray) -> np.ndarray:
        """Return the log mean square of each sample's standardized `deviations` from its group's mean."""
        log_distances: np.ndarray = np.log(compute_row_means(np.square(deviations / self.pooled_sds)) + 1e-6)
        return log_distances

    def compute_max_correlations(self, levels: np.ndarray) -> np.ndarray:
        """Return each sample's highest correlation with a group's mean, over its measured markers."""
        is_measured = ~np.isnan(levels)
        weights = is_measured.astype(np.float32)
        centered = np.where(is_measured, levels - compute_row_means(levels)[:, None], 0)
        means = (self.means - self.means.mean(1, keepdims=True)).T
        variations = weights @ np.square(means) - np.square(weights @ means) / np.maximum(weights.sum(1), 1)[:, None]
        norms = np.sqrt(np.maximum(variations * np.vecdot(centered, centered)[:, None], 1e-6))
        correlations: np.ndarray = (centered @ means / norms).max(1)
        return correlations


GROUP_PROFILES_SCHEMA = RecordSchema(
    GroupProfiles,
    {name: f"groups.{name}" for name in ("means", "sds", "cohort_indices", "is_normal", "sample_counts")},
)
