"""The genes that the ensemble reads, and their conversion to features that depend little on the platform."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oncolatent.models.dense import RecordSchema
from oncolatent.models.ufdn.classification.row_statistics import compute_row_quantiles

# The standard deviation of a normal distribution, per unit of its median absolute deviation.
_SD_PER_MAD = 1.4826


@dataclass(frozen=True)
class GenePanel:
    """Marker genes, which differ between the groups of training samples, and stable genes, which do not."""

    marker_indices: np.ndarray
    stable_indices: np.ndarray
    stable_levels: np.ndarray
    """The mean log2 value of each stable gene in the training samples."""

    @cached_property
    def markers(self) -> np.ndarray:
        """`marker_indices` as integers, since arrays are stored as floats."""
        return self.marker_indices.astype(np.intp)

    @cached_property
    def gene_indices(self) -> np.ndarray:
        """The model's indices of the markers, followed by those of the stable genes."""
        return np.concatenate([self.markers, self.stable_indices.astype(np.intp)])

    def scale(self, linear: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the markers of `linear` (samples × `gene_indices`) on the training scale, and each sample's noise.

        The noise is the SD, in log2, by which the stable genes differ from their levels in training. Both results are
        NaN for a sample that detects no stable gene.
        """
        markers, stable = np.hsplit(linear, [len(self.markers)])
        log_ratios = np.log2(np.where(stable > 0, stable, np.nan)) - self.stable_levels
        log_scales = compute_row_quantiles(log_ratios, 0.5)[:, None]
        noise_sds = _SD_PER_MAD * compute_row_quantiles(np.abs(log_ratios - log_scales), 0.5)
        return markers * np.exp2(-log_scales), noise_sds


PANEL_SCHEMA = RecordSchema(
    GenePanel,
    {"marker_indices": "panel.markers", "stable_indices": "panel.stable", "stable_levels": "panel.stable_levels"},
)


def normalize_deviations[Array: np.ndarray](deviations: Array) -> Array:
    """Scale each row to a root mean square of 1, in place. Training passes torch tensors."""
    deviations *= ((deviations * deviations).mean(1)[:, None] + 1e-6) ** -0.5
    return deviations


def map_quantiles(intensities: np.ndarray, gene_means: np.ndarray) -> np.ndarray:
    """Replace each sample's values, in place, with the `gene_means` of the same rank among its measured genes.

    A microarray's response is monotone but compressed, so only the order of its values is comparable with RNA-seq.
    """
    for profile in intensities:
        is_measured = ~np.isnan(profile)
        _, value_indices, counts = np.unique(profile[is_measured], return_inverse=True, return_counts=True)
        middle_ranks = counts.cumsum() - 1 - counts // 2
        profile[is_measured] = np.sort(gene_means[is_measured])[middle_ranks[value_indices]]
    return intensities
