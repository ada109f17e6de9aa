"""Running the training pipeline with `kfp.local`, and collecting its results from MLflow."""

import os
import secrets
import shutil
import time
from collections.abc import Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kfp import local
from mlflow import MlflowClient

from oncolatent.atomic_write import write_atomically
from oncolatent.errors import InputError, OncolatentError
from oncolatent.lifecycle.deduplication import find_duplicate_model_files, link_duplicates
from oncolatent.lifecycle.promotion.policy import PASSED_REASON_PREFIX
from oncolatent.lifecycle.registry.model_versions import fetch_test_metrics, fetch_version_tags, find_champion
from oncolatent.lifecycle.registry.names import ModelVersionRef
from oncolatent.lifecycle.tracking.client import create_client, wrap_mlflow_errors
from oncolatent.lifecycle.tracking.runs import (
    BENTO_ARTIFACT_DIRECTORY,
    DISAGREEMENTS_ARTIFACT,
    Run,
    find_jobs,
    find_runs,
)
from oncolatent.lifecycle.tracking.tags import RunTags
from oncolatent.lifecycle.workspace import Workspace
from oncolatent.pipelines.local.task_handler import MessageCallback, replace_task_handler, start_fork_server
from oncolatent.pipelines.training import build_training_pipeline
from oncolatent.settings import get_variable_name, read_settings

_LOG_FILE_NAME = "pipeline.log"


@dataclass(frozen=True)
class ModelResult:
    """A registered model version, the gate's decision on it, and its test metrics."""

    version: str
    verdict: str
    reason: str
    has_champion: bool
    metrics: dict[str, float]
    disagreements_path: Path | None = None
    """The table of the samples whose labels either model contradicts, if there are any."""

    @property
    def has_passed(self) -> bool:
        """Whether the gate promoted it, or would have without `--hold`."""
        return self.verdict in ("promoted", "held") and self.reason.startswith(PASSED_REASON_PREFIX)


@dataclass(frozen=True)
class CompletedRun:
    """A run that trained models. `models` is keyed by registered name."""

    is_simulated: bool
    dvc_digest: str
    models: dict[str, ModelResult]
    report_directory: Path
    bento_directory: Path


@dataclass(frozen=True)
class SkippedRun:
    """A run that trained nothing, because the gate decided on the same files in an earlier run."""

    earlier_run_name: str


def run_pipeline_locally(
    workspace: Workspace, parameters: Mapping[str, Any], on_progress: MessageCallback
) -> CompletedRun | SkippedRun:
    """Run the pipeline with `parameters`. Progress messages go to `on_progress`, and all output to a log file."""
    run_name = f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
    report_directory = workspace.reports_directory / run_name
    with workspace.lock_for_run() as temporary_directory, wrap_mlflow_errors():
        tracking_uri = workspace.open_tracking_store()
        client = create_client(tracking_uri)
        _terminate_abandoned_jobs(client)
        workspace.remove_abandoned_files()
        report_directory.mkdir(parents=True)
        environment = {
            **os.environ,
            get_variable_name("tracking_uri"): tracking_uri,
            get_variable_name("dvc_remote"): workspace.dvc_remote,
            get_variable_name("workspace"): str(workspace.root),
        }
        try:
            with (
                (report_directory / _LOG_FILE_NAME).open("a", buffering=1) as log_file,
                redirect_stdout(log_file),
                start_fork_server(environment, temporary_directory, log_file, on_progress) as run_step,
                replace_task_handler(run_step),
            ):
                local.init(
                    local.SubprocessRunner(use_venv=False),
                    pipeline_root=str(temporary_directory),
                    workspace_root=str(temporary_directory / "shared"),
                    raise_on_error=False,
                )
                build_training_pipeline()(**parameters, run_name=run_name)
        except KeyboardInterrupt:
            for interrupted_job in find_runs(client, status="RUNNING", launch=run_name):
                interrupted_job.terminate("KILLED")
            raise

        jobs = find_runs(client, launch=run_name)
        if not jobs:
            raise OncolatentError(f"The first step did not start. See {report_directory / _LOG_FILE_NAME}.")
        result = _collect_results(jobs[0], report_directory, workspace.bentos_directory / run_name)
        if isinstance(result, CompletedRun):
            link_duplicates(find_duplicate_model_files(workspace.model_directories))
        return result


def _terminate_abandoned_jobs(client: MlflowClient) -> None:
    """Mark the jobs of killed runners as KILLED. The caller holds the workspace lock."""
    # Always query, so that an unreachable tracking server fails here with a clear message, before the first step.
    running_jobs = find_jobs(client, status="RUNNING")
    # On a shared tracking server, a running job can belong to another machine.
    if not read_settings().tracking_uri:
        for job in running_jobs:
            job.terminate("KILLED")


def _collect_results(job: Run, report_directory: Path, bento_directory: Path) -> CompletedRun | SkippedRun:
    """Download the reports and the bento of `job`, or raise the error that its failed step recorded."""
    validation_report = job.download_artifact("validation/report.html", report_directory)
    state, model_runs = job.fetch_state(), job.find_children()
    if state.status != "FINISHED":
        job.terminate("FAILED")
        # Once training has started, the validation report does not explain the failure.
        raise _create_error(state.tags, report_directory / _LOG_FILE_NAME, None if model_runs else validation_report)
    if state.tags.decided_by:
        # Otherwise a cron job leaves one directory per invocation.
        shutil.rmtree(report_directory)
        return SkippedRun(Run(job.client, state.tags.decided_by, job.experiment_id).fetch_state().name)

    with write_atomically(bento_directory) as temporary_path:
        download_directory = temporary_path.parent / "download"
        download_directory.mkdir()
        downloaded_bento = job.download_artifact(BENTO_ARTIFACT_DIRECTORY, download_directory)
        assert downloaded_bento
        downloaded_bento.rename(temporary_path)
    models = {name: _collect_model_result(name, run, report_directory) for name, run in model_runs.items()}
    return CompletedRun(state.tags.is_simulated, state.tags.dvc_digest, models, report_directory, bento_directory)


def _collect_model_result(model_name: str, run: Run, report_directory: Path) -> ModelResult:
    if evaluation_directory := run.download_artifact("evaluation", report_directory):
        evaluation_directory.rename(report_directory / model_name)
    for analysis_name in ("transition", "cells"):
        run.download_artifact(analysis_name, report_directory)
    disagreements_path = None
    if disagreements := run.read_artifact(DISAGREEMENTS_ARTIFACT):
        disagreements_path = report_directory / f"{model_name}-disagreements.tsv"
        disagreements_path.write_bytes(disagreements)
    model_version = ModelVersionRef(model_name, run.fetch_state().tags.model_version)
    tags = fetch_version_tags(run.client, model_version)
    return ModelResult(
        version=model_version.version,
        verdict=tags.verdict,
        reason=tags.reason,
        has_champion=find_champion(run.client, model_name) is not None,
        metrics=fetch_test_metrics(run.client, model_version),
        disagreements_path=disagreements_path,
    )


def _create_error(tags: RunTags, log_path: Path, validation_report: Path | None) -> OncolatentError:
    if tags.is_input_error:
        return InputError(tags.error + (f" Report: {validation_report}" if validation_report else ""))
    cause = tags.error or "A step exited without an error message; it may have run out of memory."
    return OncolatentError(f"{cause.rstrip('.')}. See {log_path}.")
