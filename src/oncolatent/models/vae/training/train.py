"""Training a VAE on an AnnData."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from anndata import AnnData

from oncolatent.data.chunks import iter_chunks, select_samples
from oncolatent.data.genes.annotation import deduplicate_genes
from oncolatent.data.units import Units, has_integer_values
from oncolatent.errors import InputError, format_names
from oncolatent.models.dense import Arrays, apply_layers, unpack_layers
from oncolatent.models.training.config import validate_training_options
from oncolatent.models.training.dataset import build_training_dataset
from oncolatent.models.training.loop import LossCurves, select_device
from oncolatent.models.training.provenance import (
    apply_sample_policy,
    build_metadata,
    factorize_labels,
    require_finite_weights,
    validate_training_data,
)
from oncolatent.models.vae.config import Likelihood, VaeConfig, VaeOptions, build_vae_config
from oncolatent.models.vae.model import TRAINING_GENE_MASK_KEY, VAE
from oncolatent.models.vae.training.fit import TrainingCells, fit_vae
from oncolatent.models.vae.training.gene_selection import select_genes
from oncolatent.progress import track_progress

_MAX_BATCHES = 1_000


def train_vae(
    data: AnnData,
    seed: int = 0,
    preset: str = "default",
    batch: str | None = None,
    latent_dim: int = 3,
    *,
    genes: int | Sequence[str] | None = None,
    selection: str | None = None,
    relative: bool = False,
    layers: int | None = None,
    output: str | None = None,
    noise_sd: float = 1.0,
    restarts: int | None = None,
    steps: int | None = None,
    device: str = "auto",
    checkpoint: str | PathLike[str] | None = None,
) -> VAE:
    """Train a variational autoencoder on expression or copy number. An option that is None takes the preset's value.

    Parameters
    ----------
    data : AnnData
        Cells × genes or bins. More than 25,000 cells are subsampled.
    seed : int
        The random seed, from 0 to 2**32 - 1.
    preset : {"default", "paper"}
        "paper" is the published Dhaka model.
    batch : str, optional
        The `obs` column whose effect is removed. Embedding does not need it.
    latent_dim : int
        The number of latent dimensions, from 1 to 256.
    genes : int or sequence of str, optional
        The number of genes to select by `selection`, or the genes to train on.
    selection : {"variance", "mean", "cv", "entropy"}, optional
        The statistic by which genes are ranked.
    relative : bool
        Whether the paper preset subtracts each cell's mean.
    layers : {1, 3, 5}, optional
        The number of hidden layers in the paper preset.
    output : {"sigmoid", "relu"}, optional
        The output activation in the paper preset.
    noise_sd : float
        The standard deviation of the noise in the latent draw, from 0 to 10.
    restarts : int, optional
        The number of training runs, of which the one with the highest silhouette score is kept.
    steps : int, optional
        The number of training steps.
    device : {"auto", "cpu", "cuda"}
        "auto" selects CUDA if it is available.
    checkpoint : str or path-like, optional
        A file that training saves to every minute, resumes from, and deletes on completion.

    Returns
    -------
    VAE
        The trained model.

    Raises
    ------
    InputError
        If an option is invalid, or `data` is invalid or has too few cells or varying genes.
    TrainingError
        If a loss or a weight becomes NaN or infinite.
    """
    validate_training_options(preset, steps, seed)
    gene_count, gene_list = _parse_genes(genes)
    options = VaeOptions(
        batch_column=batch,
        latent_dim=latent_dim,
        steps=steps,
        gene_count=gene_count,
        gene_selection=selection,
        subtract_cell_mean=relative,
        layer_count=layers,
        output_activation=output,
        noise_sd=noise_sd,
        restart_count=restarts,
    )
    torch_device = select_device(device)
    units = validate_training_data(data)
    if units.is_intensity:
        raise InputError(f"The units {units.name!r} are valid only for classification. Train on sequencing data.")
    batch_names, batch_indices = _factorize_batches(data, batch)
    if data.n_obs > options.max_training_cells:
        rows = _subsample_cells(batch_indices, options, seed)
        data, batch_indices = select_samples(data, rows), batch_indices[rows]
    data = deduplicate_genes(data)
    config = build_vae_config(preset, data.n_obs, _select_likelihood(data, units), options)

    gene_indices, training_gene_mask, normalizer = select_genes(data, units, config, batch_indices, gene_list)
    values = np.empty((data.n_obs, len(gene_indices)), dtype=np.float32)
    dataset = build_training_dataset(data, units, gene_indices, normalizer, torch_device, values, config)
    size_factors = None
    if config.likelihood == "negative-binomial":
        library_sizes = np.concatenate([np.nansum(chunk, axis=1) for _, chunk in iter_chunks(data, gene_indices)])
        size_factors = library_sizes / normalizer.target
    cells = TrainingCells(values, training_gene_mask, batch_indices, size_factors)
    arrays, losses = _fit_best_restart(cells, config, seed, torch_device, checkpoint)

    # The saved configuration describes the genes that were selected, rather than those that were requested.
    config = config.model_copy(
        update={
            "gene_count": int(training_gene_mask.sum()),
            "gene_selection": config.gene_selection if gene_list is None else "list",
        }
    )
    metadata = build_metadata(
        data,
        units,
        dataset,
        config,
        kind="vae",
        preset=preset,
        seed=seed,
        device=torch_device,
        losses=losses,
        batches=batch_names,
    )
    arrays = require_finite_weights(arrays) | dataset.preprocessor_arrays
    return apply_sample_policy(VAE(metadata, arrays | {TRAINING_GENE_MASK_KEY: training_gene_mask}), data)


def _parse_genes(genes: int | Sequence[str] | None) -> tuple[int | None, list[str] | None]:
    """Split the argument `genes` into a count and a list, of which at most one is not None."""
    if genes is None:
        return None, None
    if isinstance(genes, str):
        raise InputError(f"genes must be an integer or a list of gene names, not the string {genes!r}.")
    return (int(genes), None) if isinstance(genes, int | np.integer) else (None, list(genes))


def _select_likelihood(data: AnnData, units: Units) -> Likelihood:
    if not units.is_abundance:
        return "gaussian" if units.name == "relative" else "student"
    # Normalized counts have lost the scale that determines their sampling variance.
    return "negative-binomial" if units.name == "counts" and has_integer_values(data) else "censored-gaussian"


def _factorize_batches(data: AnnData, column: str | None) -> tuple[list[str], np.ndarray]:
    """Return the batch names and each cell's index into them. Without `column`, all cells have index 0."""
    if column is None:
        return [], np.zeros(data.n_obs, dtype=int)
    remedy = f"The data's columns are: {format_names(data.obs.columns, 20) or 'none'}."
    names, indices = factorize_labels(data, column, remedy)
    if len(names) > min(data.n_obs / 2, _MAX_BATCHES):
        raise InputError(
            f"{column!r} has {len(names):,} values for {data.n_obs:,} cells, so it is not a batch label (at most one "
            f"value for every two cells, and {_MAX_BATCHES:,} in total). Choose another column."
        )
    return names, indices


