import shutil

import pytest

import oncolatent
from oncolatent import InputError
from oncolatent.cli import app
from oncolatent.lifecycle.promotion.manual import promote_models, roll_back_champions
from oncolatent.lifecycle.pruning import prune_workspace
from oncolatent.lifecycle.registry.model_versions import promote_version, set_version_tags
from oncolatent.lifecycle.registry.names import ModelVersionRef
from oncolatent.lifecycle.restore import restore_model
from oncolatent.lifecycle.tracking.tags import VersionTags


def measure_files(workspace):
    """Return the size of each inode in the workspace's directories."""
    statuses = (path.stat() for path in workspace.root.glob("*/**/*") if path.is_file())
    return {status.st_ino: status.st_size for status in statuses}


def test_prune_keeps_what_champion_rollback_and_restore_need(
    create_job, bulk_vae, bulk, client, workspace, tmp_path, capsys
):
    shared_file = tmp_path / "release" / "source" / "notes.txt"
    shared_file.parent.mkdir(parents=True)
    shared_file.write_text("In every release.")
    jobs = []
    # The third job failed before it registered a model.
    for index, verdict in enumerate(["promoted", "rejected", None, "promoted", "held"]):
        jobs.append(job := create_job(*[bulk_vae] * bool(verdict), release=bulk[index:].copy()))
        run_name = job.run.fetch_state().tags.launch
        (workspace.reports_directory / run_name).mkdir(parents=True)
        (workspace.reports_directory / run_name / "pipeline.log").write_text("log")
        for version in job.versions:
            bulk_vae.save(workspace.bentos_directory / run_name / "model")
            client.log_artifacts(job.run.id, workspace.bentos_directory / run_name, "bento")
            set_version_tags(client, version, VersionTags(verdict=verdict))
            if verdict == "promoted":
                promote_version(client, version)
    (workspace.reports_directory / "my notes").mkdir()

    def list_run_numbers():
        return sorted(path.name[-1] for path in workspace.reports_directory.iterdir())

    def restore_version(number):
        shutil.rmtree(tmp_path / "restored", ignore_errors=True)
        restore_model(f"models:/oncolatent-vae-bulk/{number}", workspace, tmp_path / "restored")
        return bulk.n_obs - oncolatent.read(tmp_path / "restored" / "data" / "bulk" / "bulk.h5ad").n_obs

    sizes = measure_files(workspace)
    app(["prune", "--keep", "0", "--unpromoted", "--workspace", str(workspace.root)], standalone_mode=False)
    assert "the versions oncolatent-vae-bulk/2\n" in capsys.readouterr().out
    assert measure_files(workspace) == sizes

    removals = prune_workspace(workspace, keep_count=0, unpromoted=False, dry_run=False)
    freed_size = sum(sizes.values()) - sum(measure_files(workspace).values())
    assert freed_size == sum(removal.byte_count for removal in removals) > 0
    assert list_run_numbers() == ["1", "4", "5", "s"]
    assert (len(list(workspace.dvc_store.rglob("*.dir"))), restore_version(2)) == (4, 1)
    assert not prune_workspace(workspace, keep_count=4, unpromoted=True, dry_run=False)

    prune_workspace(workspace, keep_count=0, unpromoted=True, dry_run=False)
    assert (
        len(list(workspace.dvc_store.rglob("*.dir"))) == len(list(workspace.root.glob("mlartifacts/*/models/*"))) == 3
    )
    with pytest.raises(InputError, match="no version 2"):
        restore_version(2)
    promote_models(workspace, "models:/oncolatent-vae-bulk/4", force=True)
    restored_versions = [roll_back_champions(workspace)[0].new for _ in range(2)]
    assert restored_versions == [ModelVersionRef("oncolatent-vae-bulk", number) for number in "31"]
    assert restore_version(1) == 0


def test_prune_rejects_shared_tracking_store(workspace, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/shared.db")
    with pytest.raises(InputError, match="other workspaces may share"):
        prune_workspace(workspace, keep_count=0, unpromoted=True, dry_run=False)
