"""Training of the UFDN's networks on arrays, and their fusion into the saved layers. It needs only torch and NumPy."""

from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch

from oncolatent.models.dense import Arrays, Dense, pack_layers
from oncolatent.models.training.checkpoint import Checkpoint
from oncolatent.models.training.layer_fusion import truncate_outputs
from oncolatent.models.training.loop import LossCurves, run_training_loop, seed_torch, use_mixed_precision
from oncolatent.models.training.pca import PcaProjection, fit_pca
from oncolatent.models.training.quantized_matrix import TrainingMatrix
from oncolatent.models.ufdn.clip_bounds import CLIP_BOUNDS_SCHEMA, ClipBounds
from oncolatent.models.ufdn.training.networks import UfdnNetworks
from oncolatent.models.ufdn.training.step import LOSS_NAMES, UfdnStep
from oncolatent.progress import ProgressCallback

if TYPE_CHECKING:
    from oncolatent.models.ufdn.config import UfdnConfig


def fit_ufdn(
    values: TrainingMatrix,
    cohort_indices: np.ndarray,
    config: "UfdnConfig",
    seed: int,
    device: torch.device,
    on_progress: ProgressCallback | None = None,
    checkpoint_path: Path | None = None,
    pca: PcaProjection | None = None,
) -> tuple[Arrays, LossCurves]:
    """Train on library-size-normalized log2 `values`. Pass their `pca` if it is already fitted."""
    with seed_torch(seed, device):
        if config.component_count:
            pca = pca or fit_pca(values, config.component_count, device)
            features = pca.scores
        else:
            scaled_values, clip_bounds = _clip_and_scale(values[:], config)
            features = torch.as_tensor(scaled_values, device=device)
        step = UfdnStep(features, cohort_indices, config, seed)
        checkpoint = None
        if checkpoint_path:
            checkpoint = Checkpoint(checkpoint_path, [features, step.cohort_indices], config, seed)
        # On a CPU, the paper preset computes its gradients in full precision.
        with use_mixed_precision(device) if config.component_count else nullcontext():
            loss_curves = run_training_loop(step, config.steps, LOSS_NAMES, device, on_progress, checkpoint)

    # Fuse the input transform into the encoder's first layer, and its inverse into the generator's last.
    encoder, generator = fuse_networks(step.networks, config)
    input_layer, output_layer = encoder[0], generator[-1]
    arrays: Arrays = {}
    if config.component_count and pca:
        encoder[0] = pca.transform.compose(input_layer)
        generator[-1] = output_layer.compose(pca.inverse_transform)
    else:
        minimum, gene_ranges = clip_bounds.minimum, _compute_gene_ranges(clip_bounds, config)
        encoder[0] = Dense(input_layer.weight / gene_ranges[:, None], input_layer(-minimum / gene_ranges))
        generator[-1] = Dense(output_layer.weight * gene_ranges, output_layer.bias * gene_ranges + minimum)
        arrays |= CLIP_BOUNDS_SCHEMA.pack(clip_bounds)
    return arrays | pack_layers(encoder=encoder, generator=generator), loss_curves


def fuse_networks(networks: UfdnNetworks, config: "UfdnConfig") -> tuple[list[Dense], list[Dense]]:
    """Return an encoder of latent means, and a generator whose input is those means and an unscaled cohort code."""
    encoder, generator = networks.encoder.fuse_layers(), networks.generator.fuse_layers()
    encoder[-1] = truncate_outputs(encoder[-1], config.latent_dim)
    generator[0].weight[config.latent_dim :] *= config.code_scale
    return encoder, generator


def _clip_and_scale(values: np.ndarray, config: "UfdnConfig") -> tuple[np.ndarray, ClipBounds]:
    """Return the paper's input (linear values, with outliers clipped, scaled to [0, 1]) and each gene's bounds."""
    linear = np.exp2(values)
    linear -= 1
    mean, max_deviation = linear.mean(0), config.clip_sd_count * linear.std(0)
    np.clip(linear, mean - max_deviation, mean + max_deviation, out=linear)
    clip_bounds = ClipBounds(linear.min(0), linear.max(0))
    linear -= clip_bounds.minimum
    linear /= _compute_gene_ranges(clip_bounds, config)
    return linear, clip_bounds


def _compute_gene_ranges(clip_bounds: ClipBounds, config: "UfdnConfig") -> np.ndarray:
    gene_ranges: np.ndarray = np.maximum(clip_bounds.maximum - clip_bounds.minimum, config.min_gene_range)
    return gene_ranges
