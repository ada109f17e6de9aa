"""The classifier's networks, which train together on the same batches, and their calibration."""

from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from oncolatent.models.dense import Dense
from oncolatent.models.training.layer_fusion import to_numpy
from oncolatent.models.ufdn.classification.config import EnsembleConfig
from oncolatent.models.ufdn.training.augmentation import BatchSimulator

_WARMUP_FRACTION = 0.1
_CALIBRATION_BATCH_SIZE = 2_048
_UNSEEN_OFFSETS = (0, -0.5, -1, -1.5, -2, -3, -4)


class Ensemble(nn.Module):
    """Maps samples × markers to members × samples × (cohorts, unseen type, normal)."""

    def __init__(self, marker_count: int, cohort_count: int, config: EnsembleConfig) -> None:
        super().__init__()
        self._member_count, self._dropout = config.member_count, config.dropout
        sizes = [*config.hidden_sizes, cohort_count + 2]
        # The members' first layers are one matrix, because one wide product is faster than several narrow ones.
        self.input_layer = nn.Linear(marker_count, config.member_count * sizes[0])
        self.weights = nn.ParameterList(
            torch.randn(config.member_count, inputs, outputs) / inputs**0.5 for inputs, outputs in pairwise(sizes)
        )
        self.biases = nn.ParameterList(torch.zeros(config.member_count, 1, size) for size in sizes[1:])

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        hidden: torch.Tensor = self.input_layer(features).unflatten(1, (self._member_count, -1)).transpose(0, 1)
        hidden = functional.dropout(hidden, self._dropout, self.training)
        for weight, bias in zip(self.weights, self.biases, strict=True):
            hidden = torch.baddbmm(bias, hidden.relu(), weight)
        return hidden

    def fuse(self) -> list[Dense]:
        """Return one network whose outputs are the mean of the members' logits."""
        *hidden_layers, (output_weight, output_bias) = zip(self.weights, self.biases, strict=True)
        tensors = [
            (self.input_layer.weight.T, self.input_layer.bias),
            *((torch.block_diag(*weight), bias.flatten()) for weight, bias in hidden_layers),
            (output_weight.flatten(0, 1) / self._member_count, output_bias.mean(0)[0]),
        ]
        return [Dense(to_numpy(weight), to_numpy(bias)) for weight, bias in tensors]


def train_ensemble(
    ensemble: Ensemble,
    simulator: BatchSimulator,
    statuses: torch.Tensor,
    is_held_out: torch.Tensor,
    config: EnsembleConfig,
) -> None:
    """Train in place. `statuses` is -1 where unknown. `is_held_out` (members × samples) is excluded from the loss."""
    groups: list[dict[str, Any]] = [
        {"params": ensemble.input_layer.parameters()},
        {"params": [*ensemble.weights, *ensemble.biases]},
    ]
    optimizer = torch.optim.AdamW(groups, weight_decay=config.weight_decay, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer,
        [config.input_learning_rate, config.learning_rate],
        total_steps=config.steps,
        pct_start=_WARMUP_FRACTION,
        cycle_momentum=False,
    )
    for _ in range(config.steps):
        batch = simulator.draw_batch(config.batch_size)
        logits = ensemble(batch.features)
        class_indices = batch.class_indices.expand(config.member_count, -1)
        batch_statuses = statuses[batch.sample_indices].float().expand(config.member_count, -1)
        losses = functional.cross_entropy(
            logits[..., :-1].mT, class_indices, reduction="none", label_smoothing=config.label_smoothing
        )
        status_losses = functional.binary_cross_entropy_with_logits(logits[..., -1], batch_statuses, reduction="none")
        losses = losses + config.status_loss_weight * status_losses * (batch_statuses >= 0)
        optimizer.zero_grad()
        torch.autograd.backward((losses * ~is_held_out[:, batch.sample_indices]).mean())
        optimizer.step()
        schedule.step()
    ensemble.eval()


@torch.no_grad()
def calibrate_ensemble(
    ensemble: Ensemble, simulator: BatchSimulator, statuses: torch.Tensor, is_scored: torch.Tensor, grid: np.ndarray
) -> list[float]:
    """Lower the unseen type's bias in place, and return the temperatures of the cohorts and of the status, if any.

    They minimize the cross-entropy of the samples in `is_scored` (members × samples), perturbed and unperturbed.
    """
    logit_parts, class_parts, status_parts = [], [], []
    for batch in simulator.draw_batch(_CALIBRATION_BATCH_SIZE), simulator.get_unperturbed_batch():
        members, rows = is_scored[:, batch.sample_indices].nonzero(as_tuple=True)
        logit_parts.append(ensemble(batch.features[rows])[members, torch.arange(len(rows), device=rows.device)])
        class_parts.append(batch.class_indices[rows])
        status_parts.append(statuses[batch.sample_indices[rows]])
    weights = torch.cat([part.new_full((len(part),), 1 / max(len(part), 1)) for part in logit_parts])
    logits, class_indices, row_statuses = map(torch.cat, (logit_parts, class_parts, status_parts))
    temperatures = logits.new_tensor(grid)
    # As in Platt scaling: n correct predictions out of n do not establish an error rate below about 1/n.
    smoothing = 1 / (int(is_scored.any(0).sum()) + 2)

    def compute_losses(task_logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        """Return the loss at each temperature. Targets of -1 are ignored."""
        scaled, repeated = task_logits[..., None] / temperatures, targets[:, None].expand(-1, len(grid))
        return weights @ functional.cross_entropy(
            scaled, repeated, ignore_index=-1, reduction="none", label_smoothing=smoothing
        )

    # Networks that memorized a few samples take any new sample for an unseen type, which the offset corrects.
    offsets = [functional.pad(logits.new_tensor([offset]), (logits.shape[1] - 2, 1)) for offset in _UNSEEN_OFFSETS]
    losses = torch.stack([compute_losses((logits + offset)[:, :-1], class_indices) for offset in offsets])
    offset_index, temperature_index = divmod(int(losses.argmin()), len(grid))
    ensemble.biases[-1].add_(offsets[offset_index])
    if not ((statuses == 0).any() and (statuses == 1).any()):
        return [float(grid[temperature_index])]
    status_losses = compute_losses(functional.pad(logits[:, -1:], (1, 0)), row_statuses)
    return [float(grid[temperature_index]), float(grid[int(status_losses.argmin())])]
