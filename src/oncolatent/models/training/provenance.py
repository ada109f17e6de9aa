"""The checks before and after training, and the metadata that records it."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from anndata import AnnData

from oncolatent import __version__
from oncolatent.data.matrix_checks import validate_matrix
from oncolatent.data.samples.metadata import get_cohorts, get_label_column
from oncolatent.data.samples.tcga import parse_barcodes
from oncolatent.data.units import Units
from oncolatent.errors import InputError, TrainingError, format_names
from oncolatent.models.base import Model
from oncolatent.models.dense import Arrays
from oncolatent.models.preprocessing.unit_conversion import GENE_LENGTHS_KEY
from oncolatent.models.serialization import ModelMetadata
from oncolatent.models.training.config import TrainingConfig
from oncolatent.models.training.dataset import TrainingDataset
from oncolatent.models.training.loop import LossCurves

_MIN_TRAINING_SAMPLES = 4


def validate_training_data(data: AnnData) -> Units:
    """Return the units of `data`, or raise InputError if it is invalid or has too few samples."""
    units = validate_matrix(data)
    if data.n_obs < _MIN_TRAINING_SAMPLES:
        raise InputError(f"Training needs at least {_MIN_TRAINING_SAMPLES} samples, and the data has {data.n_obs}.")
    return units


def factorize_labels(data: AnnData, column: str, remedy: str) -> tuple[list[str], np.ndarray]:
    """Return the sorted values of `data.obs[column]`, and each sample's index into them.

    `remedy` ends the error message if the column is absent.
    """
    if column not in data.obs:
        raise InputError(f"The samples have no {column!r} label. {remedy}")
    labels = get_cohorts(data.obs) if column == "cohort" else get_label_column(data.obs, column)
    if (is_unlabeled := labels == "").any():
        raise InputError(
            f"These samples have no {column!r} label: {format_names(labels.index[is_unlabeled])}. Label or remove them."
        )
    indices, names = pd.factorize(labels, sort=True)
    return names.tolist(), indices


def require_finite_weights(arrays: Arrays) -> Arrays:
    """Return `arrays`, or raise TrainingError. The loop's check of the losses does not cover the last update."""
    # Gene lengths are annotation, not weights: NaN marks an unknown length.
    invalid_keys = [key for key, array in arrays.items() if key != GENE_LENGTHS_KEY and not np.isfinite(array).all()]
    if invalid_keys:
        raise TrainingError(
            f"Training ended with NaN or infinite weights in {format_names(invalid_keys)}. Try another seed."
        )
    return arrays


def build_metadata(
    data: AnnData,
    units: Units,
    dataset: TrainingDataset[Any],
    config: TrainingConfig,
    *,
    kind: str,
    preset: str,
    seed: int,
    device: torch.device,
    losses: LossCurves,
    cohorts: Sequence[str] = (),
    batches: Sequence[str] = (),
    training_samples: Sequence[str] = (),
) -> ModelMetadata:
    """Return the metadata of a model that was trained on `dataset`, the preprocessed form of `data`."""
    return ModelMetadata(
        kind=kind,
        oncolatent_version=__version__,
        preset=preset,
        seed=seed,
        device=device.type,
        configuration=config.to_stored(),
        units=units.family,
        normalizer=dataset.normalizer,
        cohorts=list(cohorts),
        batches=list(batches),
        sample_count=data.n_obs,
        simulated=bool(data.uns.get("simulated", False)),
        data_digest=hashlib.sha256(dataset.values.data).hexdigest(),
        release_digest=data.uns.get("release_digest"),
        losses=losses,
        genes=dataset.genes.names.tolist(),
        training_samples=list(training_samples),
        gene_identifiers=dataset.genes.identifiers,
    )


def apply_sample_policy[Trained: Model](model: Trained, data: AnnData, store_samples: bool = False) -> Trained:
    """Strip `model` of its per-sample records, unless `store_samples` is set or all of `data` is public.

    TCGA's expression values are open access, and simulated samples belong to nobody.
    """
    is_public = model.metadata.simulated or bool((parse_barcodes(data.obs_names) != "").all())
    return model if store_samples or is_public else model.strip_samples()