def _subsample_cells(batch_indices: np.ndarray, options: VaeOptions, seed: int) -> np.ndarray:
    """Return `max_training_cells` random rows, taking `min_cells_per_batch` of every batch first."""
    order = np.random.default_rng(seed).permutation(len(batch_indices))
    shuffled_batches = batch_indices[order]
    rank_in_batch = pd.Series(shuffled_batches).groupby(shuffled_batches).cumcount().to_numpy()
    priority_order = np.argsort(rank_in_batch >= options.min_cells_per_batch, kind="stable")
    return np.sort(order[priority_order[: options.max_training_cells]])


def _fit_best_restart(
    cells: TrainingCells, config: VaeConfig, seed: int, device: torch.device, checkpoint: str | PathLike[str] | None
) -> tuple[Arrays, LossCurves]:
    """Fit `config.restart_count` times, return the fit with the highest silhouette score, and delete checkpoints."""
    checkpoint_paths = [_get_checkpoint_path(checkpoint, index) for index in range(config.restart_count)]
    fits = []
    for index, restart_seed in enumerate(np.random.SeedSequence(seed).generate_state(config.restart_count)):
        with track_progress(f"Training the VAE ({index + 1} of {config.restart_count})") as on_progress:
            fits.append(fit_vae(cells, config, int(restart_seed), device, on_progress, checkpoint_paths[index]))
    best_fit = max(fits, key=lambda fit: _score_restart(fit[0], cells.values, config)) if len(fits) > 1 else fits[0]
    for path in filter(None, checkpoint_paths):
        path.unlink(missing_ok=True)
    return best_fit


def _get_checkpoint_path(checkpoint: str | PathLike[str] | None, restart_index: int) -> Path | None:
    if checkpoint is None:
        return None
    suffix = f".{restart_index}" if restart_index else ""
    return Path(f"{checkpoint}{suffix}").expanduser()


def _score_restart(arrays: Arrays, values: np.ndarray, config: VaeConfig) -> float:
    """Return the silhouette score of the embedding under k-means, by which the paper selects a restart."""
    from sklearn.cluster import KMeans
    from sklearn.metrics import silhouette_score

    encoder = unpack_layers(require_finite_weights(arrays), "encoder")
    latent = apply_layers(encoder, values[:: len(values) // config.restart_max_cells + 1])
    cluster_count = min(config.restart_cluster_count, len(np.unique(latent, axis=0)), len(latent) - 1)
    if cluster_count < 2:
        return -1.0
    return float(silhouette_score(latent, KMeans(cluster_count, n_init=10, random_state=0).fit_predict(latent)))
