"""Versioning of releases with DVC."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from dvc.exceptions import DvcException
from dvc.fs import FileSystem
from dvc.repo import Repo

from oncolatent.atomic_write import write_atomically
from oncolatent.errors import InputError, OncolatentError
from oncolatent.settings import get_variable_name

POINTER_FILE_NAME = "data.dvc"


@dataclass(frozen=True)
class ReleaseVersion:
    """The identity of a release in DVC."""

    pointer: str
    """The text of `data.dvc`."""
    manifest: list[dict[str, str]]
    """The path and MD5 checksum of each file."""

    @property
    def digest(self) -> str:
        return _parse_digest(self.pointer)


def version_release(release_directory: Path, remote: str | None) -> ReleaseVersion:
    """Hash `release_directory`, and push it to `remote` unless that is None."""
    # A step has no checkout, so it uses a temporary repository.
    with tempfile.TemporaryDirectory(dir=release_directory.parent) as temporary_directory:
        root = Path(temporary_directory)
        (root / ".dvc").mkdir()
        shutil.copytree(release_directory, root / "data")
        # Hard links are safe here, since the cache and the copy are deleted together.
        (root / ".dvc" / "config").write_text("[cache]\ntype = hardlink,copy\n")
        with _open_repository(root, remote) as repository:
            (stage,) = repository.add(str(root / "data"))
            if remote:
                repository.push()
            manifest = json.loads(Path(stage.outs[0].cache_path).read_bytes())
        return ReleaseVersion((root / POINTER_FILE_NAME).read_text(), manifest)


def pull_release(pointer: str, remote: str, destination: Path) -> None:
    """Download the release that `pointer`, the text of a `data.dvc`, pins, and verify its checksums."""
    with tempfile.TemporaryDirectory(dir=destination.parent, prefix=".partial-") as temporary_directory:
        root = Path(temporary_directory)
        (root / ".dvc").mkdir()
        (root / POINTER_FILE_NAME).write_text(pointer)
        try:
            with _open_repository(root, remote) as repository:
                repository.pull()
        except OncolatentError as error:
            raise OncolatentError(
                f"The release {_parse_digest(pointer)} is missing from the DVC remote, or corrupt there. "
                f"Check that {get_variable_name('dvc_remote')} names the remote that the run used."
            ) from error
        (root / "data").rename(destination)


@contextmanager
def open_remote_file_system(remote: str) -> Iterator[tuple[FileSystem, str]]:
    """Yield the file system and root path of `remote`, for files other than releases that must outlive a step."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        Path(temporary_directory, ".dvc").mkdir()
        with _open_repository(Path(temporary_directory), remote) as repository:
            storage = repository.cloud.get_remote()
            yield storage.fs, storage.path


def pull_pinned_release(checkout: Path, simulated_only: bool = False) -> bool:
    """Update `checkout/data` to the release that `checkout/data.dvc` pins, and return whether it now holds it.

    The simulated release is in no remote, so it is regenerated. Files that are not pinned are never replaced.
    """
    from oncolatent.data.release import write_simulated_release

    pointer_path, data_directory = checkout / POINTER_FILE_NAME, checkout / "data"
    if not pointer_path.is_file() or not (checkout / ".dvc").is_dir():
        raise InputError(f"{checkout} has no {POINTER_FILE_NAME} and .dvc directory. Run this command in a checkout.")
    pinned_digest = _parse_digest(pointer_path.read_text())
    with tempfile.TemporaryDirectory() as temporary_directory:
        simulated_directory = Path(temporary_directory, "release")
        write_simulated_release(simulated_directory)
        pins_simulated_release = version_release(simulated_directory, None).digest == pinned_digest
        if simulated_only and not pins_simulated_release:
            return False
        with _open_repository(checkout, None) as repository:
            if not pins_simulated_release:
                repository.pull([str(pointer_path)])
                return True
            if data_directory.exists():
                data_copy = shutil.copytree(data_directory, Path(temporary_directory, "existing"))
                if version_release(data_copy, None).digest != pinned_digest:
                    if simulated_only:
                        return False
                    raise InputError(
                        f"{data_directory} is not the pinned release. Pin it with `dvc add data`, or move it."
                    )
            else:
                with write_atomically(data_directory) as temporary_path:
                    shutil.copytree(simulated_directory, temporary_path)
            repository.commit(str(pointer_path), force=True)
    return True


@contextmanager
def _open_repository(root: Path, remote: str | None) -> Iterator[Repo]:
    # By default DVC leaves an index under /var/tmp for every repository that it opens.
    with tempfile.TemporaryDirectory() as site_cache_directory:
        config: dict[str, Any] = {"core": {"no_scm": True, "site_cache_dir": site_cache_directory}}
        if remote:
            config["core"]["remote"] = "store"
            config["remote"] = {"store": {"url": remote, "verify": True}}
        try:
            with Repo(str(root), config=config) as repository:
                yield repository
        except DvcException as error:
            raise OncolatentError(f"DVC failed: {error}") from error


def _parse_digest(pointer: str) -> str:
    try:
        return str(yaml.safe_load(pointer)["outs"][0]["md5"]).removesuffix(".dir")
    except (yaml.YAMLError, LookupError, TypeError) as error:
        raise InputError(f"{POINTER_FILE_NAME} is corrupt. Restore it from git, or run `dvc add data`.") from error
