"""One training step of the UFDN, for either preset. A CUDA graph can replay it: see `TrainingStep`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from oncolatent.models.training.loop import build_schedule, sample_latent, select_row
from oncolatent.models.ufdn.training.networks import UfdnNetworks

if TYPE_CHECKING:
    from oncolatent.models.ufdn.config import UfdnConfig

LOSS_NAMES = ("reconstruction", "kl", "adversary", "critic")


def sample_batches(
    cohort_indices: np.ndarray, config: "UfdnConfig", rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return two tables of steps × batch size: the sample indices, and the target cohort of each translation."""
    cohort_sizes = np.bincount(cohort_indices)
    if config.batch_size is None:
        cohort_rows = (np.flatnonzero(cohort_indices == index) for index in range(len(cohort_sizes)))
        sample_indices = np.column_stack([rng.choice(rows, config.steps) for rows in cohort_rows])
    else:
        # An exponent between -1 (balanced cohorts) and 0 (uniform samples) fits small cohorts without overfitting.
        weights = cohort_sizes[cohort_indices] ** config.cohort_size_exponent
        sample_indices = rng.choice(len(cohort_indices), (config.steps, config.batch_size), p=weights / weights.sum())
    return sample_indices, rng.permuted(cohort_indices[sample_indices], axis=1)


