"""The linear part of the default encoder: a PCA that suppresses noise, library size trends and batch effects."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch
from torch.nn import functional

from oncolatent.errors import InputError
from oncolatent.models.dense import Dense
from oncolatent.models.training.layer_fusion import to_numpy
from oncolatent.models.vae.training.batch_correction import estimate_batch_offsets

if TYPE_CHECKING:
    from oncolatent.models.vae.config import VaeConfig

_MIN_VARIANCE = 1e-7
_SVD_OVERSAMPLING = 10
_SVD_POWER_ITERATIONS = 6


@dataclass(frozen=True)
class DenoisedPca:
    scores: torch.Tensor
    """Cells × components. The leading components have a mean square of 1."""
    transform: Dense
    """Maps gene values to scores, without needing the cells' batches."""


def fit_denoised_pca(
    values: torch.Tensor, training_gene_mask: torch.Tensor, batch_codes: torch.Tensor, config: "VaeConfig"
) -> DenoisedPca:
    """Fit at least `config.latent_dim` components to `values` (cells × genes). `batch_codes` is one-hot, or empty."""
    has_batches = batch_codes.shape[1] > 0
    mean = values.mean(0)
    centered = values - mean
    if has_batches:
        batch_offsets = estimate_batch_offsets(centered, batch_codes, config)
        centered.addmm_(batch_codes, batch_offsets, alpha=-1)
    variance = centered.square().mean(0)
    if not variance[training_gene_mask].max() > _MIN_VARIANCE:
        raise InputError(
            "All cells have the same profile, apart from their batch, so there is nothing to learn. Check the matrix."
        )
    # Without a floor, a gene that is detected in two cells would have the weight of a marker gene.
    variance_floor = variance[variance > 0].median() * config.pca_variance_floor_fraction
    # Copy number bins all cover the same length of genome, so they have equal weights.
    gene_weights = torch.ones_like(mean) if config.is_copy_number else (variance + variance_floor).rsqrt()
    cell_weights = _compute_cell_weights(centered, gene_weights, config)

    def compute_features(gene_weights: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the weighted values without their library size trend, and the basis of that trend."""
        trend_basis = _build_trend_basis(mean, gene_weights, config)
        features = centered * gene_weights
        features.addmm_(features @ trend_basis, trend_basis.T, alpha=-1)
        return features.mul_(training_gene_mask).mul_(cell_weights), trend_basis

    features, trend_basis = compute_features(gene_weights)
    singular_values, components = _compute_truncated_svd(features, max(config.pca_max_components, config.latent_dim))
    noise_level = _estimate_noise_level(features)
    component_count = max(int((singular_values > noise_level).sum()), config.latent_dim, config.pca_leading_components)
    singular_values, components = singular_values[:component_count], components[:, :component_count]

    if not config.is_copy_number and training_gene_mask.all():
        # A second pass weights each gene by the fraction of its variance that the components explain.
        explained_squares = (components * singular_values).square().sum(1)
        explained = (explained_squares / features.square().sum(0).clamp_min(1e-9)).clamp(max=1)
        noise_weights = (variance * (1 - explained) + variance_floor).rsqrt()
        gene_weights = noise_weights * (explained / (explained + explained.mean())).sqrt()
        # Freed first, so that only one weighted copy of the matrix exists at a time.
        del features
        features, trend_basis = compute_features(gene_weights)
        _, components = _compute_truncated_svd(features, component_count)

    components = _shrink_components(components, singular_values, noise_level, config)
    projection = gene_weights.unsqueeze(1) * (components - trend_basis @ (trend_basis.T @ components))
    if has_batches:
        corrected_scores = features @ components / cell_weights
        weighted_offsets = batch_offsets * gene_weights.square()
        projection = _fit_batch_invariant_projection(values, projection, weighted_offsets, corrected_scores, config)
    scores = values @ projection - mean @ projection
    scale = scores[:, : config.pca_leading_components].square().mean().sqrt()
    # With fewer cells or genes than `component_count`, the remaining components are zero.
    padding = (0, component_count - projection.shape[1])
    scores, projection = functional.pad(scores / scale, padding), functional.pad(projection / scale, padding)
    return DenoisedPca(scores, Dense(to_numpy(projection), to_numpy(-mean @ projection)))


def _compute_cell_weights(centered: torch.Tensor, gene_weights: torch.Tensor, config: "VaeConfig") -> torch.Tensor:
    """Downweight outliers, since one outlier can outweigh a whole population and would get its own component."""
    norms = (centered * gene_weights).norm(dim=1, keepdim=True).clamp_min(1e-6)
    return (config.pca_max_norm_ratio * norms.median() / norms).clamp(config.pca_min_cell_weight, 1)


def _build_trend_basis(mean: torch.Tensor, gene_weights: torch.Tensor, config: "VaeConfig") -> torch.Tensor:
    """Return an orthonormal basis of piecewise linear functions of a gene's mean. For copy number, it is empty.

    A cell with a small library loses its weakly expressed genes first, regardless of their function. Regressing on
    the library size would remove that too, but also all biology that correlates with the library size, such as
    cell size or the day in a time course.
    """
    knot_count = min(config.trend_max_knots, len(mean) // config.trend_genes_per_knot)
    if config.is_copy_number or knot_count < 2:
        return mean.new_zeros(len(mean), 0)
    knots = mean.quantile(torch.linspace(0, 1, knot_count, device=mean.device))[:-1]
    splines = torch.column_stack([torch.ones_like(mean), (mean.unsqueeze(1) - knots).relu()])
    left_vectors, singular_values, _ = torch.linalg.svd(splines * gene_weights.unsqueeze(1), full_matrices=False)
    basis: torch.Tensor = left_vectors[:, singular_values > 1e-4 * singular_values[0]]
    return basis


def _compute_truncated_svd(matrix: torch.Tensor, component_count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the leading singular values and right singular vectors, with signs that do not depend on the seed."""
    rank = min(component_count + _SVD_OVERSAMPLING, *matrix.shape)
    _, singular_values, components = torch.svd_lowrank(matrix, rank, niter=_SVD_POWER_ITERATIONS)
    components = components[:, :component_count]
    return singular_values[:component_count], components * components.pow(3).sum(0).sign()


def _estimate_noise_level(features: torch.Tensor) -> torch.Tensor:
    """Return the largest singular value under random sign flips, which remove correlations but keep variances."""
    flipped = torch.empty_like(features).bernoulli_().mul_(2).sub_(1).mul_(features)
    singular_values, _ = _compute_truncated_svd(flipped, 1)
    return singular_values


def _shrink_components(
    components: torch.Tensor, singular_values: torch.Tensor, noise_level: torch.Tensor, config: "VaeConfig"
) -> torch.Tensor:
    """Scale each component by the fraction of its variance that exceeds the noise."""
    leading_count = config.pca_leading_components
    factors = (1 - (noise_level / singular_values).square()).clamp_min(config.pca_min_shrinkage_factor)
    factors[leading_count:][singular_values[leading_count:] < noise_level] = config.pca_noise_shrinkage_factor
    components = components * factors
    if config.is_copy_number:
        # Diploid cells are so far from all clones that, without a cap, the clones would collapse to one point.
        cap = torch.maximum(singular_values[:leading_count].min(), config.pca_copy_number_noise_ratio * noise_level)
        components = components * (cap / singular_values).clamp(max=1)
    return components


def _fit_batch_invariant_projection(
    values: torch.Tensor,
    projection: torch.Tensor,
    batch_offsets: torch.Tensor,
    corrected_scores: torch.Tensor,
    config: "VaeConfig",
) -> torch.Tensor:
    """Return the projection of the uncorrected `values` that is closest to `corrected_scores` in least squares.

    A cell's coordinates along the batch offsets predict the batch effect in its scores.
    """
    _, batch_directions = _compute_truncated_svd(batch_offsets, min(len(batch_offsets) - 1, config.pca_max_components))
    directions = torch.column_stack([projection, batch_directions])
    coordinates = values @ directions
    coordinates = (coordinates - coordinates.mean(0)).double()
    coefficients: torch.Tensor = torch.linalg.pinv(coordinates, rtol=1e-6) @ corrected_scores.double()
    return directions @ coefficients.float()
