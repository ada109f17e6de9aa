"""Fitting of the classifier: its genes, networks and calibration, and the out-of-distribution detector."""

from functools import reduce

import numpy as np
import pandas as pd
import torch

from oncolatent.data.chunks import iter_row_slices
from oncolatent.models.dense import Arrays, pack_layers
from oncolatent.models.training.layer_fusion import to_numpy
from oncolatent.models.training.loop import seed_torch
from oncolatent.models.training.quantized_matrix import TrainingMatrix
from oncolatent.models.ufdn.classification.ensemble import ENSEMBLE_KEY
from oncolatent.models.ufdn.classification.group_profiles import GROUP_PROFILES_SCHEMA, GroupProfiles
from oncolatent.models.ufdn.classification.novelty import (
    NOVELTY_CALIBRATION_SCHEMA,
    OOD_DETECTOR_SCHEMA,
    NoveltyCalibration,
    OutOfDistributionDetector,
)
from oncolatent.models.ufdn.classification.panel import PANEL_SCHEMA, normalize_deviations
from oncolatent.models.ufdn.classification.range_check import GROUP_LIMITS_SCHEMA
from oncolatent.models.ufdn.classifier import TEMPERATURES_KEY
from oncolatent.models.ufdn.config import UfdnConfig
from oncolatent.models.ufdn.training.augmentation import BatchSimulator
from oncolatent.models.ufdn.training.ensemble_fit import Ensemble, calibrate_ensemble, train_ensemble
from oncolatent.models.ufdn.training.panel_selection import (
    compute_group_profiles,
    fit_group_limits,
    scale_markers,
    select_panel,
)


