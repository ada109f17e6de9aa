"""MLflow runs: one for each pipeline job, with a child run for each model."""

import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from mlflow import MlflowClient, entities

from oncolatent.lifecycle.registry.names import get_registration_index, get_short_name
from oncolatent.lifecycle.tracking.client import wrap_mlflow_errors
from oncolatent.lifecycle.tracking.tags import RunTags
from oncolatent.lifecycle.workspace_database import EXPERIMENT_NAME

type FinalStatus = Literal["FINISHED", "FAILED", "KILLED"]

RELEASE_POINTER_ARTIFACT = "release/data.dvc"
RELEASE_MANIFEST_ARTIFACT = "release/manifest.json"
SPLIT_ARTIFACT_DIRECTORY = "split"
BENTO_ARTIFACT_DIRECTORY = "bento"
DISAGREEMENTS_ARTIFACT = "gate/disagreements.tsv"
MAX_TAG_LENGTH = 5_000

_MAX_TITLE_LENGTH = 200
_RECENT_RUN_COUNT = 300
_OUTCOMES_BY_STATUS = {"FAILED": "stopped", "KILLED": "interrupted"}
_JOB_ONLY_TAGS = frozenset(map(RunTags.get_stored_name, ("job_id", "launch", "name")))
_FAILURE_TAGS = frozenset(map(RunTags.get_stored_name, ("error", "is_input_error", "failed_step")))


@dataclass(frozen=True)
class RunState:
    """A snapshot of a run."""

    status: str
    is_deleted: bool
    """A deleted run can be read, but not written."""
    params: dict[str, str]
    metrics: dict[str, float]
    tags: RunTags
    raw_tags: dict[str, str]
    """All tags by their stored names, including those of users and of MLflow."""

    @property
    def name(self) -> str:
        return self.tags.name

    @property
    def title(self) -> str:
        return self.tags.title or self.tags.name


@dataclass(frozen=True)
class Run:
    """A handle to a run. It caches nothing: every method makes requests to MLflow."""

    client: MlflowClient
    id: str
    experiment_id: str

    def fetch_state(self) -> RunState:
        run = self.client.get_run(self.id)
        return RunState(
            status=str(run.info.status),
            is_deleted=run.info.lifecycle_stage == entities.LifecycleStage.DELETED,
            params=dict(run.data.params),
            metrics=dict(run.data.metrics),
            tags=RunTags.from_stored(run.data.tags),
            raw_tags=dict(run.data.tags),
        )

    def set_tags(self, tags: RunTags) -> None:
        self.client.log_batch(self.id, tags=[entities.RunTag(*tag) for tag in tags.to_stored().items()])

    def log_params(self, params: Mapping[str, object]) -> None:
        self.client.log_batch(self.id, params=[entities.Param(name, str(value)) for name, value in params.items()])

    def log_metrics(self, metrics: Mapping[str, float]) -> None:
        self.log_metric_series({name: [value] for name, value in metrics.items()}, steps=[0])

    def log_metric_series(self, series: Mapping[str, Sequence[float]], steps: Sequence[float]) -> None:
        """Log each metric of `series`, which has one value for each of `steps`."""
        timestamp = get_timestamp_ms()
        metrics = [
            entities.Metric(name, value, timestamp, int(step))
            for name, values in series.items()
            for step, value in zip(steps, values, strict=True)
        ]
        self.client.log_batch(self.id, metrics)

    def log_dataset(self, dvc_digest: str) -> None:
        """Record the release `dvc_digest` as the run's input."""
        # The UI shows a dataset's name beside the run's name.
        name = f"{self.fetch_parent().fetch_state().params.get('bulk_samples', 'some')} samples"
        dataset = entities.Dataset(name, dvc_digest, "dvc", f'{{"md5": "{dvc_digest}.dir"}}')
        self.client.log_inputs(self.id, [entities.DatasetInput(dataset)])

    @contextmanager
    def collect_artifacts(self, artifact_path: str) -> Iterator[Path]:
        """Yield a temporary directory, and log its files under `artifact_path` if the block succeeds."""
        with tempfile.TemporaryDirectory() as temporary_directory:
            yield Path(temporary_directory)
            self.client.log_artifacts(self.id, temporary_directory, artifact_path)

    def download_artifact(self, artifact_path: str, parent_directory: Path) -> Path | None:
        """Download a file or directory into `parent_directory`, and return its path, or None if the run has none."""
        siblings = self.client.list_artifacts(self.id, artifact_path.rpartition("/")[0] or None)
        if artifact_path not in (entry.path for entry in siblings):
            return None
        return Path(self.client.download_artifacts(self.id, artifact_path, str(parent_directory)))

    def read_artifact(self, artifact_path: str) -> bytes | None:
        """Return the content of a file, or None if the run has none."""
        with tempfile.TemporaryDirectory() as temporary_directory:
            path = self.download_artifact(artifact_path, Path(temporary_directory))
            return path.read_bytes() if path else None

    def find_children(self) -> dict[str, Run]:
        """Return the run of each of this job's models by registered name, in the order of `MODEL_KINDS`."""
        results = self.client.search_runs([self.experiment_id], _build_filter(parent_run_id=self.id))
        children = {
            RunTags.from_stored(result.data.tags).model_name: Run(self.client, result.info.run_id, self.experiment_id)
            for result in results
        }
        return {name: children[name] for name in sorted(children, key=get_registration_index)}

    def ensure_child(self, model_name: str) -> Run:
        """Return the run of `model_name`. On first use, create it with this job's provenance tags."""
        if child := self.find_children().get(model_name):
            return child
        title = get_short_name(model_name)
        tags = {name: value for name, value in self.fetch_state().raw_tags.items() if name not in _JOB_ONLY_TAGS}
        tags |= RunTags(parent_run_id=self.id, model_name=model_name, title=title).to_stored()
        return create_run(self.client, self.experiment_id, title, tags)

    def fetch_parent(self) -> Run:
        """Return the job of a model's run, or this run if it has no parent."""
        return Run(self.client, self.fetch_state().tags.parent_run_id or self.id, self.experiment_id)

    def find_previous_job(self) -> Run | None:
        """Return the latest finished job that has this job's `family`, `source` and `is_simulated` tags.

        A job whose data conflicts with the champion's is skipped until its model is promoted, since the correction of
        that data is no drift.
        """
        tags = self.fetch_state().tags
        for job in find_jobs(self.client, "FINISHED", is_simulated=tags.is_simulated):
            # Compared here, since a filter would not match a run without these tags.
            job_tags = job.fetch_state().tags
            if (job_tags.family, job_tags.source) != (tags.family, tags.source):
                continue
            model_tags = [child.fetch_state().tags for child in job.find_children().values()]
            if not any(model.has_data_conflict and model.verdict != "promoted" for model in model_tags):
                return job
        return None

    def rename(self, outcome: str = "", title: str = "") -> None:
        """Name the run "title: outcome", by default with its current title. The UI shows about 20 characters."""
        title = (title or self.fetch_state().title)[:_MAX_TITLE_LENGTH]
        self.set_tags(RunTags(title=title, name=f"{title}: {outcome}" if outcome else title))

    def terminate(self, status: FinalStatus) -> None:
        """End this run and its children with `status`."""
        for run in (*self.find_children().values(), self):
            if status in _OUTCOMES_BY_STATUS:
                run.rename(_OUTCOMES_BY_STATUS[status])
            self.client.set_terminated(run.id, status)

    def reopen(self) -> None:
        """Remove the record of a step's failure from this run and its children."""
        for run in (*self.find_children().values(), self):
            for name in run.fetch_state().raw_tags.keys() & _FAILURE_TAGS:
                self.client.delete_tag(run.id, name)
            run.rename()
            self.client.update_run(run.id, "RUNNING")


