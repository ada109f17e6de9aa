"""The step that evaluates a model on the test set."""

import shutil
from pathlib import Path

from oncolatent.data.release import extract_covariates
from oncolatent.lifecycle.registry.names import get_short_name, get_training_matrix
from oncolatent.lifecycle.steps.artifacts import read_matrix, write_test_metrics
from oncolatent.lifecycle.tracking.runs import Run
from oncolatent.models.loading import load_model_directory
from oncolatent.reports.evaluation import evaluate_and_report
from oncolatent.reports.html import REPORT_FILE_NAME


def evaluate_trained_model(
    job: Run,
    model_name: str,
    model_directory: Path,
    *,
    train_directory: Path,
    test_directory: Path,
    full_report: bool,
    test_metrics_path: Path,
    report_path: Path,
) -> dict[str, float]:
    """Write the model's test metrics and report page, log both in its run, and return the metrics."""
    run, matrix_name = job.ensure_child(model_name), get_training_matrix(model_name)
    train, test = read_matrix(train_directory, matrix_name), read_matrix(test_directory, matrix_name)
    model = load_model_directory(model_directory)
    with run.collect_artifacts("evaluation") as directory:
        metrics = evaluate_and_report(model, train, test, directory, extract_covariates(train, test), full_report)
        shutil.copyfile(directory / REPORT_FILE_NAME, report_path)
    write_test_metrics(metrics, test_metrics_path)
    run.log_metrics(metrics)
    # The job also gets the main metrics, so that one table of the UI compares releases. A baseline's contain "/".
    short_name = get_short_name(model_name)
    job.log_metrics({f"{short_name}/{name}": value for name, value in metrics.items() if "/" not in name})
    return metrics
