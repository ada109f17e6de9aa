"""Training of a complete UFDN from an AnnData."""

from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from anndata import AnnData

from oncolatent.data.chunks import iter_chunks
from oncolatent.data.genes.annotation import deduplicate_genes
from oncolatent.data.matrix_checks import get_measured_gene_mask
from oncolatent.data.normalization import BULK_NORMALIZER
from oncolatent.data.samples.metadata import STATUSES, get_patients, get_statuses
from oncolatent.data.units import Units
from oncolatent.errors import InputError
from oncolatent.models.preprocessing.imputer import IMPUTER_SCHEMA
from oncolatent.models.training.config import validate_training_options
from oncolatent.models.training.dataset import TrainingDataset, build_training_dataset, sort_genes_by_name
from oncolatent.models.training.loop import select_device
from oncolatent.models.training.provenance import (
    apply_sample_policy,
    build_metadata,
    factorize_labels,
    require_finite_weights,
    validate_training_data,
)
from oncolatent.models.training.quantized_matrix import QuantizedMatrix
from oncolatent.models.ufdn.atlas import ATLAS_SCHEMA, ReferenceAtlas
from oncolatent.models.ufdn.classifier import UNKNOWN
from oncolatent.models.ufdn.config import UfdnConfig, create_ufdn_config
from oncolatent.models.ufdn.inference_network import InferenceNetwork
from oncolatent.models.ufdn.model import UFDN
from oncolatent.models.ufdn.residual_transport import TRANSPORT_SCHEMA
from oncolatent.models.ufdn.training.classifier_fit import fit_classifier
from oncolatent.models.ufdn.training.fit import fit_ufdn
from oncolatent.models.ufdn.training.transport_fit import fit_transport
from oncolatent.progress import track_progress


def train_ufdn(
    data: AnnData,
    seed: int = 0,
    preset: str = "default",
    *,
    steps: int | None = None,
    device: str = "auto",
    checkpoint: str | PathLike[str] | None = None,
    store_samples: bool = False,
) -> UFDN:
    """Train a UFDN on all samples of `data`.

    Parameters
    ----------
    data
        Samples × genes, in counts, TPM or FPKM (or their log2), with at least two cohorts in `obs["cohort"]`.
    seed
        Seeds the initial weights, the batches and the latent noise.
    preset
        "default" or "paper".
    steps
        Overrides the preset's number of training steps.
    device
        "auto", "cpu" or "cuda".
    checkpoint
        A file that training saves to every minute, resumes from, and deletes when it completes.
    store_samples
        Whether to keep each training sample's name and coordinates, from which its profile can be approximated. They
        are always kept if all samples are from TCGA, or simulated.

    Returns
    -------
    UFDN
        The trained model.

    Raises
    ------
    InputError
        If an option, the values or the labels are invalid.
    TrainingError
        If a loss or a weight becomes NaN or infinite.
    """
    validate_training_options(preset, steps, seed)
    torch_device, units = select_device(device), validate_training_data(data)
    if not units.is_abundance:
        raise InputError(f"The UFDN requires counts, TPM or FPKM (or their log2), not {units.name!r} values.")
    cohort_names, cohort_indices = _factorize_cohorts(data)
    status_indices = pd.Index(STATUSES).get_indexer(get_statuses(data.obs))
    config = create_ufdn_config(preset, data.n_obs, len(cohort_names), steps)
    checkpoint_path = None if checkpoint is None else Path(checkpoint).expanduser()

    dataset = _build_dataset(data, units, cohort_indices, torch_device, config)
    values, pca = dataset.values, dataset.pca
    with track_progress("Training the UFDN") as on_progress:
        arrays, losses = fit_ufdn(values, cohort_indices, config, seed, torch_device, on_progress, checkpoint_path, pca)
    arrays = require_finite_weights(arrays) | dataset.preprocessor_arrays

    patient_indices, _ = pd.factorize(get_patients(data.obs), sort=True)
    pca_scores = pca.get_unscaled_scores(IMPUTER_SCHEMA.unpack(arrays).loadings.shape[1])
    arrays |= fit_classifier(values, cohort_indices, status_indices, patient_indices, config, seed, torch_device)
    network = InferenceNetwork(arrays, config)
    arrays |= TRANSPORT_SCHEMA.pack(fit_transport(values, cohort_indices, status_indices == 1, network, config))
    arrays |= ATLAS_SCHEMA.pack(ReferenceAtlas(pca_scores, cohort_indices, status_indices))

    metadata = build_metadata(
        data,
        units,
        dataset,
        config,
        kind="ufdn",
        preset=preset,
        seed=seed,
        device=torch_device,
        losses=losses,
        cohorts=cohort_names,
        training_samples=data.obs_names.tolist(),
    )
    if checkpoint_path:
        checkpoint_path.unlink(missing_ok=True)
    return apply_sample_policy(UFDN(metadata, require_finite_weights(arrays)), data, store_samples)


def _factorize_cohorts(data: AnnData) -> tuple[list[str], np.ndarray]:
    """Return the sorted cohort names and each sample's index among them, or raise InputError."""
    names, indices = factorize_labels(data, "cohort", "Provide a table of samples and cohorts (--labels, or labels=).")
    if len(names) < 2:
        raise InputError(f"The UFDN requires at least two cohorts, but every sample is labeled {names[0]!r}.")
    if UNKNOWN in map(str.lower, names):
        raise InputError(
            f"The cohort name {UNKNOWN!r} is reserved for out-of-distribution samples. Rename or drop that cohort."
        )
    return names, indices


def _build_dataset(
    data: AnnData, units: Units, cohort_indices: np.ndarray, device: torch.device, config: UfdnConfig
) -> TrainingDataset[QuantizedMatrix]:
    """Build the training dataset on the genes that are detected in `min_detected_fraction` of some cohort."""
    data = deduplicate_genes(data)
    one_hot_cohorts = np.eye(cohort_indices.max() + 1, dtype=np.float32)[cohort_indices]
    detection_counts = sum(one_hot_cohorts[rows].T @ (chunk > 0) for rows, chunk in iter_chunks(data))
    is_expressed = (detection_counts >= config.min_detected_fraction * one_hot_cohorts.sum(0)[:, None]).any(0)
    gene_indices = sort_genes_by_name(data, np.flatnonzero(is_expressed & get_measured_gene_mask(data)))
    values = QuantizedMatrix(data.n_obs, len(gene_indices))
    component_count = config.component_count or config.auxiliary_component_count
    return build_training_dataset(data, units, gene_indices, BULK_NORMALIZER, device, values, config, component_count)
