"""Estimating each batch's additive effect, separately from differences in cell type composition."""

from typing import TYPE_CHECKING

import torch
from torch.nn import functional

if TYPE_CHECKING:
    from oncolatent.models.vae.config import VaeConfig

_SVD_POWER_ITERATIONS = 3
_KMEANS_ITERATIONS = 5


def estimate_batch_offsets(centered: torch.Tensor, batch_codes: torch.Tensor, config: "VaeConfig") -> torch.Tensor:
    """Return the offsets (batches × genes) of `centered` (cells × genes), given one-hot `batch_codes`.

    A batch's mean would attribute an excess of one cell type to the batch. Two steps therefore alternate: k-means
    clusters the corrected cells, and the offsets are estimated within those clusters.
    """
    cell_count = len(centered)
    rank = min(config.correction_component_count, *centered.shape)
    left_vectors, singular_values, _ = torch.svd_lowrank(centered, rank, niter=_SVD_POWER_ITERATIONS)
    scores = left_vectors * singular_values
    cells_per_batch = batch_codes.sum(0)
    cluster_count = min(max(cell_count // config.correction_cells_per_cluster, 1), config.correction_max_clusters)
    ridge_weight = config.correction_ridge_weight

    # Batches × cells: the offsets of any matrix are `estimator @ matrix`. Initially they are the batch means.
    estimator = batch_codes.T / cells_per_batch.unsqueeze(1)
    cluster_codes = None
    for _ in range(config.correction_iterations):
        corrected = scores - batch_codes @ (estimator @ scores)
        if cluster_codes is None:
            centroids = corrected[torch.randperm(cell_count)[:cluster_count]]
        else:
            centroids = _compute_cluster_means(cluster_codes, corrected)
        for _ in range(_KMEANS_ITERATIONS):
            cluster_codes = functional.one_hot(torch.cdist(corrected, centroids).argmin(1), cluster_count).float()
            centroids = _compute_cluster_means(cluster_codes, corrected)
        assert cluster_codes is not None
        within_cluster_codes = batch_codes - cluster_codes @ _compute_cluster_means(cluster_codes, batch_codes)
        estimator = torch.linalg.solve(
            within_cluster_codes.T @ within_cluster_codes + ridge_weight * cells_per_batch.diag(),
            (within_cluster_codes + ridge_weight * batch_codes).T,
        )
    offsets: torch.Tensor = estimator @ centered
    return offsets


def _compute_cluster_means(cluster_codes: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    return cluster_codes.T @ values / cluster_codes.sum(0).clamp_min(1).unsqueeze(1)