class UfdnStep:
    """Updates the discriminators (adversary and critic), then the autoencoder, on one encoding and one translation."""

    def __init__(self, features: torch.Tensor, cohort_indices: np.ndarray, config: "UfdnConfig", seed: int) -> None:
        device = features.device
        self.features, self.config = features, config
        self.cohort_indices = torch.as_tensor(cohort_indices, dtype=torch.long, device=device)
        self.cohort_codes = torch.eye(int(cohort_indices.max()) + 1, device=device)
        sample_indices, target_indices = sample_batches(cohort_indices, config, np.random.default_rng(seed))
        self.sample_indices = torch.as_tensor(sample_indices, dtype=torch.long, device=device)
        self.target_indices = torch.as_tensor(target_indices, dtype=torch.long, device=device)
        loss_weights = (config.reconstruction_weight, config.adversary_weight, config.critic_weight)
        self.schedule = build_schedule(config.steps, config.learning_rate, config.cosine_decay, loss_weights).to(device)
        self.learning_rate = torch.tensor(config.learning_rate, device=device)

        self.networks = networks = UfdnNetworks(features.shape[1], len(self.cohort_codes), config).to(device)
        # CUDA's caching allocator already reuses the gradients' memory.
        self.has_inplace_gradients = not config.component_count and not features.is_cuda
        if self.has_inplace_gradients:
            for layer in (networks.encoder.input_layer, networks.generator.output_layer, networks.critic.input_layer):
                layer.enable_inplace_gradient()
        # Adam updates each parameter independently and the discriminators share none, so one optimizer serves both.
        self.discriminator_optimizer = self._create_optimizer(networks.adversary, networks.critic)
        self.autoencoder_optimizer = self._create_optimizer(networks.encoder, networks.generator)
        self.optimizers: Sequence[torch.optim.Optimizer] = (self.discriminator_optimizer, self.autoencoder_optimizer)

    def __call__(self, step_index: torch.Tensor) -> torch.Tensor:
        networks, config = self.networks, self.config
        schedule_row = select_row(self.schedule, step_index)
        learning_rate, reconstruction_weight, adversary_weight, critic_weight = schedule_row.unbind()
        self.learning_rate.copy_(learning_rate)
        sample_indices = select_row(self.sample_indices, step_index)
        real = self.features.index_select(0, sample_indices)
        source_codes = self.cohort_codes.index_select(0, self.cohort_indices.index_select(0, sample_indices))
        target_codes = self.cohort_codes.index_select(0, select_row(self.target_indices, step_index))

        _, latent, kl_divergence = sample_latent(networks.encoder(real).float())
        # Batch norm sees the two decodings separately, as in the authors' code. The wide output layer runs once.
        source_hidden = self._compute_generator_hidden(latent, source_codes)
        target_hidden = self._compute_generator_hidden(latent.detach(), target_codes)
        critic_rows = slice(config.critic_batch_size)
        decoded = networks.generator.output_layer(torch.cat([source_hidden, target_hidden[critic_rows]]))
        reconstructed, translated = decoded.tensor_split([len(real)])

        adversary_loss = self._compute_cohort_loss(networks.adversary(latent.detach()), source_codes)
        critic_loss = self._compute_critic_loss(real[critic_rows], translated.detach(), source_codes[critic_rows])
        self._update_parameters(self.discriminator_optimizer, adversary_loss + critic_loss)

        reconstruction_loss = functional.mse_loss(reconstructed, real)
        if config.cohort_loss == "binary":
            adversarial_target = 1 - source_codes
        else:
            # A softmax adversary has no information when it can only predict the cohort frequencies.
            adversarial_target = source_codes.mean(0).expand_as(source_codes)
        critic_outputs = networks.critic.compute_outputs(networks.critic.input_layer.apply_frozen_weight(translated))
        loss = reconstruction_weight * reconstruction_loss + config.kl_weight * kl_divergence
        loss = loss + adversary_weight * self._compute_cohort_loss(networks.adversary(latent), adversarial_target)
        target_loss = self._compute_cohort_loss(critic_outputs[:, 1:], target_codes[critic_rows])
        loss = loss + critic_weight * (target_loss - critic_outputs[:, 0].mean())
        self._update_parameters(self.autoencoder_optimizer, loss)
        return torch.stack([reconstruction_loss, kl_divergence, adversary_loss, critic_loss])

    def _compute_generator_hidden(self, latent: torch.Tensor, codes: torch.Tensor) -> torch.Tensor:
        return self.networks.generator.compute_hidden(torch.cat([latent, self.config.code_scale * codes], dim=1))

    def _compute_critic_loss(
        self, real: torch.Tensor, translated: torch.Tensor, source_codes: torch.Tensor
    ) -> torch.Tensor:
        critic = self.networks.critic
        preactivations = critic.input_layer(torch.cat([real, translated]))
        real_outputs, translated_outputs = critic.compute_outputs(preactivations).chunk(2)
        # The input layer is affine, so interpolating its outputs equals applying it to interpolated samples.
        real_preactivations, translated_preactivations = preactivations.detach().chunk(2)
        mixing_weights = torch.rand_like(real_preactivations[:, :1])
        interpolated = torch.lerp(translated_preactivations, real_preactivations, mixing_weights)
        wasserstein_loss = translated_outputs[:, 0].mean() - real_outputs[:, 0].mean()
        penalty = self.config.gradient_penalty_weight * critic.compute_gradient_penalty(interpolated)
        return self._compute_cohort_loss(real_outputs[:, 1:], source_codes) + wasserstein_loss + penalty

    def _compute_cohort_loss(self, logits: torch.Tensor, codes: torch.Tensor) -> torch.Tensor:
        if self.config.cohort_loss == "binary":
            return functional.binary_cross_entropy_with_logits(logits, codes)
        return functional.cross_entropy(logits, codes)

    def _create_optimizer(self, *networks: nn.Module) -> torch.optim.Adam:
        parameters = [parameter for network in networks for parameter in network.parameters()]
        capturable = self.features.is_cuda
        return torch.optim.Adam(parameters, self.learning_rate, self.config.betas, fused=True, capturable=capturable)

    def _update_parameters(self, optimizer: torch.optim.Optimizer, loss: torch.Tensor) -> None:
        optimizer.zero_grad(set_to_none=not self.has_inplace_gradients)
        torch.autograd.backward(loss, inputs=optimizer.param_groups[0]["params"])
        optimizer.step()
