"""Conversion of trained torch layers to the NumPy layers that are saved."""

import numpy as np
import torch
from torch import nn

from oncolatent.models.dense import Dense


def to_numpy(tensor: torch.Tensor) -> np.ndarray:
    return tensor.detach().cpu().numpy()


def fuse_linear(linear: nn.Linear, batch_norm: nn.BatchNorm1d | None = None) -> Dense:
    """Return one layer that equals `linear` followed by `batch_norm` at its running statistics."""
    weight, bias = linear.weight.T, linear.bias.detach()
    if batch_norm is not None:
        assert batch_norm.running_mean is not None and batch_norm.running_var is not None
        scale = batch_norm.weight / (batch_norm.running_var + batch_norm.eps).sqrt()
        weight = weight * scale
        bias = (bias - batch_norm.running_mean) * scale + batch_norm.bias
    return Dense(to_numpy(weight), to_numpy(bias))


def truncate_outputs(layer: Dense, output_count: int) -> Dense:
    """Keep the first `output_count` outputs. Inference needs an encoder's means, but not its log variances."""
    return Dense(layer.weight[:, :output_count], layer.bias[:output_count])