def fit_classifier(
    values: TrainingMatrix,
    cohort_indices: np.ndarray,
    status_indices: np.ndarray,
    patient_indices: np.ndarray,
    config: UfdnConfig,
    seed: int,
    device: torch.device,
) -> Arrays:
    """Return the arrays of an `EnsembleClassifier`. An unknown status is -1."""
    ensemble_config, rng = config.classifier, np.random.default_rng(seed)
    assert ensemble_config is not None
    group_keys, group_indices, group_sizes = np.unique(
        2 * cohort_indices + (status_indices == 1), return_inverse=True, return_counts=True
    )
    is_first_of_cohort = np.diff(group_keys // 2, prepend=-1) > 0
    is_informative = is_first_of_cohort | (group_sizes >= ensemble_config.min_group_size)
    panel = select_panel(values, group_indices, is_informative, ensemble_config)
    ood_detector = _fit_ood_detector(values, group_indices, config)

    sample_indices = _subsample_groups(group_indices, ensemble_config.max_group_size, rng)
    group_indices = group_indices[sample_indices]
    linear = scale_markers(values, sample_indices, panel)
    levels = np.log2(linear + ensemble_config.pseudocount)
    profiles = compute_group_profiles(levels, group_indices, group_keys, ensemble_config)
    min_fold_count, max_fold_count = ensemble_config.fold_count_range
    limit_folds = _assign_folds(patient_indices[sample_indices], group_indices, min_fold_count, rng)
    limits = fit_group_limits(levels, group_indices, limit_folds, group_keys, ensemble_config)
    fold_count = min(max(len(levels) // ensemble_config.fold_size, min_fold_count), max_fold_count)
    folds = _assign_folds(patient_indices[sample_indices], group_indices, fold_count, rng)

    is_held_out = torch.as_tensor(folds == np.arange(ensemble_config.member_count)[:, None], device=device)
    # Replicates of a few cell lines leave nothing to hold out, and are then calibrated on themselves.
    is_scored = is_held_out if is_held_out.any() else ~is_held_out
    statuses = torch.as_tensor(status_indices[sample_indices], dtype=torch.long, device=device)
    with seed_torch(seed, device):
        simulator = BatchSimulator(linear, group_indices, profiles, ensemble_config, device)
        ensemble = Ensemble(len(panel.markers), len(profiles.group_indices), ensemble_config).to(device)
        train_ensemble(ensemble, simulator, statuses, is_held_out, ensemble_config)
        temperature_grid = np.geomspace(*config.temperature_range, config.temperature_count)
        temperatures = calibrate_ensemble(ensemble, simulator, statuses, is_scored, temperature_grid)
    novelty_calibration = _calibrate_novelty(ensemble, levels, group_indices, profiles, is_scored)
    return {
        **pack_layers(**{ENSEMBLE_KEY: ensemble.fuse()}),
        **PANEL_SCHEMA.pack(panel),
        **GROUP_PROFILES_SCHEMA.pack(profiles),
        **GROUP_LIMITS_SCHEMA.pack(limits),
        **NOVELTY_CALIBRATION_SCHEMA.pack(novelty_calibration),
        **OOD_DETECTOR_SCHEMA.pack(ood_detector),
        TEMPERATURES_KEY: np.array(temperatures, dtype=np.float32),
    }


def _subsample_groups(group_indices: np.ndarray, max_size: int, rng: np.random.Generator) -> np.ndarray:
    """Return the sorted indices of at most `max_size` samples of each group."""
    members = (np.flatnonzero(group_indices == group) for group in range(group_indices.max() + 1))
    return np.sort(np.concatenate([rng.permutation(indices)[:max_size] for indices in members]))


def _assign_folds(
    patient_indices: np.ndarray, group_indices: np.ndarray, fold_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return each sample's fold, by patient. It is -1 where omitting the fold would remove over 1/3 of the group."""
    # Patients are assigned in the order of their groups, so that the folds divide a small group evenly.
    shuffled = rng.permutation(len(patient_indices))
    ordered_patients = pd.unique(patient_indices[shuffled[np.argsort(group_indices[shuffled], kind="stable")]])
    folds = pd.Index(ordered_patients).get_indexer(patient_indices) % fold_count
    cells = group_indices * fold_count + folds
    return np.where(3 * np.bincount(cells)[cells] > np.bincount(group_indices)[group_indices], -1, folds)


@torch.no_grad()
def _calibrate_novelty(
    ensemble: Ensemble, levels: np.ndarray, group_indices: np.ndarray, profiles: GroupProfiles, is_scored: torch.Tensor
) -> NoveltyCalibration:
    """Score the samples of `is_scored` (members × samples) as if they had not been trained on."""
    members, rows = map(to_numpy, is_scored.nonzero(as_tuple=True))
    features = torch.as_tensor(normalize_deviations(levels[rows] - profiles.center), device=is_scored.device)
    max_logits = to_numpy(ensemble(features))[members, np.arange(len(rows)), :-2].max(1)
    # A sample's deviation from the mean of the rest of its group is n / (n - 1) times that from the whole group's.
    counts = profiles.sample_counts[group_indices[rows], None]
    deviations = (levels[rows] - profiles.means[group_indices[rows]]) * (counts / np.maximum(counts - 1, 1))
    novelty_features = np.column_stack([profiles.compute_log_distances(deviations), -max_logits])
    feature_weights = 1 / np.maximum(novelty_features.std(0), 1e-6)
    return NoveltyCalibration(feature_weights, np.sort(novelty_features @ feature_weights))


def _fit_ood_detector(
    values: TrainingMatrix, group_indices: np.ndarray, config: UfdnConfig
) -> OutOfDistributionDetector:
    row_slices = list(iter_row_slices(*values.shape))
    is_member = group_indices == np.unique(group_indices)[:, None]
    sample_weights = (is_member / is_member.sum(1, keepdims=True)).astype(np.float32)
    centroids = reduce(np.add, (sample_weights[:, rows] @ values[rows] for rows in row_slices))

    detector = OutOfDistributionDetector(centroids, thresholds=np.zeros(1))
    chunks = (values[rows] for rows in row_slices)
    correlations = [
        detector.compute_correlations(chunk, detector.centroid_projection(chunk), config) for chunk in chunks
    ]
    threshold = config.ood_correlation_fraction * np.median(np.concatenate(correlations))
    return OutOfDistributionDetector(centroids, np.array([threshold]))
