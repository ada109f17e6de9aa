import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from importlib import resources

import numpy as np
import pytest
from alembic import command as alembic_command
from alembic.config import Config
from mlflow.store.tracking.dbmodels.initial_models import Base as InitialSchema
from sqlalchemy import create_engine

import oncolatent
from oncolatent import InputError, OncolatentError
from oncolatent.lifecycle.schema_migration import migrate_database

# The schema of MLflow 3.12.
OLD_REVISION = "7d34483879f0"


def dump_database(path):
    with closing(sqlite3.connect(path)) as connection:
        return list(connection.iterdump())


def execute_sql(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


@pytest.fixture(scope="module")
def old_schema_template(tmp_path_factory):
    path = tmp_path_factory.mktemp("schema") / "mlflow.db"
    config = Config()
    config.set_main_option("script_location", str(resources.files("mlflow") / "store" / "db_migrations"))
    engine = create_engine(f"sqlite:///{path}")
    InitialSchema.metadata.create_all(engine)
    with engine.begin() as connection:
        config.attributes["connection"] = connection
        alembic_command.upgrade(config, OLD_REVISION)
    engine.dispose()
    return path


@pytest.fixture
def old_database(old_schema_template, tmp_path):
    return shutil.copyfile(old_schema_template, tmp_path / "mlflow.db")


def copy_rows(source, destination):
    """Copy the tables and columns that both schemas have."""
    query = "SELECT name FROM pragma_table_info(?1) INTERSECT SELECT name FROM pragma_table_info(?1, 'source')"
    with closing(sqlite3.connect(destination)) as connection, connection:
        connection.execute("ATTACH ? AS source", [str(source)])
        tables = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name != 'alembic_version'")
        for (table,) in tables.fetchall():
            if columns := ", ".join(f'"{name}"' for (name,) in connection.execute(query, [table])):
                connection.execute(f"INSERT OR REPLACE INTO {table} ({columns}) SELECT {columns} FROM source.{table}")


def test_champion_loads_from_old_schema_after_backup(
    create_job, workspace, old_database, ufdn, bulk, tmp_path, monkeypatch
):
    create_job(ufdn).run_gate()
    copy_rows(workspace.database, old_database)
    expected_dump = dump_database(old_database)
    root = shutil.copytree(workspace.root, tmp_path / "old-workspace")
    shutil.copyfile(old_database, root / "mlflow.db")
    monkeypatch.delenv("MLFLOW_TRACKING_URI")

    def load_champion(_):
        return oncolatent.load("models:/oncolatent-ufdn@champion", root)

    with ThreadPoolExecutor(2) as pool:
        for champion in pool.map(load_champion, range(2)):
            np.testing.assert_array_equal(champion.embed(bulk), ufdn.embed(bulk))
    (backup,) = root.glob("*.backup")
    assert backup.name == f"mlflow.db.{OLD_REVISION}.backup"
    assert dump_database(backup) == expected_dump
    assert not list(root.glob(".partial-*"))


def test_failed_migration_leaves_database_unchanged(old_database):
    execute_sql(old_database, "DROP TABLE trace_info")
    expected_dump = dump_database(old_database)
    with pytest.raises(OncolatentError, match=rf"could not migrate .*{OLD_REVISION}.*trace_info.*unchanged"):
        migrate_database(old_database)
    assert dump_database(old_database) == expected_dump


def test_unknown_revision_is_rejected(old_database):
    execute_sql(old_database, "UPDATE alembic_version SET version_num = 'ffffffffffff'")
    with pytest.raises(InputError, match=r"'ffffffffffff'.*upgrade oncolatent"):
        migrate_database(old_database)


def test_current_schema_is_not_modified(workspace):
    expected_bytes = workspace.database.read_bytes()
    migrate_database(workspace.database)
    assert workspace.database.read_bytes() == expected_bytes
    assert not list(workspace.root.glob("*.backup"))
