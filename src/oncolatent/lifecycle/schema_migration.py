"""Migration of a workspace's SQLite database to the schema of the installed MLflow."""

import logging
import re
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from functools import cache
from importlib import resources
from pathlib import Path

from oncolatent.atomic_write import write_atomically
from oncolatent.errors import InputError, OncolatentError

# Long enough to wait for another process that is migrating the same database.
_LOCK_TIMEOUT_SECONDS = 600

logger = logging.getLogger(__name__)


def migrate_database(database: Path) -> None:
    """Back up and upgrade `database` if its schema is older than the installed MLflow's.

    MLflow's migrations are not transactional, so they run on a copy, which replaces the contents of `database` in
    one transaction. A failure or a kill at any point leaves `database` unchanged.
    """
    try:
        with closing(sqlite3.connect(database, timeout=_LOCK_TIMEOUT_SECONDS, autocommit=True)) as connection:
            if _read_outdated_revision(connection, database) is None:
                return
            # This mode holds the lock until the connection closes, so no write falls between the copy and the swap.
            connection.executescript("BEGIN EXCLUSIVE; PRAGMA locking_mode = EXCLUSIVE; COMMIT")
            # Another process may have migrated the database while this one waited for the lock.
            if revision := _read_outdated_revision(connection, database):
                _upgrade_schema(connection, database, revision)
    except sqlite3.Error as error:
        raise InputError(f"{database} cannot be used: {error}.") from error


def _read_outdated_revision(connection: sqlite3.Connection, database: Path) -> str | None:
    """Return the schema revision of `database`, or None if it is the installed MLflow's latest."""
    (revision,) = connection.execute("SELECT max(version_num) FROM alembic_version").fetchone()
    latest, *earlier = _list_revisions()
    if revision == latest:
        return None
    if revision not in earlier:
        raise InputError(
            f"{database} has the schema revision {revision!r}, which the installed MLflow does not know. "
            "A later MLflow probably wrote it: upgrade oncolatent and MLflow."
        )
    return str(revision)


@cache
def _list_revisions() -> list[str]:
    """Return the installed MLflow's schema revisions, latest first."""
    from alembic.script import ScriptDirectory

    scripts = ScriptDirectory(str(resources.files("mlflow") / "store" / "db_migrations"))
    return [script.revision for script in scripts.walk_revisions()]


def _upgrade_schema(connection: sqlite3.Connection, database: Path, revision: str) -> None:
    backup = database.with_name(f"{database.name}.{revision}.backup")
    logger.warning("Migrating %s to the installed MLflow's schema. Backup: %s", database, backup)
    with write_atomically(backup) as temporary_path:
        _copy_database(connection, temporary_path)
    with tempfile.TemporaryDirectory(dir=database.parent, prefix=".partial-") as temporary_directory:
        copy = Path(temporary_directory, database.name)
        _copy_database(connection, copy)
        upgrade = subprocess.run(
            [sys.executable, "-m", "mlflow", "db", "upgrade", f"sqlite:///{copy}"],
            # No file in the user's working directory may shadow a module.
            cwd=temporary_directory,
            capture_output=True,
            text=True,
            check=False,
        )
        if upgrade.returncode:
            exceptions = re.findall(r"^[\w.]+(?:Error|Exception): .*", upgrade.stderr, re.MULTILINE)
            cause = exceptions[-1] if exceptions else f"exit status {upgrade.returncode}"
            raise OncolatentError(
                f"MLflow could not migrate {database} from the schema revision {revision!r} ({cause}). "
                "The database is unchanged."
            )
        with closing(sqlite3.connect(copy)) as migrated:
            migrated.backup(connection)


def _copy_database(source: sqlite3.Connection, destination: Path) -> None:
    with closing(sqlite3.connect(destination)) as copy:
        source.backup(copy)
