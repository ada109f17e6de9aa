"""The steps that assemble a release and version it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from oncolatent.data.release import assemble_release
from oncolatent.lifecycle.dvc_store import version_release
from oncolatent.lifecycle.restore import restore_previous_release
from oncolatent.lifecycle.run_options import validate_run_options
from oncolatent.lifecycle.steps.artifacts import write_matrix
from oncolatent.lifecycle.tracking.runs import RELEASE_MANIFEST_ARTIFACT, RELEASE_POINTER_ARTIFACT, Run
from oncolatent.lifecycle.tracking.step import require_store_uri
from oncolatent.lifecycle.tracking.tags import RunTags
from oncolatent.lifecycle.workspace import open_step_workspace
from oncolatent.sources.manifest import Manifest
from oncolatent.sources.release_sync import SOURCES, sync_release


def import_release(
    job: Run,
    manifest_path: Path,
    user_paths: Mapping[str, str],
    *,
    mirror: str,
    units: str,
    cell_units: str,
    layer: str,
    cell_layer: str,
    genes_in: str,
    ignore: str,
    batch: str,
    transition: str,
    release_directory: Path,
    matrix_directory: Path,
) -> None:
    """Assemble a release from the manifest's source and `user_paths` (by role), and write its parsed matrices.

    `ignore` has one name on each line.
    """
    with _download_source(job, Manifest.load(manifest_path), mirror) as downloaded_paths:
        paths = {**user_paths, **downloaded_paths}
        matrices = assemble_release(
            release_directory, paths, units, cell_units, layer, cell_layer, genes_in, tuple(ignore.splitlines())
        )
    validate_run_options(matrices, batch, transition)
    for matrix_name, matrix in matrices.items():
        write_matrix(matrix, matrix_directory, matrix_name)
        job.log_params({f"{matrix_name}_samples": matrix.n_obs, f"{matrix_name}_units": matrix.uns["units"]})
    job.set_tags(RunTags(is_simulated=any(matrix.uns["simulated"] for matrix in matrices.values())))


def push_release(job: Run, release_directory: Path) -> str:
    """Push the release to the DVC remote, record its version in `job`, and return its digest."""
    version = version_release(release_directory, require_store_uri("dvc_remote"))
    job.set_tags(RunTags(dvc_digest=version.digest))
    job.client.log_text(job.id, version.pointer, RELEASE_POINTER_ARTIFACT)
    job.client.log_dict(job.id, {"files": version.manifest}, RELEASE_MANIFEST_ARTIFACT)
    job.log_dataset(version.digest)
    return version.digest


@contextmanager
def _download_source(job: Run, manifest: Manifest, mirror: str) -> Iterator[dict[str, str]]:
    """Yield the downloaded paths by role, which are valid within the block. There are none without a remote source."""
    if manifest.source not in SOURCES:
        yield {}
        return
    restore = partial(restore_previous_release, job, require_store_uri("dvc_remote"))
    with open_step_workspace(for_writing=True) as workspace:
        directory = workspace.get_source_directory(manifest.source, job.fetch_state().tags.family)
        with sync_release(manifest, directory, mirror, restore) as source_directory:
            yield {"bulk": str(source_directory)}
