"""The workspace: a directory with the embedded MLflow and DVC stores, reports, logs and bentos."""

import json
import logging
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from oncolatent.atomic_write import check_writable, remove_abandoned_writes, write_atomically
from oncolatent.errors import InputError
from oncolatent.lifecycle.registry.names import DEFAULT_FAMILY
from oncolatent.lifecycle.workspace_database import EXPERIMENT_NAME, is_writable, prepare_database
from oncolatent.settings import read_settings

FORMAT_VERSION = 1

_MARKER_FILE_NAME = "workspace.json"
_LOCK_FILE_NAME = ".oncolatent-lock"
_TEMPORARY_DIRECTORY_NAME = ".oncolatent-scratch"
_DIRECTORY_NAMES = ("mlartifacts", "dvc-store", "reports", "bentos", "sources", "annotation")
_OWNED_NAME_PREFIXES = (*_DIRECTORY_NAMES, _MARKER_FILE_NAME, "mlflow.db", ".gitignore", ".oncolatent-", ".partial-")

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Workspace:
    """The paths of a workspace. Constructing one neither reads nor creates files."""

    root: Path

    @classmethod
    def from_path(cls, directory: str | PathLike[str] | None = None) -> "Workspace":
        """Return the workspace in `directory`, else in ONCOLATENT_WORKSPACE, else in `./workspace`."""
        return cls(Path(directory or read_settings().workspace or "workspace").expanduser().resolve())

    @property
    def database(self) -> Path:
        return self.root / "mlflow.db"

    @property
    def artifact_directory(self) -> Path:
        return self.root / "mlartifacts"

    @property
    def annotation_directory(self) -> Path:
        return self.root / "annotation"

    @property
    def reports_directory(self) -> Path:
        """It has a subdirectory for each local run, as does `bentos_directory`."""
        return self.root / "reports"

    @property
    def bentos_directory(self) -> Path:
        return self.root / "bentos"

    @property
    def model_directories(self) -> list[Path]:
        """The directories that contain copies of models, starting with the registry's."""
        return [
            *self.artifact_directory.glob("*/models"),
            *self.artifact_directory.glob("*/*/artifacts/bento"),
            self.bentos_directory,
        ]

    @property
    def dvc_store(self) -> Path:
        return self.root / "dvc-store"

    @property
    def dvc_remote(self) -> str:
        """ONCOLATENT_DVC_REMOTE, else the workspace's own store, as a URL or an absolute path."""
        remote = read_settings().dvc_remote or str(self.dvc_store)
        return remote if "://" in remote else str(Path(remote).resolve())

    def find_annotation(self) -> Path | None:
        """Return the annotation directory, or None if nothing has been downloaded into it."""
        return self.annotation_directory if any(self.annotation_directory.glob("[!.]*")) else None

    def get_source_directory(self, source_name: str, family: str = DEFAULT_FAMILY) -> Path:
        """Return the directory of the release that was last downloaded from `source_name` for `family`."""
        # Families can select different cohorts, and would then replace each other's downloads.
        return self.root / "sources" / (source_name if family == DEFAULT_FAMILY else f"{source_name}.{family}")

    def open_tracking_store(self, for_writing: bool = False) -> str:
        """Prepare the MLflow store for use, and return its tracking URI.

        A store that MLFLOW_TRACKING_URI names is not modified. Otherwise this migrates the workspace's database to
        the installed MLflow's schema, and rewrites its artifact URIs if the workspace was moved or copied. For a
        read-only workspace, the URI is that of a private copy, and `for_writing` raises InputError.
        """
        if external_uri := read_settings().tracking_uri:
            # Make a SQLite path absolute, since steps and servers have other working directories.
            database_path = external_uri.removeprefix("sqlite:///")
            return external_uri if database_path == external_uri else f"sqlite:///{Path(database_path).absolute()}"
        self._validate_root()
        if not self.database.is_file():
            raise InputError(
                f"{self.root} holds no runs yet. Start with `oncolatent run`, or specify another --workspace."
            )
        if for_writing and not is_writable(self.database):
            raise InputError(f"{self.root} is read-only. Run this command as a user who can write to it.")
        return f"sqlite:///{prepare_database(self.database, self.artifact_directory)}"

    def ensure_exists(self) -> "Workspace":
        """Create the root directory if necessary, deny other users access, and return this workspace."""
        if self.root.is_file():
            raise InputError(f"{self.root} is a file. Specify a directory as the workspace.")
        self._validate_root()
        check_writable(self.root / _MARKER_FILE_NAME)
        if not self.root.exists() or not any(self.root.iterdir()):
            self.root.mkdir(parents=True, exist_ok=True)
            (self.root / ".gitignore").write_text("*\n")
        self._restrict_access()
        return self

    @contextmanager
    def lock_for_run(self) -> Iterator[Path]:
        """Create the workspace if necessary, lock it against other runs, and yield a temporary directory."""
        from filelock import FileLock, Timeout

        self.ensure_exists()
        try:
            lock = FileLock(self.root / _LOCK_FILE_NAME).acquire(blocking=False)
        except Timeout:
            raise InputError(f"Another run is using {self.root}. Wait for it, or use another --workspace.") from None
        temporary_directory = self.root / _TEMPORARY_DIRECTORY_NAME
        with lock:
            # A killed run does not remove its temporary directory.
            shutil.rmtree(temporary_directory, ignore_errors=True)
            temporary_directory.mkdir(mode=0o700)
            try:
                self._initialize_stores()
                self._restrict_access()
                yield temporary_directory
            finally:
                shutil.rmtree(temporary_directory, ignore_errors=True)

    def remove_abandoned_files(self) -> None:
        """Remove the temporary files of killed processes. The caller holds the lock, and has opened the store."""
        for directory in (self.root, self.bentos_directory, self.annotation_directory):
            remove_abandoned_writes(directory)
        # DVC uploads to a temporary name beside the object or checkpoint.
        for pattern in ("files/md5/*/.*.tmp", "checkpoints/*/.*.tmp"):
            for path in self.dvc_store.glob(pattern):
                path.unlink(missing_ok=True)

    def _restrict_access(self) -> None:
        """Make the workspace private, since it holds patients' data and their names."""
        is_dedicated = all(path.name.startswith(_OWNED_NAME_PREFIXES) for path in self.root.iterdir())
        if is_dedicated and not self.root.stat().st_mode & stat.S_ISVTX:
            _remove_public_access(self.root)
        elif self.root.stat().st_mode & stat.S_IRWXO:
            # The mode of a directory with other content, such as a home directory, is not this package's to change.
            for name in _DIRECTORY_NAMES:
                (self.root / name).mkdir(exist_ok=True)
            for path in (*(self.root / name for name in _DIRECTORY_NAMES), *self.root.glob(f"{self.database.name}*")):
                _remove_public_access(path)

    def _initialize_stores(self) -> None:
        marker_path = self.root / _MARKER_FILE_NAME
        if not marker_path.exists():
            with write_atomically(marker_path) as temporary_path:
                temporary_path.write_text(json.dumps({"format_version": FORMAT_VERSION}) + "\n")
        if self.database.exists() or read_settings().tracking_uri:
            return
        from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

        # Creating the tables takes seconds, and MLflow cannot open a partially created database.
        with write_atomically(self.database) as temporary_path:
            store = SqlAlchemyStore(f"sqlite:///{temporary_path}", self.artifact_directory.as_uri())
            store.create_experiment(EXPERIMENT_NAME)
            store.engine.dispose()

    def _validate_root(self) -> None:
        if set("?%") & set(str(self.root)):
            raise InputError(
                f"{self.root} cannot be a workspace: MLflow's SQLite URI cannot contain '?' or '%'. "
                "Choose another path."
            )
        marker_path = self.root / _MARKER_FILE_NAME
        if not marker_path.exists():
            return
        try:
            version = json.loads(marker_path.read_bytes())["format_version"]
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{marker_path} is corrupt, or does not belong to an oncolatent workspace.") from error
        if version != FORMAT_VERSION:
            raise InputError(
                f"{self.root} has format version {version}, and this release reads {FORMAT_VERSION}. "
                "Upgrade oncolatent."
            )


