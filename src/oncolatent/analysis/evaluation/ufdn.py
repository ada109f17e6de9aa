"""Evaluation of a UFDN on held-out patients."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import recall_score

from oncolatent.analysis.covariates import score_covariates
from oncolatent.analysis.evaluation.baselines import Baselines
from oncolatent.analysis.evaluation.paper_classifiers import Predictions, run_paper_classifiers
from oncolatent.analysis.evaluation.translation_metrics import TranslationScores, build_translators, score_translations
from oncolatent.analysis.nearest_neighbors import ShortlistSearch
from oncolatent.data.chunks import select_samples
from oncolatent.data.samples.metadata import get_cohorts, get_statuses
from oncolatent.errors import InputError
from oncolatent.models.ufdn.classifier import UNKNOWN
from oncolatent.models.ufdn.model import UFDN

BUILTIN_CLASSIFIER = "oncolatent's heads"
"""The method name of `UFDN.classify` in `UfdnEvaluation.classifier_scores`."""

_MAX_TRAIN_SAMPLES = 4_000
_MAX_TRAIN_SAMPLES_FULL = 10_000
_MAX_TEST_SAMPLES = 5_000
_MAX_SAMPLES_PER_TREE = 2_500
# Without `full`, about this many samples are translated, so that the cost does not grow with the cohort count.
_TRANSLATION_BUDGET = 4_000
_MIN_SAMPLES_PER_SOURCE = 3
_MAX_SAMPLES_PER_SOURCE = 100
_CALIBRATION_BIN_EDGES = (0, 0.6, 0.8, 0.9, 0.97, 0.99, 1)


@dataclass(frozen=True)
class UfdnEvaluation:
    metrics: dict[str, float]
    classifier_scores: pd.DataFrame
    """Accuracy and balanced accuracy, by task and method."""
    confusion_matrix: pd.DataFrame
    """True cohorts × predicted cohorts."""
    translations: TranslationScores | None
    """None if no pair of cohorts has enough tumors."""
    covariates: pd.DataFrame | None
    latent: pd.DataFrame
    """The embedding of the test samples."""
    cohorts: pd.Series
    umaps: dict[str, np.ndarray]
    """Two-dimensional UMAPs of the test samples' "data" and "embedding". Empty without `full`."""


class _PreprocessedSplit:
    """The preprocessed values, the embedding and the labels of the training or the test samples."""

    def __init__(self, model: UFDN, data: AnnData) -> None:
        self.values = model.preprocess(data)
        self.latent = pd.DataFrame(model.network.encode(self.values), data.obs_names)
        self.cohorts = get_cohorts(data.obs).to_numpy()
        self.statuses = get_statuses(data.obs).to_numpy()

    def __len__(self) -> int:
        return len(self.values)

    def group_tumors(self, min_count: int) -> dict[str, np.ndarray]:
        """Return the tumors of each cohort with at least `min_count`, shuffled so that any prefix is representative."""
        rng = np.random.default_rng(0)
        rows_by_cohort = {
            cohort: np.flatnonzero((self.cohorts == cohort) & (self.statuses != "normal"))
            for cohort in np.unique(self.cohorts)
        }
        return {
            cohort: self.values[rng.permutation(rows)]
            for cohort, rows in rows_by_cohort.items()
            if len(rows) >= min_count
        }


