"""The genes that contradict a predicted group. The networks only weigh the known groups against each other."""

from dataclasses import dataclass

import numpy as np

from oncolatent.models.dense import RecordSchema
from oncolatent.models.ufdn.classification.config import EnsembleConfig
from oncolatent.models.ufdn.classification.group_profiles import GroupProfiles
from oncolatent.models.ufdn.classification.row_statistics import compute_row_means


@dataclass(frozen=True)
class GroupLimits:
    upper_levels: np.ndarray
    """Groups × markers."""
    allowances: np.ndarray
    """The misfit of each group that costs nothing."""


GROUP_LIMITS_SCHEMA = RecordSchema(GroupLimits, {"upper_levels": "groups.upper", "allowances": "groups.allowances"})


@dataclass(frozen=True)
class Misfit:
    """The evidence that samples are not of the group that the networks chose."""

    excesses: np.ndarray
    """Samples × markers: how far each level is above what the group and the sample's host tissues explain."""
    shortfalls: np.ndarray
    """Samples × the group's required markers: how far each level is below the group's range."""
    unexpected_gene_scores: np.ndarray
    absent_marker_scores: np.ndarray
    penalties: np.ndarray
    """To be subtracted from the group's log odds."""


class RangeCheck:
    def __init__(self, profiles: GroupProfiles, limits: GroupLimits, config: EnsembleConfig) -> None:
        self._config, self._allowances = config, limits.allowances
        self._is_tumor = profiles.is_normal == 0
        self._upper_values = np.exp2(limits.upper_levels)
        lower_levels = profiles.means - config.lower_sd_count * profiles.sds
        gaps = lower_levels - profiles.center
        self.required_markers = np.argsort(-gaps, axis=1, kind="stable")[:, : config.required_marker_count]
        self._lower_levels = np.take_along_axis(np.where(gaps > 0, lower_levels, np.nan), self.required_markers, 1)

    def compute_misfit(
        self, levels: np.ndarray, noise_sds: np.ndarray, group_indices: np.ndarray, host_values: np.ndarray
    ) -> Misfit:
        """`host_values` are the linear values that each sample's host tissues explain."""
        config = self._config
        margins = config.noise_multiple * np.maximum(noise_sds, config.min_platform_noise)[:, None]
        excesses = np.maximum(levels - np.log2(self._upper_values[group_indices] + host_values) - margins, 0)
        marker_levels = np.take_along_axis(levels, self.required_markers[group_indices], 1)
        shortfalls = np.maximum(self._lower_levels[group_indices] - marker_levels - margins, 0)
        # The roots limit the weight of genes that are activated or lost together.
        unexpected_gene_scores = config.unexpected_gene_weight * np.sqrt(compute_row_means(excesses))
        absent_marker_scores = config.absent_marker_weight * np.sqrt(compute_row_means(shortfalls))
        low_noise_factors = np.maximum(1 - noise_sds / config.min_platform_noise, 0) * self._is_tumor[group_indices]
        allowances = self._allowances[group_indices] + config.low_noise_allowance * low_noise_factors
        penalties = np.maximum(unexpected_gene_scores + absent_marker_scores - allowances, 0)
        return Misfit(excesses, shortfalls, unexpected_gene_scores, absent_marker_scores, penalties)
