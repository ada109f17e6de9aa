"""The context of a pipeline step: its job's run, its progress messages and its errors.

A step reports to whatever started it through two channels:

- Progress: records of level INFO and above on the `oncolatent` logger. The first names the step's activity. A runner
  receives them by attaching a handler to that logger before the step starts. Without one, they go to stderr.
- Failure: the `error`, `is_input_error` and `failed_step` tags of the job's run, since Kubeflow reports no cause.
"""

import logging
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from mlflow import MlflowClient

from oncolatent.errors import InputError, OncolatentError
from oncolatent.lifecycle.source_snapshot import compute_code_version, find_git_commit
from oncolatent.lifecycle.tracking.client import create_client
from oncolatent.lifecycle.tracking.runs import MAX_TAG_LENGTH, Run, create_run, find_runs
from oncolatent.lifecycle.tracking.tags import RunTags
from oncolatent.lifecycle.workspace_database import EXPERIMENT_NAME
from oncolatent.redaction import has_credentials, redact_credentials
from oncolatent.settings import get_variable_name, read_settings

logger = logging.getLogger(__name__)


@contextmanager
def track_step(job_id: str, activity: str) -> Iterator[Run]:
    """Report `activity`, yield the run of job `job_id`, and record any exception of the block in that run."""
    _configure_progress_logging()
    logger.info("%s", activity)
    if job_id.startswith("{{"):
        # The placeholder was not substituted, so all jobs would share one run.
        raise SystemExit("This Kubeflow does not pass the run's ID to steps. Use Kubeflow Pipelines 2.15 or later.")
    with _redact_tracebacks(), _record_failure(job_id, activity) as job:
        yield job


@contextmanager
def _redact_tracebacks() -> Iterator[None]:
    """Replace an exception whose traceback would write a credential to the step's log."""
    try:
        yield
    except Exception:
        if has_credentials(text := traceback.format_exc()):
            raise SystemExit(redact_credentials(text)) from None
        raise


@contextmanager
def _record_failure(job_id: str, activity: str) -> Iterator[Run]:
    client = create_client(require_store_uri("tracking_uri"))
    job = next(iter(find_runs(client, job_id=job_id)), None)
    if job is None:
        job = _create_job(client, job_id)
    elif job.fetch_state().tags.failed_step == activity:
        # A cluster is retrying this step.
        job.reopen()
    try:
        yield job
    except Exception as error:
        is_expected = isinstance(error, OncolatentError)
        cause = str(error) if is_expected else f"{activity} failed: {type(error).__name__}: {error}"
        message = redact_credentials(cause)
        job.set_tags(
            RunTags(error=message[:MAX_TAG_LENGTH], is_input_error=isinstance(error, InputError), failed_step=activity)
        )
        job.terminate("FAILED")
        if is_expected:
            raise SystemExit(message) from None
        raise


def require_store_uri(setting_name: Literal["tracking_uri", "dvc_remote"]) -> str:
    """Return the setting, which has no default in a step: a store inside a pod would be deleted with the pod."""
    if not (uri := getattr(read_settings(), setting_name)):
        raise OncolatentError(f"{get_variable_name(setting_name)} is not set in the step's environment.")
    return str(uri)


def _create_job(client: MlflowClient, job_id: str) -> Run:
    experiment = client.get_experiment_by_name(EXPERIMENT_NAME)
    experiment_id = experiment.experiment_id if experiment else client.create_experiment(EXPERIMENT_NAME)
    tags = RunTags(job_id=job_id, code_version=compute_code_version()).to_stored()
    if commit := find_git_commit():
        tags |= RunTags(git_commit=commit).to_stored()
    return create_run(client, experiment_id, job_id, tags)


def _configure_progress_logging() -> None:
    package_logger = logging.getLogger("oncolatent")
    if not package_logger.handlers:
        handler = logging.StreamHandler()
        handler.setFormatter(logging.Formatter("oncolatent: %(message)s"))
        package_logger.addHandler(handler)
    package_logger.setLevel(logging.INFO)
    package_logger.propagate = False
