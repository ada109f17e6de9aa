"""Submitting and scheduling runs on a cluster. A model family has at most one schedule and one active run."""

import logging
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from kfp import Client

from oncolatent.errors import InputError, OncolatentError
from oncolatent.lifecycle.registry.names import DEFAULT_FAMILY
from oncolatent.lifecycle.tracking.schedule_exporter import SCHEDULED_LAUNCH
from oncolatent.pipelines.kubeflow.client import apply_server_version, open_client
from oncolatent.pipelines.kubeflow.settings import ClusterSettings
from oncolatent.pipelines.kubeflow.versions import MIN_RUN_TIMEOUT_VERSION, format_version
from oncolatent.pipelines.parameters import parse_parameters
from oncolatent.pipelines.training import compile_pipeline

_NAME_PREFIX = "oncolatent-"
# Not CANCELING, in which a terminated run stays if its workflow is deleted with its schedule.
_ACTIVE_STATES = ("PENDING", "RUNNING", "PAUSED")
_PAGE_SIZE = 100

logger = logging.getLogger(__name__)


def submit_run(settings: ClusterSettings, terminate: bool = False) -> str:
    """Start a run, and return its URL in the Kubeflow UI. With `terminate`, it replaces the active run."""
    with _prepare_run(settings, "submitted", terminate) as (client, run_arguments):
        run = client.run_pipeline(job_name=_NAME_PREFIX + time.strftime("%Y%m%d-%H%M%S"), **run_arguments)
    return f"{settings.host.rstrip('/')}/#/runs/details/{run.run_id}"


def create_schedule(settings: ClusterSettings, cron: str, terminate: bool = False) -> tuple[str, bool]:
    """Create the recurring run. Return its URL in the Kubeflow UI, and whether it replaced an existing one."""
    cron_fields = cron.split()
    if len(cron_fields) != 5:
        raise InputError(
            f"--cron {cron!r} must have five fields (minute, hour, day, month, weekday), such as '17 3 * * *'."
        )
    with _prepare_run(settings, SCHEDULED_LAUNCH, terminate) as (client, run_arguments):
        schedule_name = _get_schedule_name(settings)
        previous_ids = _list_schedule_ids(client, run_arguments["experiment_id"], schedule_name)
        recurring_run = client.create_recurring_run(
            job_name=schedule_name,
            # Kubeflow's cron expressions start with a seconds field.
            cron_expression=" ".join(["0", *cron_fields]),
            max_concurrency=1,
            no_catchup=True,
            **run_arguments,
        )
        # The API cannot update a recurring run. Delete last, so that a failure never leaves no schedule.
        for schedule_id in previous_ids:
            client.delete_recurring_run(schedule_id)
    url = f"{settings.host.rstrip('/')}/#/recurringrun/details/{recurring_run.recurring_run_id}"
    return url, bool(previous_ids)


def remove_schedule(settings: ClusterSettings, terminate: bool = False) -> bool:
    """Delete the recurring run and return True, or only disable it if that would delete its active run."""
    with open_client(settings) as (client, _):
        experiment_id = client.create_experiment(settings.experiment).experiment_id
        schedule_name = _get_schedule_name(settings)
        schedule_ids = _list_schedule_ids(client, experiment_id, schedule_name)
        if not schedule_ids:
            raise InputError(f"The experiment {settings.experiment!r} has no schedule named {schedule_name}.")
        active_runs = _terminate_runs(client, experiment_id, settings, terminate)
        is_idle = all(run.recurring_run_id not in schedule_ids for run in active_runs)
        for schedule_id in schedule_ids:
            if is_idle:
                client.delete_recurring_run(schedule_id)
            else:
                client.disable_recurring_run(schedule_id)
    return is_idle


@contextmanager
def _prepare_run(settings: ClusterSettings, run_name: str, terminate: bool) -> Iterator[tuple[Client, dict[str, Any]]]:
    """Compile the pipeline. Yield a client, and the keyword arguments common to a run and a recurring run."""
    settings.check_runnable()
    parameters = parse_parameters(settings.parameters) | {"run_name": run_name}
    if "@" not in settings.image:
        logger.warning("The image %s has no digest, so each step resolves its tag when it starts.", settings.image)
    with open_client(settings) as (client, server_version), tempfile.TemporaryDirectory() as temporary_directory:
        settings = apply_server_version(settings, server_version)
        if settings.kubeflow_version < MIN_RUN_TIMEOUT_VERSION:
            logger.warning(
                "Kubeflow Pipelines before %s cannot time out a pod that is never scheduled. "
                "If a run stays pending, repeat this command with --terminate.",
                format_version(MIN_RUN_TIMEOUT_VERSION),
            )
        package_path = Path(temporary_directory, "pipeline.yaml")
        compile_pipeline(package_path, settings)
        experiment_id = client.create_experiment(settings.experiment).experiment_id
        # A new run or schedule would not wait for the active run.
        if active_runs := _terminate_runs(client, experiment_id, settings, terminate):
            run = active_runs[0]
            raise OncolatentError(f"The run {run.display_name} is {run.state.lower()}. Wait, or add --terminate.")
        run_arguments = {
            "pipeline_package_path": str(package_path),
            "params": parameters,
            "pipeline_root": settings.pipeline_root,
            "experiment_id": experiment_id,
            "service_account": settings.service_account,
        }
        yield client, run_arguments


def _terminate_runs(client: Client, experiment_id: str, settings: ClusterSettings, terminate_all: bool) -> list[Any]:
    """Terminate the family's active runs that exceed the run timeout, or all of them. Return the remaining ones."""
    remaining_runs = []
    page = client.list_runs(page_size=_PAGE_SIZE, sort_by="created_at desc", experiment_id=experiment_id)
    for run in page.runs or ():
        if run.state not in _ACTIVE_STATES or _get_run_family(run) != _get_family(settings):
            continue
        if terminate_all or time.time() - run.created_at.timestamp() > settings.run_timeout_seconds:
            client.terminate_run(run.run_id)
            logger.warning("Terminated the run %s, which was created at %s.", run.display_name, run.created_at)
        else:
            remaining_runs.append(run)
    return remaining_runs


def _get_run_family(run: Any) -> str | None:
    """Return the model family that `run` trains, or None for a run of another pipeline."""
    parameters = (run.runtime_config and run.runtime_config.parameters) or {}
    # A run of a manually uploaded pipeline can have any name.
    is_training_run = run.display_name.startswith(_NAME_PREFIX) or "if_changed" in parameters
    return parameters.get("family", DEFAULT_FAMILY) if is_training_run else None


def _get_family(settings: ClusterSettings) -> str:
    return settings.parameters.get("family", DEFAULT_FAMILY)


def _get_schedule_name(settings: ClusterSettings) -> str:
    family = _get_family(settings)
    return f"{_NAME_PREFIX}retraining" + ("" if family == DEFAULT_FAMILY else f"-{family}")


def _list_schedule_ids(client: Client, experiment_id: str, schedule_name: str) -> list[str]:
    schedule_ids, page_token = [], ""
    while True:
        page = client.list_recurring_runs(page_token=page_token, page_size=_PAGE_SIZE, experiment_id=experiment_id)
        for recurring_run in page.recurring_runs or ():
            if recurring_run.display_name == schedule_name:
                schedule_ids.append(recurring_run.recurring_run_id)
        page_token = page.next_page_token
        if not page_token:
            return schedule_ids
