"""`retrain` for a named family in one workspace, over successive releases of a loopback GDC mirror."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import oncolatent
from oncolatent import InputError
from oncolatent.lifecycle.promotion.decision_log import read_decisions
from oncolatent.lifecycle.registry.model_versions import find_champion
from oncolatent.lifecycle.tracking.client import create_client
from oncolatent.lifecycle.tracking.runs import find_jobs
from oncolatent.lifecycle.workspace import Workspace


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_successive_releases_with_promotion_rejection_rollback_and_restore(
    run_cli_in_process, mirror, publish_samples, bulk, tmp_path
):
    def retrain_on_release(release, *options, step_count=100):
        mirror.release = release
        mirror.downloaded_ids.clear()
        return run_cli_in_process("retrain", "--mirror", mirror.url, "--family", "pan", "--steps", step_count, *options)

    def get_champion_versions():
        return [find_champion(client, name).version for name in ("pan-ufdn", "pan-vae-bulk")]

    in_first_release = (bulk.obs["cohort"] != "LUAD").to_numpy() & (np.arange(bulk.n_obs) % 4 > 0)
    first_file_ids = publish_samples(bulk[in_first_release])
    mirror.faults.update(files=["throttle", "empty"], data=["disconnect", "corrupt", "error"])
    assert retrain_on_release("45.0").count("now champion") == 2
    workspace = Workspace.from_path()
    client = create_client(workspace.open_tracking_store())
    first_release_files = read_files(workspace.get_source_directory("gdc", "pan"))

    assert retrain_on_release("46.0").startswith("Unchanged")
    assert (mirror.downloaded_ids, get_champion_versions()) == ([], ["1", "1"])

    # As in a new pod, the files of the first release exist only in the DVC remote.
    shutil.rmtree(workspace.get_source_directory("gdc").parent)
    added_file_ids = publish_samples(bulk[~in_first_release])
    assert retrain_on_release("47.0").count("is not worse than version 1") == 2
    assert sorted(mirror.downloaded_ids) == sorted(added_file_ids.values())
    assert get_champion_versions() == ["2", "2"]
    assert oncolatent.load("models:/pan-ufdn@champion").cohorts == ["GBM", "LUAD", "SKCM"]
    ufdn_decision, _ = read_decisions(find_jobs(client)[0])
    assert ufdn_decision.champion.version == "1"
    accuracy = ufdn_decision.metrics["cohort_accuracy"]
    assert accuracy["champion"] == accuracy["champion_data/champion"] == 1

    # All checksums are valid, but the gene order of one cohort is reversed.
    valid_hits = dict(mirror.hits)
    corrupt_samples = bulk[(bulk.obs["cohort"] == "GBM").to_numpy()].copy()
    corrupt_samples.X = corrupt_samples.X[:, ::-1].copy()
    for sample_name in publish_samples(corrupt_samples):
        del mirror.hits[(first_file_ids | added_file_ids)[sample_name]]
    with pytest.raises(InputError, match=r"a mean profile shift .* in cohorts 'GBM'"):
        retrain_on_release("48.0")
    assert get_champion_versions() == ["2", "2"]

    mirror.hits = valid_hits
    assert "pan-ufdn version 3, rejected: reconstruction" in retrain_on_release("48.1", "--force", step_count=1)
    assert get_champion_versions()[0] == "2"

    assert "pan-ufdn version 1 is champion" in run_cli_in_process("rollback", "pan-ufdn")
    assert retrain_on_release("48.2").startswith("Unchanged")
    assert get_champion_versions()[0] == "1"

    restored = tmp_path / "restored"
    restored.mkdir()
    run_cli_in_process("restore", "models:/pan-ufdn@champion", "--out", restored)
    assert read_files(restored / "data") == first_release_files
    assert (restored / "code/oncolatent/errors.py").read_bytes() == Path(oncolatent.errors.__file__).read_bytes()
    assert oncolatent.load(restored / "model").metadata.release_digest in (restored / "data.dvc").read_text()
    assert json.loads((restored / "run.json").read_text())["training"]["parameters"]["steps"] == "100"

    job_names = [job.fetch_state().name.removeprefix("pan, ") for job in reversed(find_jobs(client))]
    assert job_names[:4] == [
        "GDC 45.0: promoted",
        "GDC 46.0: unchanged",
        "GDC 47.0: ufdn rolled back, vae-bulk promoted",
        "GDC 48.0: stopped",
    ]
    assert "rejected" in job_names[4]