def evaluate_ufdn(
    model: UFDN, train: AnnData, test: AnnData, covariates: pd.DataFrame | None = None, full: bool = False
) -> UfdnEvaluation:
    """Evaluate classification, reconstruction and translation on `test`.

    `covariates` is indexed by sample name. `full` adds the paper's Table 1 and UMAPs, and translates more samples.
    """
    train = _select_model_cohorts(model, train, _MAX_TRAIN_SAMPLES_FULL if full else _MAX_TRAIN_SAMPLES)
    test = _select_model_cohorts(model, test, _MAX_TEST_SAMPLES)
    if not test.n_obs:
        raise InputError("No held-out sample belongs to a cohort that the model was trained on.")
    train_split, test_split = _PreprocessedSplit(model, train), _PreprocessedSplit(model, test)

    predictions = model.classifier.predict(test_split.values)
    classifier_scores = _score_classifiers(model, train_split, test_split, predictions, full)
    metrics = {"test_samples": float(test.n_obs), "unknown_share": float((predictions["cohort"] == UNKNOWN).mean())}
    for (task, method), scores in classifier_scores.iterrows():
        prefix = "" if method == BUILTIN_CLASSIFIER else f"table_1/{method}/"
        metrics |= {f"{prefix}{task}_{name}": score for name, score in scores.items()}
    is_correct = predictions["cohort"] == test_split.cohorts
    metrics["calibration_error"] = compute_calibration_error(predictions["cohort_probability"], is_correct)
    metrics["leak"] = _measure_cohort_leakage(train_split, test_split)
    translations, translation_metrics = _evaluate_translation(model, train_split, test_split, full)
    metrics |= translation_metrics

    umap_inputs = {}
    if full and test.n_obs > 5:
        umap_inputs = {"data": test_split.values, "embedding": test_split.latent.to_numpy()}
    return UfdnEvaluation(
        metrics={name: float(value) for name, value in metrics.items() if np.isfinite(value)},
        classifier_scores=classifier_scores,
        confusion_matrix=_build_confusion_matrix(test_split.cohorts, predictions["cohort"].to_numpy(), model.cohorts),
        translations=translations,
        covariates=None if covariates is None else _score_tumor_covariates(covariates, train_split, test_split),
        latent=test_split.latent,
        cohorts=pd.Series(test_split.cohorts, test.obs_names),
        umaps={name: _compute_umap(values) for name, values in umap_inputs.items()},
    )


def compute_calibration_error(probabilities: pd.Series, is_correct: pd.Series) -> float:
    """Return the expected calibration error: the mean absolute difference of probability and accuracy over bins."""
    bins = pd.cut(probabilities, _CALIBRATION_BIN_EDGES)
    bin_errors = (is_correct - probabilities).groupby(bins, observed=True).sum()
    return float(bin_errors.abs().sum() / max(probabilities.count(), 1))


