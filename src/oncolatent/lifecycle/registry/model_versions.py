"""Model versions in the MLflow registry: registration, lookup, download and aliases."""

import json
import logging
import tempfile
from collections.abc import Callable, Iterator
from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING

import mlflow
from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException
from mlflow.utils.mlflow_tags import MLFLOW_GIT_REPO_URL

from oncolatent.errors import InputError
from oncolatent.lifecycle.registry.names import CHAMPION_ALIAS, ModelVersionRef, get_family, get_short_name
from oncolatent.lifecycle.source_snapshot import INFERENCE_PACKAGES, copy_package, pin_requirements
from oncolatent.lifecycle.tracking.client import wrap_mlflow_errors
from oncolatent.lifecycle.tracking.runs import Run, get_timestamp_ms, iter_pages
from oncolatent.lifecycle.tracking.tags import RunTags, VersionTags

if TYPE_CHECKING:
    from oncolatent.models.base import Model

_ARTIFACT_NAME = "model"
_MODEL_PATH = f"artifacts/{_ARTIFACT_NAME}"
_PARAM_TYPES = {float: "double", int: "long", str: "string"}

logger = logging.getLogger(__name__)


def register_model(run: Run, model: Model, model_name: str) -> ModelVersionRef:
    """Log `model` in its training `run`, and register it as a new version of `model_name`."""
    logged_model_uri = _log_model(run, model, model_name)
    run_tags = run.fetch_state().tags
    provenance = VersionTags(
        is_simulated=run_tags.is_simulated, dvc_digest=run_tags.dvc_digest, code_version=run_tags.code_version
    )
    version_number = str(mlflow.register_model(logged_model_uri, model_name, tags=provenance.to_stored()).version)
    run.set_tags(RunTags(model_version=version_number))
    run.rename(title=f"{get_short_name(model_name)} v{version_number}")
    return ModelVersionRef(model_name, version_number)


def find_job_versions(job: Run) -> list[ModelVersionRef]:
    """Return the versions that `job` has registered, in the order of `MODEL_KINDS`."""
    numbers = {name: child.fetch_state().tags.model_version for name, child in job.find_children().items()}
    return [ModelVersionRef(name, number) for name, number in numbers.items() if number]


def list_families(client: MlflowClient) -> list[str]:
    """Return the families that have a registered model, in alphabetical order."""
    with wrap_mlflow_errors():
        return sorted({get_family(model.name) for model in iter_pages(client.search_registered_models)} - {""})


def find_version_by_alias(client: MlflowClient, model_name: str, alias: str) -> ModelVersionRef | None:
    model = _fetch_if_present(
        lambda: client.get_registered_model(model_name),
        lambda: bool(client.search_registered_models(f"name = '{model_name}'")),
    )
    version_number = model.aliases.get(alias) if model else None
    return None if version_number is None else ModelVersionRef(model_name, str(version_number))


def find_champion(client: MlflowClient, model_name: str) -> ModelVersionRef | None:
    return find_version_by_alias(client, model_name, CHAMPION_ALIAS)


def fetch_version(client: MlflowClient, version: ModelVersionRef) -> ModelVersion:
    """Return MLflow's record of `version`, or raise InputError if there is none."""
    if not (record := _find_version(client, version)):
        raise InputError(f"The registry has no version {version.version} of {version.name!r}.")
    return record


def fetch_version_tags(client: MlflowClient, version: ModelVersionRef) -> VersionTags:
    return VersionTags.from_stored(fetch_version(client, version).tags)


def set_version_tags(client: MlflowClient, version: ModelVersionRef, tags: VersionTags) -> None:
    for name, value in tags.to_stored().items():
        client.set_model_version_tag(version.name, version.version, name, value)


def find_training_run(client: MlflowClient, version: ModelVersionRef) -> Run | None:
    """Return the run of `version`, or None if it was registered without a run or its run has been purged."""
    if not (run_id := fetch_version(client, version).run_id):
        return None
    with wrap_mlflow_errors():
        try:
            return Run(client, run_id, client.get_run(run_id).info.experiment_id)
        except MlflowException as error:
            if error.error_code == "RESOURCE_DOES_NOT_EXIST":
                return None
            raise


def download_model(client: MlflowClient, version: ModelVersionRef, parent_directory: Path) -> Path:
    """Download the model directory of `version`, without executing the code that was logged with it."""
    return _download_logged_path(client, version, _MODEL_PATH, parent_directory)


def download_code(client: MlflowClient, version: ModelVersionRef, parent_directory: Path) -> Path:
    """Download the `code` directory, which holds the package that trained `version`."""
    return _download_logged_path(client, version, "code", parent_directory)


