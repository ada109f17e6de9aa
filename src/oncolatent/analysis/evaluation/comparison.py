"""Paired comparison of a challenger and a champion on held-out samples. The promotion policy interprets the numbers."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from anndata import AnnData

from oncolatent.analysis.evaluation.disagreement import Disagreement, find_disagreements, predict_labels
from oncolatent.analysis.evaluation.sample_matching import ProfileReader, create_profile_readers, find_covered_profiles
from oncolatent.analysis.sampling import subsample_indices
from oncolatent.data.chunks import select_samples
from oncolatent.data.samples.metadata import get_cohorts, get_patients, get_statuses
from oncolatent.data.samples.tcga import get_cohort_key
from oncolatent.data.split import SplitData, exclude_training_patients
from oncolatent.errors import InputError
from oncolatent.models.base import Model
from oncolatent.models.kinds import get_model_kind
from oncolatent.models.ufdn.model import UFDN

_MAX_SCORED_SAMPLES = 3_000


@dataclass(frozen=True)
class PairedScore:
    """One metric of both models, on the cohorts and genes that they share and on patients that neither trained on."""

    challenger_mean: float
    champion_mean: float
    standard_error: float
    """The standard error of the mean paired difference."""


@dataclass(frozen=True)
class Comparison:
    """The result of `compare_models`. Without a champion that can be scored, most fields keep their defaults."""

    sample_count: int
    """The number of samples in `paired_scores`, or in `challenger_means` if there are no paired scores."""
    challenger_means: dict[str, float]
    """The challenger's mean of each metric, on all of its cohorts and genes."""
    paired_scores: dict[str, PairedScore] = field(default_factory=dict)
    """On the challenger's held-out samples."""
    challenger_cohort_count: int = 0
    new_cohorts: tuple[str, ...] = ()
    """The challenger's cohorts that the champion lacks."""
    lost_cohorts: tuple[str, ...] = ()
    """The champion's cohorts that the challenger lacks."""
    champion_error: str = ""
    """The error message, if the champion could not be scored on the challenger's data."""
    challenger_disagreements: tuple[Disagreement, ...] = ()
    """The labels of held-out samples that the challenger contradicts, and the champion does not."""

    # The remaining fields require the champion's data.
    champion_data_scores: dict[str, PairedScore] = field(default_factory=dict)
    """On the champion's held-out samples."""
    challenger_error: str = ""
    """The error message, if the challenger could not be scored on the champion's data."""
    champion_disagreements: tuple[Disagreement, ...] = ()
    """The labels of new or relabeled samples that the champion contradicts."""
    covered_fraction: float = 1.0
    """The fraction of the champion's held-out samples that resemble some of the challenger's data."""
    novel_fraction: float = 0.0
    """The fraction of the challenger's held-out samples that resemble none of the champion's data."""


@dataclass(frozen=True)
class _Dataset:
    """One model's samples, with the profiles of its held-out samples."""

    train: AnnData
    held_out: AnnData
    reader: ProfileReader
    profiles: np.ndarray

    def find_copies(self, data: AnnData, reader: ProfileReader) -> np.ndarray:
        """Return a mask of the held-out samples that are also in `data`, which `reader` reads."""
        return reader.find_copies(self.profiles, data) >= 0

    def list_samples_in_training_set(self, other: "_Dataset") -> list[str]:
        return list(self.held_out.obs_names[self.find_copies(other.train, other.reader)])

    def compute_covered_fraction(self, other: "_Dataset") -> float:
        is_covered = find_covered_profiles(self.profiles, self.reader, self.train, other.reader, other.train)
        return float((is_covered | self.find_copies(other.held_out, other.reader)).mean())


def compare_models(
    challenger: Model,
    champion: Model | None,
    train: AnnData,
    held_out: AnnData,
    champion_training_samples: Collection[str] = (),
    champion_data: SplitData | None = None,
    is_split_by_patient: bool = True,
) -> Comparison:
    """Score `challenger` on `held_out`, alone and paired with `champion`, which must be of the same kind.

    `train` is the challenger's training data. `champion_training_samples` adds to the names in the champion's metadata.
    `champion_data` is needed only if the champion was trained on another release. With it, training samples are also
    recognized by their values, and each model is also checked against the other's data.
    """
    held_out = _subsample_data(held_out)
    (unpaired_scores,) = _score_models([challenger], train, held_out)
    unpaired = Comparison(len(unpaired_scores), dict(unpaired_scores.mean().dropna().items()))
    if champion is None:
        return unpaired

    def compare_without(excluded_samples: Collection[str], data: SplitData) -> tuple[AnnData, dict[str, PairedScore]]:
        """Return the held-out samples of `data` that neither model was trained on, and their scores."""
        test = exclude_training_patients(data.held_out, data.train, excluded_samples, is_split_by_patient)
        return test, _compute_paired_scores(
            challenger, champion, data.train, test, is_split_by_patient
        ) if test.n_obs else {}

    excluded_samples = {*champion_training_samples, *champion.metadata.training_samples}
    try:
        if champion_data:
            old, new = _build_datasets(champion_data, SplitData(train, held_out))
            excluded_samples |= {*old.train.obs_names, *new.list_samples_in_training_set(old)}
        test, paired_scores = compare_without(excluded_samples, SplitData(train, held_out))
        if not paired_scores:
            raise InputError("Every held-out patient is in the champion's training set.")
        champion_disagreements = _check_new_labels(champion, old, new) if champion_data else ()
    except InputError as error:
        return replace(unpaired, champion_error=str(error))

    challenger_cohorts, champion_cohorts = _get_cohorts_by_key(challenger), _get_cohorts_by_key(champion)
    is_shared = get_cohorts(test.obs).map(get_cohort_key).isin(challenger_cohorts.keys() & champion_cohorts.keys())
    comparison = replace(
        unpaired,
        sample_count=int(is_shared.sum()) if challenger_cohorts else test.n_obs,
        paired_scores=paired_scores,
        challenger_cohort_count=len(challenger_cohorts),
        new_cohorts=tuple(name for key, name in challenger_cohorts.items() if key not in champion_cohorts),
        lost_cohorts=tuple(name for key, name in champion_cohorts.items() if key not in challenger_cohorts),
    )
    if not champion_data:
        return replace(comparison, challenger_disagreements=_find_new_errors(challenger, champion, test, train))

    comparison = replace(
        comparison,
        champion_disagreements=champion_disagreements,
        covered_fraction=old.compute_covered_fraction(new),
        novel_fraction=1 - new.compute_covered_fraction(old),
    )
    try:
        excluded_samples = {*train.obs_names, *old.list_samples_in_training_set(new)}
        old_test, scores = compare_without(excluded_samples, SplitData(old.train, old.held_out))
        disagreements = _find_new_errors(challenger, champion, old_test if scores else test, train)
    except InputError as error:
        return replace(comparison, challenger_error=str(error))
    return replace(comparison, champion_data_scores=scores, challenger_disagreements=disagreements)


