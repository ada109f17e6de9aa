"""Preparation of a workspace's MLflow database, which may have been moved, be outdated or be read-only."""

import os
import sqlite3
import tempfile
import threading
from contextlib import closing
from pathlib import Path

from oncolatent.errors import InputError
from oncolatent.lifecycle.schema_migration import migrate_database

EXPERIMENT_NAME = "oncolatent"

_BUSY_TIMEOUT_SECONDS = 30
# The (table, column) pairs in which MLflow's database stores absolute artifact URIs.
_ARTIFACT_URI_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


def is_writable(database: Path) -> bool:
    # SQLite creates its journal beside the database.
    return os.access(database, os.W_OK) and os.access(database.parent, os.W_OK)


def prepare_database(database: Path, artifact_directory: Path) -> Path:
    """Return a database with the installed MLflow's schema and with artifact URIs in `artifact_directory`.

    That is `database` itself or, if it is read-only, a copy that lasts as long as this process. Each call updates the
    copy, so a service with read access follows the promotions of another user.
    """
    try:
        if is_writable(database):
            _update_database(database, artifact_directory)
            return database
        with _private_copies_lock:
            if database not in _private_copies:
                _private_copies[database] = _PrivateCopy(database)
            return _private_copies[database].refresh(artifact_directory)
    except sqlite3.Error as error:
        raise InputError(f"{database} cannot be used: {error}.") from error


def remove_private_copies() -> None:
    """Delete the copies of read-only databases, for a process such as a server's worker that runs no exit handlers."""
    with _private_copies_lock:
        while _private_copies:
            _private_copies.popitem()[1].directory.cleanup()


class _PrivateCopy:
    """A writable copy of a read-only database."""

    def __init__(self, source: Path) -> None:
        self._source = source
        self.directory = tempfile.TemporaryDirectory(prefix="oncolatent-registry-")
        self._copied_state: tuple[int, int, int] | None = None

    def refresh(self, artifact_directory: Path) -> Path:
        """Return the path of the copy, after replacing its content if the source has changed."""
        path = Path(self.directory.name, self._source.name)
        status = self._source.stat()
        if (state := (status.st_ino, status.st_mtime_ns, status.st_size)) != self._copied_state:
            # SQLite's backup, unlike a file copy, is consistent during a write and visible to open connections.
            with (
                closing(sqlite3.connect(f"{self._source.as_uri()}?mode=ro", uri=True)) as source,
                closing(sqlite3.connect(path)) as copy,
            ):
                source.backup(copy)
            _update_database(path, artifact_directory)
            self._copied_state = state
        return path


_private_copies: dict[Path, _PrivateCopy] = {}
_private_copies_lock = threading.Lock()


def _update_database(database: Path, artifact_directory: Path) -> None:
    """Migrate `database`, and rewrite its artifact URIs if they point to a previous location of the workspace."""
    migrate_database(database)
    query = "SELECT artifact_location FROM experiments WHERE name = ?"
    with closing(sqlite3.connect(database, timeout=_BUSY_TIMEOUT_SECONDS)) as connection, connection:
        (experiment_uri,) = connection.execute(query, [EXPERIMENT_NAME]).fetchone() or ("",)
        old_uri, new_uri = experiment_uri.rpartition("/")[0], artifact_directory.as_uri()
        if old_uri == new_uri or not old_uri.endswith(f"/{artifact_directory.name}"):
            return
        for table, column in _ARTIFACT_URI_COLUMNS:
            connection.execute(
                f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                f"WHERE substr({column}, 1, length(:old)) = :old",
                {"old": f"{old_uri}/", "new": f"{new_uri}/"},
            )
