"""One training step of the VAE, for each preset."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch

from oncolatent.models.training.loop import build_schedule, sample_latent, select_row
from oncolatent.models.vae.training.likelihoods import GeneLikelihood
from oncolatent.models.vae.training.networks import VaeNetworks

if TYPE_CHECKING:
    from oncolatent.models.vae.config import VaeConfig

LOSS_NAMES = ("reconstruction", "kl")

_NEIGHBOR_SEARCH_CHUNK_ROWS = 1_024


class PaperStep:
    """The published training step: binary cross-entropy plus KL divergence, minimized by RMSprop."""

    def __init__(self, values: torch.Tensor, batch_codes: torch.Tensor, config: "VaeConfig", seed: int) -> None:
        cell_count, gene_count = values.shape
        self.features = values
        self.batch_codes = batch_codes
        self.config = config
        minibatches = _draw_minibatches(cell_count, config, np.random.default_rng(seed))
        self.minibatches = torch.as_tensor(minibatches, device=values.device)
        self.networks = VaeNetworks(gene_count, batch_codes.shape[1], gene_count, config).to(values.device)
        self.optimizers: Sequence[torch.optim.Optimizer] = [
            torch.optim.RMSprop(
                self.networks.parameters(),
                config.learning_rate,
                alpha=config.rmsprop_alpha,
                eps=config.rmsprop_epsilon,
                capturable=values.is_cuda,
            )
        ]

    def __call__(self, step_index: torch.Tensor) -> torch.Tensor:
        config = self.config
        cell_indices = select_row(self.minibatches, step_index)
        targets = self.features.index_select(0, cell_indices)
        _, latent, kl_divergence = sample_latent(self.networks.encoder(targets), config.noise_sd)
        outputs = self.networks.decoder(torch.cat([latent, self.batch_codes.index_select(0, cell_indices)], dim=1))
        if config.output_activation == "sigmoid":
            outputs = outputs.sigmoid()
        # As published, the targets are log2 values that exceed [0, 1], so only this clamp bounds the loss from below.
        outputs = outputs.clamp(config.output_margin, 1 - config.output_margin)
        reconstruction_loss = -(targets * outputs.log() + (1 - targets) * (-outputs).log1p()).sum(1).mean()

        (optimizer,) = self.optimizers
        optimizer.zero_grad()
        torch.autograd.backward(reconstruction_loss + kl_divergence)
        torch.nn.utils.clip_grad_norm_(self.networks.parameters(), config.max_gradient_norm)
        optimizer.step()
        return torch.stack([reconstruction_loss, kl_divergence])


class DefaultStep:
    """The training step of a denoising VAE on principal component scores. It adds two losses to the negative ELBO.

    The anchor loss keeps the latent mean near the leading scores, so that continuous gradients stay linear.
    The neighbor loss keeps it near the cell's neighbors, which separates groups that differ only in later components.
    """

    def __init__(
        self,
        scores: torch.Tensor,
        covariates: torch.Tensor,
        likelihood: GeneLikelihood,
        likelihood_curvature: float,
        config: "VaeConfig",
        seed: int,
    ) -> None:
        """The ELBO is divided by `likelihood_curvature`, so that its weight does not depend on the number of genes."""
        device, (cell_count, component_count) = scores.device, scores.shape
        self.features = scores
        self.covariates = covariates
        self.likelihood = likelihood
        self.config = config

        # More cells support a finer resolution.
        resolution = math.sqrt(max(cell_count / config.reference_cell_count, 1))
        input_noise_sd = config.input_noise_scale * cell_count**config.input_noise_exponent / resolution
        self.input_noise_sd = torch.full_like(scores[0], input_noise_sd)
        self.input_noise_sd[: config.latent_dim] *= config.leading_input_noise_factor

        # With more clusters than the leading components can separate, neighbors matter more, and linearity less.
        leading_scores, trailing_scores = scores[:, : config.latent_dim], scores[:, config.latent_dim :]
        trailing_variance_ratio = float(trailing_scores.square().sum() / leading_scores.square().sum())
        neighbor_loss_scale = resolution * (1 + config.neighbor_scale_gain * trailing_variance_ratio**2)
        self.elbo_weight = config.elbo_loss_weight / likelihood_curvature
        self.anchor_weight = config.anchor_loss_weight / neighbor_loss_scale
        self.neighbor_weight = config.neighbor_loss_weight * neighbor_loss_scale

        # A minibatch consists of the drawn cells, followed by one random neighbor of each.
        rng = np.random.default_rng(seed)
        cell_indices = _draw_minibatches(cell_count, config, rng)
        neighbors = _find_nearest_neighbors(scores, config)
        neighbor_indices = neighbors[cell_indices, rng.integers(neighbors.shape[1], size=cell_indices.shape)]
        self.minibatches = torch.as_tensor(np.hstack([cell_indices, neighbor_indices]), device=device)

        self.schedule = build_schedule(config.steps, config.learning_rate, cosine_decay=True, loss_weights=[]).to(
            device
        )
        self.learning_rate = torch.tensor(config.learning_rate, device=device)
        self.networks = VaeNetworks(component_count, covariates.shape[1], len(likelihood.center), config)
        self.networks.initialize_as_pca(config.initial_log_variance)
        self.networks.add_module("likelihood", likelihood)
        self.networks.to(device)
        self.optimizers: Sequence[torch.optim.Optimizer] = [
            torch.optim.Adam(self.networks.parameters(), self.learning_rate, fused=True, capturable=scores.is_cuda)
        ]

    def __call__(self, step_index: torch.Tensor) -> torch.Tensor:
        config = self.config
        self.learning_rate.copy_(select_row(self.schedule, step_index)[0])
        cell_indices = select_row(self.minibatches, step_index)
        scores = self.features.index_select(0, cell_indices)
        noisy_scores = scores.addcmul(torch.randn_like(scores), self.input_noise_sd)
        mean, latent, kl_divergence = sample_latent(self.networks.encoder(noisy_scores), config.noise_sd)

        decoded_indices = cell_indices[: config.decoded_cell_count]
        covariates = self.covariates.index_select(0, decoded_indices)
        outputs = self.networks.decoder(torch.cat([latent[: config.decoded_cell_count], covariates], dim=1))
        reconstruction_loss = self.likelihood(outputs, decoded_indices).sum() / len(decoded_indices)
        anchor_loss = (mean - scores[:, : config.latent_dim]).square().sum(1).mean()
        neighbor_loss = _compute_contrastive_loss(*(mean / config.neighbor_bandwidth).chunk(2))
        loss = (
            self.elbo_weight * (reconstruction_loss + kl_divergence)
            + self.anchor_weight * anchor_loss
            + self.neighbor_weight * neighbor_loss
        )

        (optimizer,) = self.optimizers
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        return torch.stack([reconstruction_loss, kl_divergence])


def _draw_minibatches(cell_count: int, config: "VaeConfig", rng: np.random.Generator) -> np.ndarray:
    """Return cell indices (steps × batch size). Shuffled epochs are concatenated, so that no minibatch is partial."""
    draw_count = config.steps * config.batch_size
    epochs = [rng.permutation(cell_count) for _ in range(math.ceil(draw_count / cell_count))]
    return np.concatenate(epochs)[:draw_count].reshape(config.steps, config.batch_size)


def _compute_contrastive_loss(cells: torch.Tensor, neighbors: torch.Tensor) -> torch.Tensor:
    """Return the InfoNCE loss of matching each row of `cells` to the same row of `neighbors`, under t-SNE's kernel."""
    squared_norms = cells.square().sum(1, keepdim=True) + neighbors.square().sum(1)
    squared_distances = torch.addmm(squared_norms, cells, neighbors.T, alpha=-2)
    kernel = (1 + squared_distances.clamp_min(0)).reciprocal()
    return (kernel.mean(1) / kernel.diagonal()).log().mean()


def _find_nearest_neighbors(scores: torch.Tensor, config: "VaeConfig") -> np.ndarray:
    """Return the indices of each cell's nearest other cells. It uses torch, so that it runs on the training device."""
    neighbor_count = round(config.neighbor_count_factor * math.sqrt(len(scores)))
    neighbor_count = min(max(neighbor_count, config.min_neighbors), config.max_neighbors)
    indices = [
        torch.cdist(chunk, scores).topk(neighbor_count + 1, largest=False).indices[:, 1:]
        for chunk in scores.split(_NEIGHBOR_SEARCH_CHUNK_ROWS)
    ]
    return torch.cat(indices).cpu().numpy()