def compute_standard_error(differences: pd.Series, patients: pd.Series) -> float:
    """Return the standard error of the mean of `differences`, clustered by patient."""
    # The samples of one patient are not independent, so their deviations are summed first.
    deviations = (differences - differences.mean()).groupby(patients[differences.index]).sum()
    return float(np.sqrt(np.square(deviations).sum()) / len(differences))


def _score_models(models: list[Model], train: AnnData, test: AnnData) -> list[pd.DataFrame]:
    return list(get_model_kind(models[0].metadata.kind).load_hook("scorer")(models, train, test))


def _compute_paired_scores(
    challenger: Model, champion: Model, train: AnnData, test: AnnData, is_split_by_patient: bool
) -> dict[str, PairedScore]:
    challenger_scores, champion_scores = _score_models([challenger, champion], train, test)
    clusters = get_patients(test.obs) if is_split_by_patient else test.obs_names.to_series()
    return {
        metric: PairedScore(
            challenger_mean=challenger_scores[metric].mean(),
            champion_mean=champion_scores[metric].mean(),
            standard_error=compute_standard_error(differences.dropna(), clusters),
        )
        for metric, differences in (challenger_scores - champion_scores).dropna(axis=1, how="all").items()
    }


def _build_datasets(old: SplitData, new: SplitData) -> list[_Dataset]:
    datasets = []
    for data, reader in zip((old, new), create_profile_readers(old.train, new.train), strict=True):
        held_out = _subsample_data(data.held_out)
        datasets.append(_Dataset(data.train, held_out, reader, reader.read_profiles(held_out)))
    return datasets


def _check_new_labels(champion: Model, old: _Dataset, new: _Dataset) -> tuple[Disagreement, ...]:
    """Classify the samples that `old` lacks or labels differently, in both splits, since a batch can be small."""
    if not isinstance(champion, UFDN):
        return ()
    old_labels = [_get_label_keys(data) for data in (old.train, old.held_out)]
    tables = []
    for data in (new.train, new.held_out):
        # By name first, which bounds the cost of the search by value.
        is_changed = _get_label_keys(data) != pd.concat(old_labels).reindex(data.obs_names)
        if not is_changed.any():
            continue
        candidates = select_samples(data, subsample_indices(np.flatnonzero(is_changed), _MAX_SCORED_SAMPLES))
        profiles, is_new = new.reader.read_profiles(candidates), np.ones(candidates.n_obs, dtype=bool)
        for old_data, labels in zip((old.train, old.held_out), old_labels, strict=True):
            rows = old.reader.find_copies(profiles, old_data)
            is_new &= (rows < 0) | (labels.to_numpy()[rows] != _get_label_keys(candidates).to_numpy())
        if is_new.any():
            tables.append(predict_labels(champion, select_samples(candidates, is_new), old.train))
    return find_disagreements(pd.concat(tables), predict_labels(champion, old.held_out, old.train)) if tables else ()


def _find_new_errors(challenger: Model, champion: Model, test: AnnData, train: AnnData) -> tuple[Disagreement, ...]:
    if not (isinstance(challenger, UFDN) and isinstance(champion, UFDN)):
        return ()
    predictions, baseline = predict_labels(challenger, test, train), predict_labels(champion, test, train)
    return find_disagreements(predictions[predictions.index.isin(baseline.index)], baseline)


def _get_label_keys(data: AnnData) -> pd.Series:
    return get_cohorts(data.obs).map(get_cohort_key) + "/" + get_statuses(data.obs)


def _subsample_data(data: AnnData) -> AnnData:
    if data.n_obs <= _MAX_SCORED_SAMPLES:
        return data
    return select_samples(data, subsample_indices(np.arange(data.n_obs), _MAX_SCORED_SAMPLES))


def _get_cohorts_by_key(model: Model) -> dict[str, str]:
    return {get_cohort_key(name): name for name in model.metadata.cohorts}
