"""The VAE's encoder and decoder in torch."""

from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

import torch
from torch import nn

from oncolatent.models.dense import Dense
from oncolatent.models.training.layer_fusion import fuse_linear, truncate_outputs

if TYPE_CHECKING:
    from oncolatent.models.vae.config import VaeConfig


class VaeNetworks(nn.Module):
    """Only the decoder receives a cell's batch, so the latent need not encode it, and embedding needs no batch."""

    def __init__(self, feature_count: int, covariate_count: int, gene_count: int, config: "VaeConfig") -> None:
        super().__init__()
        self.latent_dim = config.latent_dim
        self.encoder = _build_mlp([feature_count, *config.hidden_sizes, 2 * config.latent_dim])
        self.decoder = _build_mlp([config.latent_dim + covariate_count, *reversed(config.hidden_sizes), gene_count])
        if config.is_paper:
            for layer in _get_linear_layers(self.encoder) + _get_linear_layers(self.decoder):
                nn.init.xavier_uniform_(layer.weight)
                nn.init.zeros_(layer.bias)

    @torch.no_grad()
    def initialize_as_pca(self, log_variance: float) -> None:
        """Set the latent mean to the first `latent_dim` features, and the decoder's output to 0 (the mean cell)."""
        input_layer, *hidden_layers, output_layer = _get_linear_layers(self.encoder)
        unit_count = 2 * self.latent_dim
        # Two units carry each feature through the ReLUs, since x = relu(x) - relu(-x).
        sign_split = torch.cat([torch.eye(self.latent_dim), -torch.eye(self.latent_dim)])
        for layer, weight in (
            (input_layer, sign_split),
            *((layer, torch.eye(unit_count)) for layer in hidden_layers),
            (output_layer, sign_split.T),
        ):
            layer.weight[:unit_count] = 0
            layer.bias[:unit_count] = 0
            layer.weight[: weight.shape[0], : weight.shape[1]] = weight
        output_layer.bias[self.latent_dim :] = log_variance
        for parameter in self.decoder[-1].parameters():
            parameter.zero_()

    def export_layers(self) -> tuple[list[Dense], list[Dense]]:
        """Return the encoder of the latent means, and the decoder without its output activation."""
        encoder = [fuse_linear(layer) for layer in _get_linear_layers(self.encoder)]
        decoder = [fuse_linear(layer) for layer in _get_linear_layers(self.decoder)]
        encoder[-1] = truncate_outputs(encoder[-1], self.latent_dim)
        return encoder, decoder


def _build_mlp(sizes: Sequence[int]) -> nn.Sequential:
    layers: list[nn.Module] = []
    for input_size, output_size in pairwise(sizes):
        layers += [nn.Linear(input_size, output_size), nn.ReLU()]
    return nn.Sequential(*layers[:-1])


def _get_linear_layers(network: nn.Sequential) -> list[nn.Linear]:
    return [layer for layer in network if isinstance(layer, nn.Linear)]
