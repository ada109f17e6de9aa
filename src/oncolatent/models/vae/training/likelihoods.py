"""The likelihoods of a cell's values, given the output of the default preset's decoder."""

from typing import TYPE_CHECKING

import torch
from torch import nn
from torch.nn import functional

from oncolatent.models.dense import Dense
from oncolatent.models.training.layer_fusion import to_numpy

if TYPE_CHECKING:
    from oncolatent.models.vae.config import VaeConfig

# sigmoid(1.702 * x) is within 0.01 of the normal distribution function, and much cheaper.
_NORMAL_CDF_LOGISTIC_SLOPE = 1.702


class GeneLikelihood(nn.Module):
    """`forward(outputs, cell_indices)` returns the negative log likelihood of each value, up to a constant.

    The distribution's location is `center + scale * outputs`, so an output of 0 describes the mean cell.
    """

    center: torch.Tensor
    scale: torch.Tensor

    def fuse_output_layer(self, output_layer: Dense) -> Dense:
        """Return a layer that outputs the location, given the decoder's last layer."""
        scale = to_numpy(self.scale)
        return Dense(output_layer.weight * scale, output_layer.bias * scale + to_numpy(self.center))


class NegativeBinomial(GeneLikelihood):
    """The likelihood of raw counts. The location is the natural log of a gene's mean at the target library size."""

    def __init__(self, values: torch.Tensor, size_factors: torch.Tensor, config: "VaeConfig") -> None:
        """`size_factors` converts the normalized log2 `values` back to counts."""
        super().__init__()
        size_factors = size_factors.unsqueeze(1)
        self.counts = values.exp2().sub_(1).mul_(size_factors)
        gene_means = (self.counts.sum(0) / size_factors.sum()).clamp_min(1e-6)
        # The method of moments, since learning the dispersion needs gamma functions that would dominate a step's cost.
        squared_errors = torch.addr(self.counts, size_factors[:, 0], gene_means, alpha=-1).square_().sum(0)
        excess_variance = squared_errors - self.counts.sum(0)
        dispersion = excess_variance / (gene_means.square() * size_factors.square().sum())
        self.inverse_dispersion = 1 / dispersion.clamp(config.min_dispersion, config.max_dispersion)
        self.center = gene_means.log()
        self.scale = torch.ones_like(gene_means)
        self.log_size_factors = size_factors.log()
        self.base_log_odds = self.center - self.inverse_dispersion.log()

    def forward(self, outputs: torch.Tensor, cell_indices: torch.Tensor) -> torch.Tensor:
        counts = self.counts.index_select(0, cell_indices)
        log_odds = outputs + self.base_log_odds + self.log_size_factors.index_select(0, cell_indices)
        return (counts + self.inverse_dispersion) * functional.softplus(log_odds) - counts * log_odds


class LocationScale(GeneLikelihood):
    """The likelihood of log values, from the family `config.likelihood`.

    In "censored-gaussian", a zero means a value below the detection limit. The heavy tails of "student" keep a cell
    with a private gain or loss in its clone.
    """

    def __init__(self, values: torch.Tensor, config: "VaeConfig") -> None:
        super().__init__()
        self.values = values
        self.config = config
        self.center = values.mean(0)
        self.scale = compute_gene_scales(values, config)
        self.log_residual_scale = nn.Parameter(torch.zeros_like(self.scale))

    def forward(self, outputs: torch.Tensor, cell_indices: torch.Tensor) -> torch.Tensor:
        config = self.config
        values = self.values.index_select(0, cell_indices)
        residual_scale = config.min_residual_scale + (1 - config.min_residual_scale) * self.log_residual_scale.exp()
        residuals = ((values - self.center) / self.scale - outputs) * residual_scale.reciprocal()
        if config.likelihood == "student":
            degrees = config.student_degrees_of_freedom
            return (degrees + 1) / 2 * (residuals.square() / degrees).log1p() + residual_scale.log()
        gaussian_loss = residuals.square() / 2 + residual_scale.log()
        if config.likelihood == "gaussian":
            return gaussian_loss
        censored_loss = functional.softplus(-_NORMAL_CDF_LOGISTIC_SLOPE * residuals)
        return torch.where(values > 0, gaussian_loss, censored_loss)


def compute_gene_scales(values: torch.Tensor, config: "VaeConfig") -> torch.Tensor:
    """Return each gene's standard deviation, regularized so that none is near zero."""
    variance = values.var(0)
    return (variance + variance.mean() / config.gene_variance_floor_divisor).sqrt()
