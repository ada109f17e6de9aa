"""Fitting a VAE to arrays, and fusing its linear steps into the layers that are saved."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch.nn import functional

from oncolatent.models.dense import Arrays, Dense, pack_layers
from oncolatent.models.training.checkpoint import Checkpoint
from oncolatent.models.training.loop import LossCurves, run_training_loop, seed_torch
from oncolatent.models.vae.training.denoised_pca import fit_denoised_pca
from oncolatent.models.vae.training.likelihoods import LocationScale, NegativeBinomial, compute_gene_scales
from oncolatent.models.vae.training.step import LOSS_NAMES, DefaultStep, PaperStep
from oncolatent.progress import ProgressCallback

if TYPE_CHECKING:
    from oncolatent.models.vae.config import VaeConfig


@dataclass(frozen=True)
class TrainingCells:
    values: np.ndarray
    """Cells × the model's genes, preprocessed."""
    training_gene_mask: np.ndarray
    """The genes that the networks are trained on. The others only contribute to the library size."""
    batch_indices: np.ndarray
    """Each cell's batch. All are 0 if there are no batches."""
    size_factors: np.ndarray | None = None
    """For raw counts, each cell's library size divided by the model's target."""


def fit_vae(
    cells: TrainingCells,
    config: "VaeConfig",
    seed: int,
    device: torch.device,
    on_progress: ProgressCallback | None = None,
    checkpoint_path: Path | None = None,
) -> tuple[Arrays, LossCurves]:
    """Train once, and return the layers "encoder" and "decoder" with the loss curves."""
    with seed_torch(seed, device):
        values = torch.as_tensor(cells.values, device=device)
        gene_mask = torch.as_tensor(cells.training_gene_mask, device=device)
        batch_codes = _encode_batches(cells.batch_indices, device)
        targets = values if cells.training_gene_mask.all() else values[:, gene_mask]
        step: PaperStep | DefaultStep
        if config.is_paper:
            cell_offsets = values.mean(1, keepdim=True) * config.subtract_cell_mean
            step = PaperStep(targets - cell_offsets, batch_codes, config, seed)
        else:
            pca = fit_denoised_pca(values, gene_mask, batch_codes, config)
            likelihood = (
                LocationScale(targets, config)
                if cells.size_factors is None
                else NegativeBinomial(targets, torch.as_tensor(cells.size_factors, device=device), config)
            )
            covariates = torch.column_stack([batch_codes, _standardize_zero_fractions(values)])
            curvature = _estimate_likelihood_curvature(pca.scores, targets, config)
            step = DefaultStep(pca.scores, covariates, likelihood, curvature, config, seed)
        checkpoint = None
        if checkpoint_path:
            checkpoint = Checkpoint(checkpoint_path, [step.features, batch_codes], config, seed)
        losses = run_training_loop(step, config.steps, LOSS_NAMES, device, on_progress, checkpoint)

    encoder, decoder = step.networks.export_layers()
    if config.is_paper:
        encoder[0] = _expand_to_all_genes(encoder[0], cells.training_gene_mask, config.subtract_cell_mean)
    else:
        encoder[0] = pca.transform.compose(encoder[0])
        # Dropping the last input, the standardized zero fraction, fixes it at its mean.
        decoder[0] = Dense(decoder[0].weight[:-1], decoder[0].bias)
        decoder[-1] = likelihood.fuse_output_layer(decoder[-1])
    return pack_layers(encoder=encoder, decoder=decoder), losses


def _encode_batches(batch_indices: np.ndarray, device: torch.device) -> torch.Tensor:
    """Return one-hot codes. A single batch gets no column: it is uninformative, and the paper's decoder has none."""
    codes = functional.one_hot(torch.as_tensor(batch_indices, dtype=torch.long, device=device)).float()
    return codes if codes.shape[1] > 1 else codes[:, :0]


def _standardize_zero_fractions(values: torch.Tensor) -> torch.Tensor:
    """Return each cell's standardized fraction of zeros: a decoder input, so that the latent need not encode it."""
    fractions = 1 - values.count_nonzero(dim=1) / values.shape[1]
    return (fractions - fractions.mean()) / (fractions.std() + 1e-3)


def _estimate_likelihood_curvature(scores: torch.Tensor, targets: torch.Tensor, config: "VaeConfig") -> float:
    """Return the variance that a leading component explains, summed over standardized genes, and at least 1."""
    basis = torch.linalg.qr(scores[:, : config.pca_leading_components]).Q
    centered_loadings = basis.T @ targets - torch.outer(basis.sum(0), targets.mean(0))
    standardized_loadings = centered_loadings / compute_gene_scales(targets, config)
    return max(float(standardized_loadings.square().sum()) / basis.numel(), 1.0)


def _expand_to_all_genes(input_layer: Dense, training_gene_mask: np.ndarray, subtract_cell_mean: bool) -> Dense:
    """Fuse gene selection and the subtraction of each cell's mean, which are both linear, into `input_layer`."""
    weight = np.zeros((len(training_gene_mask), input_layer.weight.shape[1]), dtype=np.float32)
    weight[training_gene_mask] = input_layer.weight
    return Dense(weight - weight.mean(0) * subtract_cell_mean, input_layer.bias)
