"""The command `prune`, which frees a workspace's disk space."""

import json
import re
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import ViewType
from mlflow.entities.model_registry import ModelVersion

from oncolatent.errors import InputError
from oncolatent.lifecycle.deduplication import find_duplicate_model_files, link_duplicates
from oncolatent.lifecycle.promotion.decision_log import lock_aliases
from oncolatent.lifecycle.registry.model_versions import iter_lineage
from oncolatent.lifecycle.registry.names import CHAMPION_ALIAS, ModelVersionRef, get_family
from oncolatent.lifecycle.tracking.client import create_client
from oncolatent.lifecycle.tracking.runs import BENTO_ARTIFACT_DIRECTORY, RELEASE_MANIFEST_ARTIFACT, iter_pages
from oncolatent.lifecycle.tracking.tags import RunTags, VersionTags
from oncolatent.lifecycle.workspace import Workspace
from oncolatent.lifecycle.workspace_database import EXPERIMENT_NAME

_RUN_NAME_PATTERN = re.compile(r"\d{8}-\d{6}-[0-9a-f]{4}")


@dataclass(frozen=True)
class Removal:
    """Files that `prune` deletes, or replaces by links."""

    description: str
    byte_count: int
    """The disk space that this frees, after the removals before it."""


@dataclass(frozen=True)
class _Plan:
    versions: list[ModelVersionRef]
    logged_model_ids: list[str]
    paths_by_description: dict[str, list[Path]]


def prune_workspace(workspace: Workspace, keep_count: int, unpromoted: bool, dry_run: bool) -> list[Removal]:
    """Free disk space, and return what was removed or, with `dry_run`, what would be.

    Everything of a protected job stays: one of the latest `keep_count` of its family, or one with a version that has
    an alias, that a rollback can restore or that awaits promotion. Other jobs lose their bentos and local reports,
    and with `unpromoted` their versions. A release stays while a version or a protected job refers to it.
    """
    tracking_uri = workspace.open_tracking_store(for_writing=True)
    if tracking_uri != f"sqlite:///{workspace.database}":
        raise InputError(
            "MLFLOW_TRACKING_URI names a store that other workspaces may share, and `prune` applies only to a "
            "workspace's own. Unset the variable."
        )
    client = create_client(tracking_uri)
    with workspace.lock_for_run(), lock_aliases(client):
        plan = _build_plan(workspace, client, keep_count, unpromoted)
        removed_paths = {path for paths in plan.paths_by_description.values() for path in paths}
        duplicates = {
            path: original
            for path, original in find_duplicate_model_files(workspace.model_directories).items()
            if removed_paths.isdisjoint((*path.parents, *original.parents))
        }
        removals = list(_measure_removals(plan.paths_by_description | {"duplicate model files": list(duplicates)}))
        if not dry_run:
            _apply_plan(client, plan)
            link_duplicates(duplicates)
            workspace.remove_abandoned_files()
    return removals


def _build_plan(workspace: Workspace, client: MlflowClient, keep_count: int, unpromoted: bool) -> _Plan:
    if not (experiment := client.get_experiment_by_name(EXPERIMENT_NAME)):
        raise InputError(f"{workspace.database} has no experiment {EXPERIMENT_NAME!r}. Restore its name in MLflow.")
    experiment_directory = workspace.artifact_directory / experiment.experiment_id
    experiment_ids = [experiment.experiment_id]
    # Newest first. A run that was deleted in the dashboard still has its files.
    runs = iter_pages(client.search_runs, experiment_ids, run_view_type=ViewType.ALL)
    run_tags = {run.info.run_id: RunTags.from_stored(run.data.tags) for run in runs}
    jobs = {run_id: tags for run_id, tags in run_tags.items() if tags.job_id}
    records = {
        ModelVersionRef(record.name, str(record.version)): record for record in iter_pages(client.search_model_versions)
    }
    job_ids = {version: run_tags.get(record.run_id, RunTags()).parent_run_id for version, record in records.items()}

    protected_jobs = {job_ids[version] for version in _find_protected_versions(client, records)}
    protected_jobs |= _find_latest_jobs(jobs, keep_count)
    unprotected_jobs = jobs.keys() - protected_jobs
    removed_versions = [version for version in records if unpromoted and job_ids[version] in unprotected_jobs]
    kept_records = [record for version, record in records.items() if version not in removed_versions]
    # A source can be a model ID or a path, and a user can register one logged model under several names.
    model_references = "\n".join(f"{record.source} {record.model_id}" for record in kept_records)
    removed_model_ids = [
        model.model_id
        for model in iter_pages(client.search_logged_models, experiment_ids)
        if run_tags.get(model.source_run_id, RunTags()).parent_run_id in unprotected_jobs
        and model.model_id not in model_references
    ]

    kept_digests = {VersionTags.from_stored(record.tags).dvc_digest for record in kept_records}
    kept_jobs = protected_jobs | {job_ids[version] for version in records if version not in removed_versions}
    kept_digests |= {tags.dvc_digest for run_id, tags in jobs.items() if run_id in kept_jobs}
    # From the jobs' manifests, which outlast an interrupted deletion.
    release_files = {
        path
        for run_id, tags in jobs.items()
        if tags.dvc_digest and tags.dvc_digest not in kept_digests
        for path in _list_release_files(
            workspace, tags.dvc_digest, experiment_directory / run_id / "artifacts" / RELEASE_MANIFEST_ARTIFACT
        )
    }
    for digest in kept_digests - {""}:
        release_files -= _list_release_files(workspace, digest, _get_object_path(workspace, f"{digest}.dir"))
    run_names = {jobs[run_id].launch for run_id in unprotected_jobs}
    run_names = set(filter(_RUN_NAME_PATTERN.fullmatch, run_names))
    version_names = ", ".join(map(str, sorted(removed_versions, key=str)))
    paths_by_description = {
        "reports and logs of earlier runs": [workspace.reports_directory / name for name in run_names],
        "bentos of earlier runs": [workspace.bentos_directory / name for name in run_names]
        + [experiment_directory / run_id / "artifacts" / BENTO_ARTIFACT_DIRECTORY for run_id in unprotected_jobs],
        f"the versions {version_names}" if version_names else "models that are not registered": [
            experiment_directory / "models" / model_id for model_id in removed_model_ids
        ],
        "releases that no registered version was trained on": list(release_files),
    }
    return _Plan(removed_versions, removed_model_ids, paths_by_description)


