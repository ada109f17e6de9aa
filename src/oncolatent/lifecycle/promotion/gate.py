"""The gate, which decides which of a job's models become champions."""

import logging
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path

import pandas as pd
from mlflow import MlflowClient

from oncolatent.analysis.evaluation.comparison import Comparison, compare_models
from oncolatent.data.io.write import write_result
from oncolatent.data.split import SplitData, is_split_by_patient
from oncolatent.errors import OncolatentError
from oncolatent.lifecycle.promotion.champion_history import fetch_split_data, fetch_splits, find_best_earlier_champions
from oncolatent.lifecycle.promotion.decision_log import (
    Decision,
    commit_decisions,
    find_deciding_job,
    lock_aliases,
    read_decisions,
)
from oncolatent.lifecycle.promotion.policy import assess_comparison, choose_verdict
from oncolatent.lifecycle.registry.model_versions import (
    can_replace,
    download_model,
    fetch_version_tags,
    find_champion,
    is_simulated,
)
from oncolatent.lifecycle.registry.names import ModelVersionRef, get_training_matrix
from oncolatent.lifecycle.tracking.runs import DISAGREEMENTS_ARTIFACT, Run
from oncolatent.lifecycle.tracking.tags import RunTags
from oncolatent.models.base import Model
from oncolatent.models.loading import load_model_directory

_MAX_ATTEMPTS = 3
_SUPERSEDED = {"verdict": "superseded", "reason": "another run decided on the same files first"}

logger = logging.getLogger(__name__)


def decide_promotions(job: Run, challengers: Mapping[ModelVersionRef, SplitData], hold: bool, if_changed: bool) -> None:
    """Compare each challenger, given with its training and held-out samples, with its champion, and move the aliases.

    With `hold`, a challenger that passes waits for `oncolatent promote`. With `if_changed`, the decision of another
    job on the same manifest takes precedence.
    """
    client = job.client
    for _ in range(_MAX_ATTEMPTS):
        # Scoring is slow, so it runs outside the lock, where it cannot delay a rollback.
        decisions = [_evaluate_challenger(job, challenger, data, hold) for challenger, data in challengers.items()]
        with lock_aliases(client):
            if read_decisions(job):
                # A cluster is retrying this step.
                return
            if if_changed and find_deciding_job(job):
                commit_decisions(job, [decision.model_copy(update=_SUPERSEDED) for decision in decisions])
                return
            if all(find_champion(client, decision.challenger.name) == decision.champion for decision in decisions):
                commit_decisions(job, decisions)
                return
        logger.info("A champion was replaced during the comparison, which is therefore repeated")
    raise OncolatentError(f"The champions changed during each of {_MAX_ATTEMPTS} comparisons. Nothing was promoted.")


def _evaluate_challenger(job: Run, challenger: ModelVersionRef, data: SplitData, hold: bool) -> Decision:
    client = job.client
    champion = find_champion(client, challenger.name)
    challenger_model = _load_version(client, challenger)

    @cache
    def compare_with(version: ModelVersionRef) -> Comparison:
        return _compare_versions(client, challenger, challenger_model, version, data)

    earlier_comparisons = {}
    # A model of simulated data and a model of real data are not comparable.
    if champion and is_simulated(client, champion) == is_simulated(client, challenger):
        compared_version, comparison = champion.version, compare_with(champion)
        if comparison.paired_scores:
            best_versions = find_best_earlier_champions(client, champion)
            earlier_comparisons = {name: (best.version, compare_with(best)) for name, best in best_versions.items()}
    else:
        compared_version, comparison = None, compare_models(challenger_model, None, data.train, data.held_out)

    run, assessment = job.ensure_child(challenger.name), assess_comparison(comparison, earlier_comparisons)
    _log_disagreements(run, comparison)
    run.set_tags(RunTags(has_data_conflict=assessment.has_data_conflict))
    verdict, reason = choose_verdict(assessment, compared_version, hold)
    if champion and not can_replace(client, challenger, champion):
        verdict, reason = "rejected", "a model of simulated data never replaces one of real data"
    return Decision(
        challenger=challenger,
        champion=champion,
        verdict=verdict,
        reason=reason,
        sample_count=comparison.sample_count,
        metrics=assessment.metrics,
    )


def _compare_versions(
    client: MlflowClient,
    challenger: ModelVersionRef,
    challenger_model: Model,
    champion: ModelVersionRef,
    data: SplitData,
) -> Comparison:
    # A model of private data does not list its training samples, so they come from the split of its job.
    splits = fetch_splits(client, champion)
    training_samples = [] if splits is None else list(splits.index[splits == "train"])
    # A version without a digest was not trained by the pipeline, and has no release.
    champion_digest = fetch_version_tags(client, champion).dvc_digest
    has_other_release = champion_digest not in ("", fetch_version_tags(client, challenger).dvc_digest)
    try:
        champion_data, release_error = fetch_split_data(client, champion) if has_other_release else None, ""
    except OncolatentError as error:
        champion_data, release_error = None, str(error)
    comparison = compare_models(
        challenger_model,
        _load_version(client, champion),
        data.train,
        data.held_out,
        training_samples,
        champion_data,
        is_split_by_patient(get_training_matrix(challenger.name)),
    )
    return replace(comparison, challenger_error=release_error or comparison.challenger_error)


def _log_disagreements(run: Run, comparison: Comparison) -> None:
    """Log a table of the samples whose labels either model contradicts, if there are any."""
    by_model = {"champion": comparison.champion_disagreements, "challenger": comparison.challenger_disagreements}
    rows = [
        {"sample": sample, "label": disagreement.label, "prediction": prediction, "model": model}
        for model, disagreements in by_model.items()
        for disagreement in disagreements
        for sample, prediction in disagreement.predictions.items()
    ]
    if rows:
        directory_name, file_name = DISAGREEMENTS_ARTIFACT.split("/")
        with run.collect_artifacts(directory_name) as directory:
            write_result(pd.DataFrame(rows).set_index("sample"), directory / file_name)


def _load_version(client: MlflowClient, version: ModelVersionRef) -> Model:
    with tempfile.TemporaryDirectory() as temporary_directory:
        return load_model_directory(download_model(client, version, Path(temporary_directory)))