def create_run(client: MlflowClient, experiment_id: str, name: str, stored_tags: dict[str, str]) -> Run:
    return Run(client, client.create_run(experiment_id, tags=stored_tags, run_name=name).info.run_id, experiment_id)


def find_runs(
    client: MlflowClient, status: str | None = None, *, required_tags: Sequence[str] = (), **tag_values: str | bool
) -> list[Run]:
    """Return up to 1,000 runs, newest first, that have `status`, `tag_values` and non-empty `required_tags`.

    Tags are named by the fields of `RunTags`.
    """
    with wrap_mlflow_errors():
        if not (experiment := client.get_experiment_by_name(EXPERIMENT_NAME)):
            return []
        run_filter = _build_filter(status, required_tags=required_tags, **tag_values)
        results = client.search_runs([experiment.experiment_id], run_filter)
    return [Run(client, result.info.run_id, experiment.experiment_id) for result in results]


def find_jobs(client: MlflowClient, status: str | None = None, **tag_values: str | bool) -> list[Run]:
    """Like `find_runs`, but without the child runs."""
    return find_runs(client, status, required_tags=["job_id"], **tag_values)


def fetch_latest_start_times(client: MlflowClient, status: str, launch: str) -> dict[str, float]:
    """Return each family's latest start, in seconds since the epoch, among recent runs with `status` and `launch`."""
    with wrap_mlflow_errors():
        if not (experiment := client.get_experiment_by_name(EXPERIMENT_NAME)):
            return {}
        run_filter = _build_filter(status, launch=launch)
        results = client.search_runs([experiment.experiment_id], run_filter, max_results=_RECENT_RUN_COUNT)
    return {RunTags.from_stored(run.data.tags).family: run.info.start_time / 1_000 for run in reversed(results)}


def iter_pages(search: Callable[..., Any], *arguments: Any, **options: Any) -> Iterator[Any]:
    """Yield the results of all pages of `search`, a search method of MlflowClient."""
    page = search(*arguments, **options)
    yield from page
    while page.token:
        page = search(*arguments, **options, page_token=page.token)
        yield from page


def get_timestamp_ms() -> int:
    return time.time_ns() // 10**6


def _build_filter(status: str | None = None, *, required_tags: Sequence[str] = (), **tag_values: str | bool) -> str:
    conditions = [f"status = '{status}'"] if status else []
    conditions += [f"tags.`{RunTags.get_stored_name(field)}` != ''" for field in required_tags]
    conditions += [f"tags.`{RunTags.get_stored_name(field)}` = '{value}'" for field, value in tag_values.items()]
    return " and ".join(conditions)
