"""Randomized PCA of a training matrix."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import torch

from oncolatent.data.chunks import iter_row_slices
from oncolatent.errors import InputError
from oncolatent.models.dense import Dense
from oncolatent.models.training.layer_fusion import to_numpy
from oncolatent.models.training.loop import get_matmul_dtype, use_mixed_precision
from oncolatent.models.training.quantized_matrix import TrainingMatrix

_OVERSAMPLING = 16
_POWER_ITERATIONS = 2
_MIN_SCORE_RMS = 1e-3


@dataclass(frozen=True)
class PcaProjection:
    scores: torch.Tensor
    """Samples × components, scaled to a mean square of 1."""
    transform: Dense
    """Maps gene values to scores."""
    inverse_transform: Dense
    """Maps scores to gene values."""

    def get_unscaled_scores(self, component_count: int) -> np.ndarray:
        """Return the scores of the first `component_count` components, in the units of the matrix."""
        scale = np.linalg.norm(self.inverse_transform.weight[0])
        scores: np.ndarray = to_numpy(self.scores[:, :component_count]) * scale
        return scores

    def truncate(self, component_count: int) -> "PcaProjection":
        """Keep the first `component_count` components, and rescale their scores to a mean square of 1."""
        kept = slice(component_count)
        scale = float(self.scores[:, kept].square().mean().sqrt())
        return PcaProjection(
            self.scores[:, kept] / scale,
            Dense(self.transform.weight[:, kept] / scale, self.transform.bias[kept] / scale),
            Dense(self.inverse_transform.weight[kept] * scale, self.inverse_transform.bias),
        )


def fit_pca(matrix: TrainingMatrix, component_count: int, device: torch.device) -> PcaProjection:
    """Fit a PCA in time that is linear in the number of samples. On a CPU, `matrix` is not copied."""
    basis_size = min(component_count + _OVERSAMPLING, *matrix.shape)
    basis = torch.randn(matrix.shape[1], basis_size, generator=torch.Generator().manual_seed(0))
    sample_indices = np.arange(len(matrix))
    return _run_subspace_iteration(matrix, sample_indices, basis.to(device), component_count, _POWER_ITERATIONS + 1)


def _run_subspace_iteration(
    matrix: TrainingMatrix, sample_indices: np.ndarray, basis: torch.Tensor, component_count: int, iteration_count: int
) -> PcaProjection:
    """Refine `basis` (genes × vectors) toward the principal components of the rows `sample_indices`."""
    device, matmul_dtype = basis.device, get_matmul_dtype(basis.device)
    row_slices = list(iter_row_slices(len(sample_indices), 2 * len(basis)))
    chunk_indices = range(len(row_slices))
    mean = torch.stack([torch.as_tensor(matrix[sample_indices[rows]]).sum(0) for rows in row_slices]).sum(0).to(device)
    mean /= len(sample_indices)

    def load_centered_chunk(chunk_index: int) -> torch.Tensor:
        return torch.as_tensor(matrix[sample_indices[row_slices[chunk_index]]], device=device).sub_(mean)

    # A GPU keeps the chunks, so that each is transferred once.
    get_chunk = cache(load_centered_chunk) if basis.is_cuda else load_centered_chunk
    for _ in range(iteration_count):
        with use_mixed_precision(device):
            basis = basis.to(matmul_dtype)
            left_basis = torch.cat([get_chunk(index) @ basis for index in chunk_indices])
        left_basis = torch.linalg.qr(left_basis.float()).Q
        basis = torch.zeros_like(basis, dtype=torch.float32)
        with use_mixed_precision(device):
            for index, rows in enumerate(row_slices):
                if matmul_dtype == basis.dtype:
                    # Twice as fast as adding a newly allocated product, but autocast does not apply to it.
                    basis.addmm_(get_chunk(index).T, left_basis[rows])
                else:
                    basis += get_chunk(index).T @ left_basis[rows]

    # The SVD is of the small triangular factor, because an SVD of the tall matrix is slow on a GPU.
    orthonormal, triangular = torch.linalg.qr(basis)
    component_count = min(component_count, len(sample_indices) - 1)
    components = orthonormal @ torch.linalg.svd(triangular.cpu()).U[:, :component_count].to(device)
    scores = torch.cat([get_chunk(index) @ components for index in chunk_indices])
    scale = scores.square().mean().sqrt()
    if not scale > _MIN_SCORE_RMS:
        raise InputError("All samples have the same profile, so there is nothing to learn. Check the matrix.")
    return PcaProjection(
        scores / scale,
        transform=Dense(to_numpy(components / scale), to_numpy(-mean @ components / scale)),
        inverse_transform=Dense(to_numpy(components.T * scale), to_numpy(mean)),
    )
