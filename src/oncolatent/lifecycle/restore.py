"""Retrieval of the exact data, code and settings of a registered model."""

import json
import logging
import tempfile
from pathlib import Path

from oncolatent.atomic_write import check_writable
from oncolatent.errors import InputError, OncolatentError
from oncolatent.lifecycle.dvc_store import POINTER_FILE_NAME, pull_release
from oncolatent.lifecycle.registry.model_uri import resolve_model_uri
from oncolatent.lifecycle.registry.model_versions import download_code, download_model, find_training_run
from oncolatent.lifecycle.registry.names import ModelVersionRef
from oncolatent.lifecycle.tracking.runs import RELEASE_POINTER_ARTIFACT, Run
from oncolatent.lifecycle.workspace import Workspace
from oncolatent.redaction import redact_credentials

logger = logging.getLogger(__name__)


def restore_model(model_uri: str, workspace: Workspace, output_directory: Path) -> ModelVersionRef:
    """Fill a new or empty directory with a model, its release, the package that trained it, and its settings."""
    check_writable(output_directory / POINTER_FILE_NAME)
    if output_directory.exists() and any(output_directory.iterdir()):
        raise InputError(f"{output_directory} is not empty. Specify a new or empty directory.")
    client, version = resolve_model_uri(model_uri, workspace)
    training_run = find_training_run(client, version)
    if not training_run or not (pointer := _read_release_pointer(training_run.fetch_parent())):
        raise InputError(f"{version} was not trained by the pipeline, so no release is recorded for it.")
    output_directory.mkdir(parents=True, exist_ok=True)
    # Fill the directory instead of replacing it, since it may be the working directory of the user's shell.
    with tempfile.TemporaryDirectory(dir=output_directory.absolute(), prefix=".partial-") as temporary_directory:
        staging_directory = Path(temporary_directory)
        pull_release(pointer, workspace.dvc_remote, staging_directory / "data")
        (staging_directory / POINTER_FILE_NAME).write_text(pointer)
        download_model(client, version, staging_directory)
        download_code(client, version, staging_directory)
        _write_run_settings(version, training_run, staging_directory / "run.json")
        for path in list(staging_directory.iterdir()):
            path.rename(output_directory / path.name)
    return version


def restore_previous_release(job: Run, remote: str, destination: Path) -> None:
    """Pull the previous release of the job's source, if available, so that only changed files are downloaded."""
    previous_job = job.find_previous_job()
    if previous_job and (pointer := _read_release_pointer(previous_job)):
        try:
            pull_release(pointer, remote, destination)
        except OncolatentError as error:
            logger.warning("%s All files are downloaded instead.", error)


def _read_release_pointer(job: Run) -> str | None:
    content = job.read_artifact(RELEASE_POINTER_ARTIFACT)
    return None if content is None else content.decode()


def _write_run_settings(version: ModelVersionRef, training_run: Run, path: Path) -> None:
    states = {"job": training_run.fetch_parent().fetch_state(), "training": training_run.fetch_state()}
    # An earlier release recorded the URL of a mirror with its credentials.
    settings = {
        key: {
            "parameters": {name: redact_credentials(value) for name, value in state.params.items()},
            "tags": state.raw_tags,
        }
        for key, state in states.items()
    }
    path.write_text(json.dumps({"model": str(version), **settings}, indent=1, sort_keys=True) + "\n")