def _select_model_cohorts(model: UFDN, data: AnnData, max_samples: int) -> AnnData:
    """Select the samples of the model's cohorts. Above `max_samples`, limit every cohort to the same number."""
    # The model lacks a cohort whose few patients were all assigned to the test split.
    cohorts = get_cohorts(data.obs).reset_index(drop=True)
    cohorts = cohorts[cohorts.isin(model.cohorts)]
    if len(cohorts) > max_samples:
        shuffled = cohorts.sample(frac=1, random_state=0)
        cohorts = shuffled.groupby(shuffled).head(max_samples // len(model.cohorts)).sort_index()
    return data if len(cohorts) == data.n_obs else select_samples(data, cohorts.index.to_numpy())


def _score_classifiers(
    model: UFDN, train: _PreprocessedSplit, test: _PreprocessedSplit, builtin_predictions: pd.DataFrame, full: bool
) -> pd.DataFrame:
    """Return the accuracies of the model's classifier and, with `full`, of the paper's classifiers."""
    predictions: Predictions = {}
    if full:
        predictions = run_paper_classifiers(model, train.values, train.cohorts, train.statuses, test.values)
    predictions["cohort", BUILTIN_CLASSIFIER] = builtin_predictions["cohort"].to_numpy()
    if (builtin_predictions["status"] != UNKNOWN).any():
        predictions["status", BUILTIN_CLASSIFIER] = builtin_predictions["status"].to_numpy()

    labels_by_task = {"cohort": test.cohorts, "status": test.statuses}
    rows = {}
    for (task, method), predicted_labels in predictions.items():
        if (is_labeled := labels_by_task[task] != "").any():
            expected = labels_by_task[task][is_labeled].astype(str)
            predicted = predicted_labels[is_labeled].astype(str)
            rows[task, method] = {
                "accuracy": (expected == predicted).mean(),
                "balanced_accuracy": recall_score(expected, predicted, labels=np.unique(expected), average="macro"),
            }
    return pd.DataFrame(rows).T.rename_axis(["task", "method"]).sort_index(level="task", sort_remaining=False)


def _build_confusion_matrix(expected: np.ndarray, predicted: np.ndarray, cohorts: list[str]) -> pd.DataFrame:
    counts = pd.crosstab(expected, predicted).reindex(cohorts, fill_value=0)
    return counts.reindex(columns=[*cohorts, UNKNOWN] if UNKNOWN in counts else cohorts, fill_value=0)


def _measure_cohort_leakage(train: _PreprocessedSplit, test: _PreprocessedSplit) -> float:
    """Return the accuracy of a random forest that predicts the cohort from the embedding."""
    forest = RandomForestClassifier(max_samples=min(len(train), _MAX_SAMPLES_PER_TREE), random_state=0, n_jobs=-1)
    return float(forest.fit(train.latent, train.cohorts).score(test.latent, test.cohorts))


def _evaluate_translation(
    model: UFDN, train: _PreprocessedSplit, test: _PreprocessedSplit, full: bool
) -> tuple[TranslationScores | None, dict[str, float]]:
    """Return the scores of each cohort pair, and the summary metrics. Cohorts with too few tumors are skipped."""
    baselines = Baselines(train.group_tumors(min_count=3))
    held_out = {
        cohort: values for cohort, values in test.group_tumors(min_count=2).items() if cohort in baselines.means
    }
    pair_count = len(held_out) * (len(baselines.means) - 1)
    if not pair_count:
        return None, {}
    translators = build_translators(model, baselines)
    residual_sum_of_squares = sum(
        np.square(translators["decoder"]({cohort: values}, cohort) - values).sum()
        for cohort, values in held_out.items()
    )
    total_sum_of_squares = sum(np.square(values - baselines.means[cohort]).sum() for cohort, values in held_out.items())
    metrics = {"reconstruction": 1 - residual_sum_of_squares / total_sum_of_squares}

    samples_per_source = _MAX_SAMPLES_PER_SOURCE
    if not full:
        samples_per_source = min(max(_TRANSLATION_BUDGET // pair_count, _MIN_SAMPLES_PER_SOURCE), samples_per_source)
    search = ShortlistSearch(train.values, model.preprocessor.imputer.projection)
    translations = score_translations(translators, baselines, search, train.cohorts, held_out, samples_per_source)
    for method, scores in translations.summary.iterrows():
        prefix = "" if method == "ufdn" else f"{method}/"
        metrics |= {f"{prefix}{name}": score for name, score in scores.items()}
    return translations, metrics


def _score_tumor_covariates(
    covariates: pd.DataFrame, train: _PreprocessedSplit, test: _PreprocessedSplit
) -> pd.DataFrame:
    """Fit the covariate regressions on the training tumors, and score them on the test tumors."""
    latent = pd.concat([train.latent, test.latent])
    cohorts = pd.Series(np.concatenate([train.cohorts, test.cohorts]), latent.index)
    tumor_names = latent.index[np.concatenate([train.statuses, test.statuses]) != "normal"]
    is_test = latent.index.to_series().isin(test.latent.index)
    return score_covariates(latent, cohorts, covariates.reindex(tumor_names), is_test)


def _compute_umap(values: np.ndarray) -> np.ndarray:
    # UMAP warns that a seed disables parallelism, and about optional packages that are not installed.
    with warnings.catch_warnings(action="ignore"):
        from umap import UMAP

        return np.asarray(UMAP(min(15, len(values) - 1), random_state=0, init="pca").fit_transform(values))
