"""Estimation of the normal tissue around a tumor, from the genes that only that tissue expresses."""

from collections.abc import Sequence

import numpy as np

from oncolatent.data.samples.tcga import get_tissue_name
from oncolatent.models.ufdn.classification.config import EnsembleConfig
from oncolatent.models.ufdn.classification.group_profiles import GroupProfiles
from oncolatent.models.ufdn.classification.range_check import GroupLimits
from oncolatent.models.ufdn.classification.row_statistics import compute_row_quantiles


class HostEstimator:
    """Knows the tissues of which the training data had normal samples."""

    def __init__(
        self, profiles: GroupProfiles, limits: GroupLimits, cohorts: Sequence[str], config: EnsembleConfig
    ) -> None:
        self._config = config
        host_indices = profiles.get_host_indices(config)
        self.tissues = [get_tissue_name(cohorts[int(index)]) for index in profiles.cohort_indices[host_indices]]
        host_levels = profiles.means[host_indices]
        self._mean_values = np.exp2(host_levels) - config.pseudocount
        # Tissue around a tumor is often inflamed, which multiplies genes such as the liver's acute-phase proteins.
        self._upper_values = np.exp2(limits.upper_levels[host_indices]) - config.pseudocount
        # A marker must also be low in most other groups, because the tumor may be of a type that the model lacks.
        tumor_limits = np.maximum(profiles.means + profiles.sds, np.quantile(profiles.means, 0.75, axis=0))
        gaps = host_levels - tumor_limits[:, None]
        # These three arrays are groups × hosts × markers.
        self._markers = np.argsort(-gaps, axis=2, kind="stable")[:, :, : config.host_marker_count]
        self._tumor_values = np.exp2(np.take_along_axis(profiles.means[:, None], self._markers, 2))
        host_values = np.exp2(np.take_along_axis(host_levels[None], self._markers, 2))
        is_specific = np.take_along_axis(gaps, self._markers, 2) >= config.host_min_marker_gap
        self._ranges = np.where(is_specific, host_values - self._tumor_values, np.nan)

    def estimate_fractions(self, levels: np.ndarray, group_indices: np.ndarray) -> np.ndarray:
        """Return samples × `tissues`: each one's fraction of the RNA, or NaN if it has too few markers."""
        config, sample_indices = self._config, np.arange(len(levels))
        values = np.exp2(levels[sample_indices[:, None, None], self._markers[group_indices]])
        marker_fractions = (values - self._tumor_values[group_indices]) / self._ranges[group_indices]
        has_markers = np.isfinite(marker_fractions).sum(2) >= config.host_min_marker_count
        # The median, because a platform biases each gene. A tumor that itself expresses part of a tissue's program
        # leaves the other markers far below that median, which the lower quartile shows.
        fractions = np.minimum(
            compute_row_quantiles(marker_fractions, 0.5),
            config.host_max_quartile_ratio * compute_row_quantiles(marker_fractions, 0.25),
        )
        return np.where(has_markers, fractions.clip(0, 1), np.nan)

    def compute_host_values(self, fractions: np.ndarray) -> np.ndarray:
        """Return the marker values that each sample's hosts can explain. One without a fraction explains its mean."""
        host_values: np.ndarray = (
            np.nan_to_num(fractions) @ self._upper_values + np.isnan(fractions) @ self._mean_values
        )
        return host_values

    def select_hosts(self, fractions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each sample's most abundant host tissue and its fraction, or "" and NaN."""
        choices = np.column_stack([np.full(len(fractions), self._config.host_min_fraction), np.nan_to_num(fractions)])
        indices = choices.argmax(1)
        return np.array(["", *self.tissues])[indices], np.where(indices > 0, choices.max(1), np.nan)
