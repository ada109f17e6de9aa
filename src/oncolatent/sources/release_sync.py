"""Synchronization of a local release directory with a source."""

import logging
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from oncolatent.atomic_write import check_replaceable
from oncolatent.data.release import list_release_files
from oncolatent.errors import InputError, format_names
from oncolatent.sources import xena
from oncolatent.sources.download import lock_download_cache
from oncolatent.sources.gdc import download as gdc_download
from oncolatent.sources.gdc import file_query
from oncolatent.sources.http_client import HttpClient, resolve_base_url
from oncolatent.sources.manifest import MANIFEST_PATH, Manifest, describe_local_files, read_file_entries
from oncolatent.sources.release_matrix import load_matrix

SOURCES = {"gdc": gdc_download, "xena": xena}
"""By source name, the module that defines `MATRIX_PATH`, `RELEASE_PATHS` and `build_release`."""

logger = logging.getLogger(__name__)


def validate_source_options(source: str, mirror: str, cohorts: str, has_user_bulk: bool) -> None:
    """Raise InputError if an option is invalid, or conflicts with `source` or with a local bulk matrix."""
    if source not in ("", *SOURCES):
        raise InputError(f"Unknown source {source!r} (expected {format_names(SOURCES)}). Use --data for local files.")
    if source and has_user_bulk:
        raise InputError("--source and --data both provide bulk samples. Use only one of them.")
    if mirror and not source:
        raise InputError("--mirror requires --source, and cannot be combined with --data.")
    if cohorts and source != "gdc":
        raise InputError(f"--cohorts requires --source gdc (got {source!r}).")
    resolve_base_url(mirror, file_query.API_URL)
    file_query.parse_cohort_codes(cohorts)


def build_manifest(
    source: str, mirror: str = "", cohorts: str = "", user_paths: Mapping[str, str] | None = None
) -> Manifest:
    """List the current files of `source` and the local `user_paths` (by role), without downloading any."""
    paths = {role: Path(path) for role, path in (user_paths or {}).items() if path}
    validate_source_options(source, mirror, cohorts, has_user_bulk="bulk" in paths)
    user_files = describe_local_files(list_release_files(paths).items())
    if not source:
        default_title = "files" if paths else "simulated"
        title = paths["bulk"].name if "bulk" in paths else default_title
        return Manifest(source="files", title=title, files=[], user_files=user_files)
    with closing(HttpClient()) as client:
        if source == "gdc":
            manifest = file_query.list_files(client, mirror, cohorts)
        else:
            manifest = xena.list_files(client, mirror)
    return manifest.model_copy(update={"user_files": user_files})


@contextmanager
def sync_release(
    manifest: Manifest, release_directory: Path, mirror: str = "", restore: Callable[[Path], object] | None = None
) -> Iterator[Path]:
    """Update `release_directory` to match `manifest`, and yield it. It stays locked until the block exits.

    If the directory does not exist, `restore(path)` may write a previous release to `path` to be updated incrementally.
    """
    source = SOURCES[manifest.source]
    release_paths = (*source.RELEASE_PATHS, MANIFEST_PATH)
    with lock_download_cache(release_directory) as cache_directory:
        check_replaceable(release_directory, release_paths, marker_name=MANIFEST_PATH)
        if (
            all((release_directory / path).exists() for path in release_paths)
            and read_file_entries(release_directory / MANIFEST_PATH) == manifest.files
            and _has_gene_lengths(release_directory / source.MATRIX_PATH)
        ):
            logger.info("%s is up to date.", release_directory)
        else:
            _replace_release(manifest, release_directory, cache_directory, mirror, restore)
        yield release_directory


def _has_gene_lengths(matrix_path: Path) -> bool:
    """Return whether the matrix is intact and has gene lengths."""
    matrix = load_matrix(matrix_path)
    return matrix is not None and "length" in matrix.var


def _replace_release(
    manifest: Manifest,
    release_directory: Path,
    cache_directory: Path,
    mirror: str,
    restore: Callable[[Path], object] | None,
) -> None:
    backup_directory, temporary_directory = cache_directory / "earlier", cache_directory / "next"
    previous_directory = release_directory if release_directory.exists() else backup_directory
    shutil.rmtree(temporary_directory, ignore_errors=True)
    if restore and not previous_directory.exists():
        restore(previous_directory)
    source = SOURCES[manifest.source]
    with closing(HttpClient()) as client:
        source.build_release(client, mirror, manifest, previous_directory, cache_directory, temporary_directory)
    manifest.model_copy(update={"user_files": []}).save(temporary_directory / MANIFEST_PATH)
    # If the process is interrupted between the two renames, the next download starts from the backup.
    if release_directory.exists():
        shutil.rmtree(backup_directory, ignore_errors=True)
        release_directory.rename(backup_directory)
    temporary_directory.rename(release_directory)
