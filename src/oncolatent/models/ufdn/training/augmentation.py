"""Batches of training samples as other laboratories would measure them, with simulated unseen types among them."""

from dataclasses import dataclass

import numpy as np
import torch

from oncolatent.models.ufdn.classification.config import EnsembleConfig
from oncolatent.models.ufdn.classification.group_profiles import GroupProfiles
from oncolatent.models.ufdn.classification.panel import normalize_deviations

_UNSEEN_SAMPLE_COUNT = 2_048
_SYNTHETIC_HOST_COUNT = 256


@dataclass(frozen=True)
class Batch:
    features: torch.Tensor
    sample_indices: torch.Tensor
    """The training sample that each row derives from."""
    class_indices: torch.Tensor
    """The cohort's index, or the number of cohorts for an unseen type."""


class BatchSimulator:
    """Draws from torch's default generator.

    Random numbers for every gene would cost more than the training step, so platforms, hosts and unseen types are
    generated once, and each batch combines them anew.
    """

    def __init__(
        self,
        linear: np.ndarray,
        group_indices: np.ndarray,
        profiles: GroupProfiles,
        config: EnsembleConfig,
        device: torch.device,
    ) -> None:
        self._config, self._device = config, device
        self._samples, self._center = torch.as_tensor(linear, device=device), self._to_tensor(profiles.center)
        self._group_means = self._to_tensor(profiles.means)
        self._groups = torch.as_tensor(group_indices, device=device)
        self._cohorts = torch.as_tensor(profiles.cohort_indices[group_indices], device=device)
        self._is_normal = self._to_tensor(profiles.is_normal[group_indices]) > 0
        # Halfway between unweighted and balanced groups, so that a common cohort does not dominate a rare one.
        group_weights = np.where(profiles.is_normal, config.normal_sampling_weight, 1) / np.sqrt(profiles.sample_counts)
        self._weights = self._to_tensor(group_weights[group_indices])
        self._weights /= self._weights.sum()
        self._gains, self._backgrounds, self._is_measured = self._simulate_platforms()

        unseen_sources = torch.multinomial(self._weights, _UNSEEN_SAMPLE_COUNT, replacement=True)
        self._profiles = torch.cat([self._samples, self._simulate_unseen_types(unseen_sources)])
        self._sources = torch.cat([torch.arange(len(linear), device=device), unseen_sources])
        unseen_classes = torch.full_like(unseen_sources, len(profiles.group_indices))
        self._classes = torch.cat([self._cohorts, unseen_classes])
        self._profile_weights = _append_uniform(self._weights, _UNSEEN_SAMPLE_COUNT, config.unseen_probability)

        self._hosts = torch.cat([self._samples[self._is_normal], self._simulate_hosts()])
        normal_weights = self._weights[self._is_normal]
        self._host_weights = _append_uniform(normal_weights, _SYNTHETIC_HOST_COUNT, config.synthetic_host_probability)

    def draw_batch(self, size: int) -> Batch:
        config = self._config
        indices = torch.multinomial(self._profile_weights, size, replacement=True)
        sample_indices = self._sources[indices]
        hosts = self._hosts.index_select(0, torch.multinomial(self._host_weights, size, replacement=True))
        has_host = (self._draw_uniform(size) < config.host_probability) & ~self._is_normal[sample_indices, None]
        host_fractions = self._draw_uniform(size, 0, config.max_host_fraction) * has_host
        linear = self._profiles.index_select(0, indices).lerp_(hosts, host_fractions)

        gains, backgrounds, is_measured = (
            table.index_select(0, torch.randint(config.platform_count, (size,), device=self._device))
            for table in (self._gains, self._backgrounds, self._is_measured)
        )
        deviations = backgrounds.addcmul_(linear, gains).log2_().sub_(self._center).mul_(is_measured)
        return Batch(normalize_deviations(deviations), sample_indices, self._classes[indices])  # type: ignore[type-var]

    def get_unperturbed_batch(self) -> Batch:
        deviations = (self._samples + self._config.pseudocount).log2_().sub_(self._center)
        sample_indices = torch.arange(len(deviations), device=self._device)
        return Batch(normalize_deviations(deviations), sample_indices, self._cohorts)  # type: ignore[type-var]

    def _simulate_platforms(self) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Return platforms × markers: gains, backgrounds including the pseudocount, and 1 where a gene is measured."""
        config, count = self._config, self._config.platform_count
        log_gains = self._draw_gene_normal(count) * self._draw_uniform(count, 0, config.max_gene_bias_sd)
        log_gains += config.scale_error_sd * torch.randn(count, 1, device=self._device)

        has_background = self._draw_uniform(count) < config.background_probability
        background_levels = has_background * self._draw_uniform(count).square() * config.max_background
        backgrounds = background_levels * self._draw_gene_normal(count).exp2() + config.pseudocount

        absent_fractions = self._draw_uniform(count, -config.max_absent_fraction, config.max_absent_fraction)
        # A study drops the genes that are low in its own samples, which are of any type.
        study_means = self._group_means[torch.randint(len(self._group_means), (count,), device=self._device)]
        study_levels = (study_means + self._center) / 2 + self._draw_gene_normal(count)
        is_filtered = study_levels < self._draw_uniform(count, *config.filter_level_range)
        is_filtered &= self._draw_uniform(count) < config.filter_probability
        is_measured = ~self._draw_gene_mask(absent_fractions) & ~is_filtered
        return log_gains.exp2(), backgrounds, is_measured.float()

    def _simulate_unseen_types(self, sources: torch.Tensor) -> torch.Tensor:
        """Return profiles that share part of a cohort's expression, as an unseen type does, and add their own genes."""
        config, count = self._config, len(sources)
        partners = torch.multinomial(self._weights, count, replacement=True)
        levels, partner_levels = ((self._samples[rows] + config.pseudocount).log2() for rows in (sources, partners))
        is_chimera = (self._draw_uniform(count) < config.chimera_probability)[:, 0]
        is_chimera &= self._cohorts[sources] != self._cohorts[partners]
        is_chimera &= self._is_normal[sources] == self._is_normal[partners]

        is_replaced = self._draw_gene_mask(self._draw_uniform(count, *config.chimera_fraction_range))
        is_lost = self._draw_gene_mask(self._draw_uniform(count, *config.lost_marker_fraction_range))
        lost_levels = is_lost * (self._group_means[self._groups[sources]] - self._center)
        levels = torch.where(
            is_chimera[:, None], torch.where(is_replaced, partner_levels, levels), levels - lost_levels
        )
        return self._add_expressed_genes(levels, self._draw_uniform(count, 0, config.max_novel_gene_fraction))

    def _simulate_hosts(self) -> torch.Tensor:
        gene_fraction = self._config.synthetic_host_gene_fraction
        fractions = torch.full((_SYNTHETIC_HOST_COUNT, 1), gene_fraction, device=self._device)
        return self._add_expressed_genes(self._center, fractions)

    def _add_expressed_genes(self, levels: torch.Tensor, gene_fractions: torch.Tensor) -> torch.Tensor:
        """Return the linear values of `levels`, with a random fraction of each row's genes well expressed."""
        mean, sd = self._config.expressed_level
        high_levels = (mean + sd * self._draw_gene_normal(len(gene_fractions))) * self._draw_gene_mask(gene_fractions)
        return (torch.maximum(levels, high_levels).exp2() - self._config.pseudocount).clamp(min=0)

    def _draw_uniform(self, count: int, minimum: float = 0, maximum: float = 1) -> torch.Tensor:
        return torch.empty(count, 1, device=self._device).uniform_(minimum, maximum)

    def _draw_gene_normal(self, count: int) -> torch.Tensor:
        return torch.randn(count, len(self._center), device=self._device)

    def _draw_gene_mask(self, fractions: torch.Tensor) -> torch.Tensor:
        return torch.rand(len(fractions), len(self._center), device=self._device) < fractions

    def _to_tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.as_tensor(array, dtype=torch.float32, device=self._device)


def _append_uniform(weights: torch.Tensor, count: int, probability: float) -> torch.Tensor:
    """Return `weights` followed by `count` equal weights that have `probability` in total."""
    return torch.cat([weights / weights.sum() * (1 - probability), weights.new_full((count,), probability / count)])
