import os
import shutil
import stat
from pathlib import Path

import pytest

from oncolatent import InputError, load
from oncolatent.lifecycle.promotion.manual import roll_back_champions
from oncolatent.lifecycle.registry.model_uri import resolve_model_uri
from oncolatent.lifecycle.registry.model_versions import set_champion_alias
from oncolatent.lifecycle.workspace import Workspace
from oncolatent.serving.registry_watcher import RegistryWatcher


def test_concurrent_run_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/external.db")
    workspace = Workspace.from_path(tmp_path / "workspace")
    with workspace.lock_for_run() as temporary_directory:
        with pytest.raises(InputError, match="Another run"), workspace.lock_for_run():
            pass
        assert temporary_directory.is_dir()
    assert not temporary_directory.exists() and not workspace.database.exists()


def test_loading_from_absent_workspace_creates_nothing(tmp_path):
    with pytest.raises(InputError, match="holds no runs yet"):
        load("models:/oncolatent-ufdn@champion", tmp_path / "absent")
    assert not list(tmp_path.iterdir())


def test_later_format_version_is_rejected(tmp_path):
    (tmp_path / "workspace.json").write_text('{"format_version": 99}')
    with pytest.raises(InputError, match="Upgrade"):
        Workspace.from_path(tmp_path).open_tracking_store()


@pytest.mark.parametrize(
    ("initial_mode", "expected_mode"), [(None, 0o700), (0o755, 0o700), (0o750, 0o750), (0o2775, 0o2770)]
)
def test_workspace_is_not_accessible_to_other_users(tmp_path, initial_mode, expected_mode):
    root = tmp_path / "workspace"
    if initial_mode:
        (root / "mlartifacts").mkdir(parents=True)
        root.chmod(initial_mode)
    Workspace.from_path(root).ensure_exists()
    assert stat.S_IMODE(root.stat().st_mode) == expected_mode


def test_directory_with_other_files_keeps_its_mode_and_the_stores_are_private(workspace):
    (workspace.root / "notes.txt").touch()
    workspace.root.chmod(0o755)
    with workspace.lock_for_run() as temporary_directory:
        paths = [workspace.database, workspace.artifact_directory, workspace.dvc_store, temporary_directory]
        assert not any(path.stat().st_mode & 0o077 for path in paths)
    assert stat.S_IMODE(workspace.root.stat().st_mode) == 0o755


def test_files_of_killed_saves_are_removed(workspace):
    abandoned = [".partial-a/mlflow.db", "bentos/.partial-b/download/weights", "dvc-store/files/md5/ab/.c.tmp"]
    kept = ["dvc-store/files/md5/ab/cd", "dvc-store/checkpoints/oncolatent-ufdn/checkpoint"]
    for path in (workspace.root / name for name in abandoned + kept):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("content")
    workspace.remove_abandoned_files()
    assert [name for name in abandoned + kept if (workspace.root / name).exists()] == kept


def test_moved_read_only_workspace_loads_and_follows_promotions(
    create_job, bulk_vae, client, workspace, tmp_path, monkeypatch
):
    versions = [create_job(bulk_vae).versions[0] for _ in range(2)]
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    read_only = Workspace.from_path(shutil.copytree(workspace.root, tmp_path / "read-only"))
    shutil.rmtree(workspace.artifact_directory)
    # File modes do not restrict root, so the test replaces the check and verifies that nothing is written.
    monkeypatch.setattr(os, "access", lambda path, mode: not (mode & os.W_OK and "read-only" in os.fspath(path)[-20:]))
    for version in versions:
        set_champion_alias(client, version)
        shutil.copyfile(workspace.database, read_only.database)
        assert resolve_model_uri(f"models:/{version.name}@champion", read_only)[1] == version
        assert load(version.uri, read_only.root).latent_dim == bulk_vae.latent_dim
        assert read_only.database.read_bytes() == workspace.database.read_bytes()
    with pytest.raises(InputError, match="is read-only"):
        roll_back_champions(read_only)
    private_copy = Path(read_only.open_tracking_store().removeprefix("sqlite:///"))
    assert private_copy.is_file()
    RegistryWatcher(None, {}, print).stop()
    assert not private_copy.exists()