def _remove_public_access(path: Path) -> None:
    """Restrict a world-accessible `path` to its owner and, if the setgid bit marks it as shared, to its group."""
    # Only its owner can change a mode, and a mounted volume may belong to another user.
    with suppress(PermissionError, FileNotFoundError):
        mode = stat.S_IMODE(path.stat().st_mode)
        is_shared = (path if path.is_dir() else path.parent).stat().st_mode & stat.S_ISGID
        if mode & stat.S_IRWXO:
            path.chmod(mode & ~stat.S_IRWXO if is_shared else mode & stat.S_IRWXU)


@contextmanager
def open_step_workspace(for_writing: bool = False) -> Iterator[Workspace]:
    """Yield the workspace for a step's downloads: ONCOLATENT_WORKSPACE or, in a pod without it, a temporary one.

    With `for_writing`, a temporary one also replaces a read-only one, since a pod's downloads are only a cache.
    """
    with tempfile.TemporaryDirectory() as temporary_directory:
        workspace = Workspace.from_path(read_settings().workspace or temporary_directory)
        if for_writing:
            try:
                workspace.ensure_exists()
            except InputError as error:
                logger.warning("%s The downloads are not kept for the next run.", error)
                workspace = Workspace.from_path(temporary_directory)
        yield workspace
