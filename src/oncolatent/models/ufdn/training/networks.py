"""The UFDN's four networks: encoder, generator, latent adversary and critic."""

from typing import TYPE_CHECKING

import torch
from torch import nn
from torch.nn import functional

from oncolatent.models.dense import Dense
from oncolatent.models.training.layer_fusion import fuse_linear

if TYPE_CHECKING:
    from oncolatent.models.ufdn.config import UfdnConfig


class WideLinear(nn.Linear):
    """A linear layer that can have one input or output per gene, and can accumulate its weight gradient in place.

    Autograd allocates a new gradient for every use of a weight. At 40 MB each, a CPU spends a third of a step zeroing
    those pages. After `enable_inplace_gradient`, hooks add to one persistent gradient, which the optimizer only zeroes.
    """

    _has_inplace_gradient = False

    def enable_inplace_gradient(self) -> None:
        self._has_inplace_gradient = True
        self.weight.grad = torch.zeros_like(self.weight)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        if not self._has_inplace_gradient:
            return super().forward(inputs)
        outputs = self.apply_frozen_weight(inputs)
        if outputs.requires_grad:
            outputs.register_hook(lambda gradient: self._accumulate_gradient(gradient, inputs.detach()))
        return outputs

    def apply_frozen_weight(self, inputs: torch.Tensor) -> torch.Tensor:
        """Return the outputs, for a loss that does not train this layer's weight."""
        return functional.linear(inputs, self.weight.detach(), self.bias)

    def compute_input_gradient(self, output_gradient: torch.Tensor) -> torch.Tensor:
        """Backpropagate `output_gradient` through the layer, differentiably with respect to the weight."""
        if not self._has_inplace_gradient:
            return output_gradient @ self.weight
        input_gradient = output_gradient @ self.weight.detach()
        input_gradient.register_hook(lambda gradient: self._accumulate_gradient(output_gradient.detach(), gradient))
        return input_gradient

    def _accumulate_gradient(self, output_factor: torch.Tensor, input_factor: torch.Tensor) -> None:
        assert self.weight.grad is not None
        self.weight.grad.addmm_(output_factor.T, input_factor)


class MLPBlock(nn.Module):
    """The architecture of both encoder and generator: one hidden layer with batch norm."""

    def __init__(self, input_size: int, output_size: int, config: "UfdnConfig") -> None:
        super().__init__()
        self.negative_slope = config.leaky_relu_slope
        self.input_layer = WideLinear(input_size, config.hidden_size)
        self.batch_norm = nn.BatchNorm1d(config.hidden_size)
        self.output_layer = WideLinear(config.hidden_size, output_size)
        if config.batch_norm_scale == "near-zero":
            nn.init.normal_(self.batch_norm.weight, 0, config.batch_norm_init_sd)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        outputs: torch.Tensor = self.output_layer(self.compute_hidden(inputs))
        return outputs

    def compute_hidden(self, inputs: torch.Tensor) -> torch.Tensor:
        return functional.leaky_relu(self.batch_norm(self.input_layer(inputs)), self.negative_slope)

    def fuse_layers(self) -> list[Dense]:
        return [fuse_linear(self.input_layer, self.batch_norm), fuse_linear(self.output_layer)]


class Critic(nn.Module):
    """The discriminator of expression. Output 0 is a Wasserstein score, and the others are cohort logits."""

    def __init__(self, feature_count: int, cohort_count: int, config: "UfdnConfig") -> None:
        super().__init__()
        first_size, second_size = config.critic_hidden_sizes
        self.negative_slope = config.leaky_relu_slope
        self.input_layer = WideLinear(feature_count, first_size)
        self.hidden_layer = nn.Linear(first_size, second_size)
        self.output_layer = nn.Linear(second_size, 1 + cohort_count)

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        return self.compute_outputs(self.input_layer(values))

    def compute_outputs(self, preactivations: torch.Tensor) -> torch.Tensor:
        """Return the critic's outputs, given those of `input_layer`."""
        hidden = self.hidden_layer(functional.leaky_relu(preactivations, self.negative_slope))
        outputs: torch.Tensor = self.output_layer(functional.leaky_relu(hidden, self.negative_slope))
        return outputs

    def compute_gradient_penalty(self, preactivations: torch.Tensor) -> torch.Tensor:
        """Return the mean of (‖∂score/∂input‖ − 1)², at the inputs that `input_layer` maps to `preactivations`.

        The network is piecewise linear, so that gradient is a product of its weights and activation slopes.
        Computing it explicitly saves a forward pass and a second-order backward pass.
        """
        with torch.no_grad():
            hidden = self.hidden_layer(functional.leaky_relu(preactivations, self.negative_slope))
            # The derivative of the leaky ReLU, in the dtype of its input.
            first_slopes = preactivations.sign().clamp_(min=self.negative_slope)
            second_slopes = hidden.sign().clamp_(min=self.negative_slope)
        hidden_gradient = self.output_layer.weight[0] * second_slopes
        gradient = self.input_layer.compute_input_gradient(hidden_gradient @ self.hidden_layer.weight * first_slopes)
        penalty: torch.Tensor = (gradient.float().norm(dim=1) - 1).square().mean()
        return penalty


class UfdnNetworks(nn.Module):
    def __init__(self, feature_count: int, cohort_count: int, config: "UfdnConfig") -> None:
        super().__init__()
        self.encoder = MLPBlock(feature_count, 2 * config.latent_dim, config)
        self.generator = MLPBlock(config.latent_dim + cohort_count, feature_count, config)
        self.adversary = nn.Sequential(
            nn.Linear(config.latent_dim, config.adversary_hidden_size),
            nn.LeakyReLU(config.leaky_relu_slope),
            nn.Linear(config.adversary_hidden_size, cohort_count),
        )
        self.critic = Critic(feature_count, cohort_count, config)