def _find_protected_versions(
    client: MlflowClient, records: dict[ModelVersionRef, ModelVersion]
) -> Iterator[ModelVersionRef]:
    for model in iter_pages(client.search_registered_models):
        aliases = {alias: str(number) for alias, number in client.get_registered_model(model.name).aliases.items()}
        champion_number = aliases.get(CHAMPION_ALIAS, "")
        yield from (ModelVersionRef(model.name, number) for number in aliases.values())
        yield from iter_lineage(client, ModelVersionRef(model.name, champion_number))
        for version, record in records.items():
            is_pending = VersionTags.from_stored(record.tags).verdict == "held"
            is_pending &= int(version.version) > int(champion_number or 0)
            if version.name == model.name and (is_pending or not get_family(model.name)):
                yield version


def _find_latest_jobs(jobs: dict[str, RunTags], keep_count: int) -> set[str]:
    """Return the latest `keep_count` jobs of each family, not counting those that found their files unchanged."""
    job_ids_by_family = defaultdict(list)
    for run_id, tags in jobs.items():
        if not tags.decided_by:
            job_ids_by_family[tags.family].append(run_id)
    return {run_id for run_ids in job_ids_by_family.values() for run_id in run_ids[:keep_count]}


def _list_release_files(workspace: Workspace, digest: str, listing_path: Path) -> set[Path]:
    """Return the objects of a release in the DVC store, from DVC's listing or a job's manifest, which wraps it."""
    if not listing_path.is_file():
        return set()
    try:
        listing = json.loads(listing_path.read_bytes())
        checksums = [file["md5"] for file in (listing["files"] if isinstance(listing, dict) else listing)]
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(
            f"{listing_path} is corrupt, so its release's files are unknown. Nothing was deleted."
        ) from error
    return {_get_object_path(workspace, checksum) for checksum in (f"{digest}.dir", *checksums)}


def _get_object_path(workspace: Workspace, checksum: str) -> Path:
    return workspace.dvc_store / "files" / "md5" / checksum[:2] / checksum[2:]


def _measure_removals(paths_by_description: dict[str, list[Path]]) -> Iterator[Removal]:
    """Yield a removal for each description that has files. A file's space is freed with its last hard link."""
    removed_link_counts: Counter[tuple[int, int]] = Counter()
    for description, paths in paths_by_description.items():
        files = [file for path in paths for file in (path, *path.rglob("*")) if file.is_file()]
        byte_count = 0
        for status in map(Path.lstat, files):
            removed_link_counts[status.st_dev, status.st_ino] += 1
            if removed_link_counts[status.st_dev, status.st_ino] == status.st_nlink:
                byte_count += status.st_size
        if files:
            yield Removal(description, byte_count)


def _apply_plan(client: MlflowClient, plan: _Plan) -> None:
    """Delete in an order in which an interruption leaves no version without its files, and the next call resumes."""
    for version in plan.versions:
        client.delete_model_version(version.name, version.version)
    paths = [path for paths in plan.paths_by_description.values() for path in paths]
    # The listing of a release goes first, since a later push takes it as proof that the store has all of its files.
    for path in sorted(paths, key=lambda path: path.suffix != ".dir"):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
    for model_id in plan.logged_model_ids:
        client.delete_logged_model(model_id)