def fetch_test_metrics(client: MlflowClient, version: ModelVersionRef) -> dict[str, float]:
    """Return the test set metrics in the metadata of `version`, without downloading its weights."""
    from oncolatent.models.serialization import METADATA_FILE_NAME

    with tempfile.TemporaryDirectory() as temporary_directory:
        path = _download_logged_path(client, version, f"{_MODEL_PATH}/{METADATA_FILE_NAME}", Path(temporary_directory))
        return dict(json.loads(path.read_bytes())["metrics"])


def promote_version(client: MlflowClient, challenger: ModelVersionRef) -> None:
    """Make `challenger` the champion, unless `can_replace` forbids it.

    This checks no metric and takes no lock. The gate and the manual commands do both.
    """
    champion = find_champion(client, challenger.name)
    if champion and not can_replace(client, challenger, champion):
        logger.warning(
            "%s stays champion: it was trained on real data, and %s on simulated data.", champion, challenger
        )
        return
    if champion and champion != challenger:
        tags = VersionTags(previous_champion=champion.version, champion_since=get_timestamp_ms())
        set_version_tags(client, challenger, tags)
    set_champion_alias(client, challenger)


def iter_lineage(client: MlflowClient, version: ModelVersionRef) -> Iterator[ModelVersionRef]:
    """Yield `version`, and then each champion that successive rollbacks from it would restore."""
    visited_versions = set()
    # Promoting an earlier version by hand can close a cycle.
    while version.version and version not in visited_versions and (record := _find_version(client, version)):
        yield version
        visited_versions.add(version)
        version = ModelVersionRef(version.name, VersionTags.from_stored(record.tags).previous_champion)


def set_champion_alias(client: MlflowClient, version: ModelVersionRef) -> None:
    client.set_registered_model_alias(version.name, CHAMPION_ALIAS, version.version)


def can_replace(client: MlflowClient, challenger: ModelVersionRef, champion: ModelVersionRef) -> bool:
    """Return False if `challenger` was trained on simulated data and `champion` on real data."""
    return is_simulated(client, champion) or not is_simulated(client, challenger)


def is_simulated(client: MlflowClient, version: ModelVersionRef) -> bool:
    return fetch_version_tags(client, version).is_simulated


def _find_version(client: MlflowClient, version: ModelVersionRef) -> ModelVersion | None:
    def is_listed() -> bool:
        records = iter_pages(client.search_model_versions, f"name = '{version.name}'")
        return any(str(record.version) == version.version for record in records)

    return _fetch_if_present(lambda: client.get_model_version(version.name, version.version), is_listed)


def _fetch_if_present[Record](fetch: Callable[[], Record], is_listed: Callable[[], bool]) -> Record | None:
    with wrap_mlflow_errors():
        try:
            return fetch()
        except MlflowException as error:
            # A server with authentication can deny access to an absent record, so only a search proves its absence.
            if error.get_http_status_code() >= HTTPStatus.INTERNAL_SERVER_ERROR or is_listed():
                raise
            return None


def _log_model(run: Run, model: Model, model_name: str) -> str:
    """Log `model` as an MLflow "model from code", which needs no pickle, and return its URI."""
    from mlflow.models import ModelSignature
    from mlflow.types import ParamSchema, ParamSpec

    from oncolatent.lifecycle.registry import pyfunc

    param_specs = [
        ParamSpec(name, _PARAM_TYPES[type(default)], default) for name, default in pyfunc.DEFAULT_PARAMS.items()
    ]
    with tempfile.TemporaryDirectory() as temporary_directory:
        model_directory = Path(temporary_directory, _ARTIFACT_NAME)
        model.save(model_directory)
        mlflow.set_experiment(experiment_id=run.experiment_id)
        with mlflow.start_run(run.id):
            model_info = mlflow.pyfunc.log_model(
                name=model_name,
                python_model=pyfunc.__file__,
                artifacts={_ARTIFACT_NAME: str(model_directory)},
                code_paths=[str(copy_package(Path(temporary_directory)))],
                signature=ModelSignature(params=ParamSchema(param_specs)),
                # Declared, so that `load_model(uri, model_config=...)` can override it.
                model_config={"gene_lengths": ""},
                # MLflow's inference of the requirements takes 25 s, and adds torch.
                pip_requirements=pin_requirements(INFERENCE_PACKAGES),
                # MLflow would record the remote of whichever repository contains the script, with any token in its
                # query. The run's commit and code version identify the code.
                tags={MLFLOW_GIT_REPO_URL: ""},
            )
    return str(model_info.model_uri)


def _download_logged_path(client: MlflowClient, version: ModelVersionRef, path: str, parent_directory: Path) -> Path:
    # An unknown version raises InputError here, instead of a generic MLflow error below.
    fetch_version(client, version)
    with wrap_mlflow_errors():
        download_uri = client.get_model_version_download_uri(version.name, version.version)
        local_path = mlflow.artifacts.download_artifacts(
            f"{download_uri}/{path}",
            dst_path=str(parent_directory),
            tracking_uri=client.tracking_uri,
            registry_uri=client.tracking_uri,
        )
    return Path(local_path)
