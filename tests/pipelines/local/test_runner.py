"""The whole pipeline, run once on simulated data. Each test uses a copy of that run's workspace."""

import shutil
import signal
import subprocess
import sys

import httpx
import mlflow
import numpy as np
import psutil
import pytest

import oncolatent
from oncolatent import processes, watchdog
from oncolatent.data.io.write import write_result
from oncolatent.data.simulation import simulate_bulk
from oncolatent.lifecycle.registry.model_versions import find_champion
from oncolatent.lifecycle.tracking.client import create_client
from oncolatent.lifecycle.tracking.runs import find_jobs
from oncolatent.lifecycle.workspace import Workspace
from oncolatent.serving.launcher import run_service

CHAMPION_URI = "models:/oncolatent-ufdn@champion"


@pytest.fixture
def workspace(pipeline_run, tmp_path):
    workspace_directory, _ = pipeline_run
    return Workspace.from_path(shutil.copytree(workspace_directory, tmp_path / "workspace"))


@pytest.fixture
def client(workspace):
    return create_client(workspace.open_tracking_store())


@pytest.fixture(scope="module")
def samples():
    return simulate_bulk()[:3].copy()


def get_latest_job(client):
    return find_jobs(client)[0]


def get_champion_version(client, model_name="oncolatent-ufdn"):
    return find_champion(client, model_name).version


def test_summary_has_metrics_next_commands_and_simulation_notice(pipeline_run):
    _, result = pipeline_run
    assert all(text in result.stdout for text in ("SIMULATED", "cohort_accuracy", "serve", "now champion"))
    assert "Warning" not in result.stderr
    assert "Read simulated_counts.tsv" in result.stderr and "Read bulk.h5ad" not in result.stderr


def test_workspace_is_private_and_stores_each_model_once(pipeline_run):
    root, _ = pipeline_run
    assert not root.stat().st_mode & 0o077
    inodes = [path.stat().st_ino for path in root.rglob("weights.safetensors")]
    assert (len(inodes), len(set(inodes))) == (6, 2)


def test_mlflow_records_provenance_metrics_and_reports(client, workspace, tmp_path):
    job = get_latest_job(client)
    state = job.fetch_state()
    assert state.status == "FINISHED"
    assert state.tags.dvc_digest in job.download_artifact("release/data.dvc", tmp_path).read_text()
    assert state.tags.code_version.startswith(f"{oncolatent.__version__}+")
    assert "passed" in job.download_artifact("validation/report.html", tmp_path).read_text()

    model_runs = job.find_children()
    assert model_runs.keys() == {"oncolatent-ufdn", "oncolatent-vae"}
    ufdn_run, vae_run = model_runs["oncolatent-ufdn"], model_runs["oncolatent-vae"]
    assert client.get_run(ufdn_run.id).data.params["steps"] == "40"
    assert len(client.get_metric_history(ufdn_run.id, "loss/reconstruction")) == 40
    assert ufdn_run.download_artifact("evaluation/figures/arrival.pdf", tmp_path).read_bytes().startswith(b"%PDF")
    assert vae_run.download_artifact("cells/cells.tsv", tmp_path).read_text().count("SIMCELL") == 600
    assert len([*workspace.root.glob("reports/*/cells/report.html")]) == 1

    metadata = oncolatent.load(CHAMPION_URI, workspace.root).metadata
    logged_metrics = ufdn_run.fetch_state().metrics
    test_metrics = {name: value for name, value in logged_metrics.items() if not name.startswith(("loss/", "gate/"))}
    assert metadata.metrics == test_metrics
    assert metadata.metrics["cohort_accuracy"] > 0.95
    assert metadata.simulated
    assert metadata.release_digest == state.tags.dvc_digest
    assert not [path for path in workspace.root.rglob("*") if path.suffix in (".pkl", ".pickle", ".pt")]


def test_mlflow_pyfunc_model_matches_the_library(workspace, samples, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", workspace.open_tracking_store())
    monkeypatch.setenv("MLFLOW_ALLOW_PICKLE_DESERIALIZATION", "false")
    # MLflow adds the model's code directory to sys.path.
    monkeypatch.setattr(sys, "path", sys.path.copy())
    pyfunc_model = mlflow.pyfunc.load_model(CHAMPION_URI)
    translated = pyfunc_model.predict(samples.to_df(), params={"method": "interpolate", "to": "SIM2"})
    np.testing.assert_allclose(translated, oncolatent.load(CHAMPION_URI).interpolate(samples, "SIM2").X, atol=1e-5)


def test_bento_serves_on_loopback_without_the_workspace(workspace, samples, tmp_path):
    expected = oncolatent.load(CHAMPION_URI, workspace.root).embed(samples)
    bento_directory = next((workspace.root / "bentos").iterdir()).rename(tmp_path / "bento")
    shutil.rmtree(workspace.root)
    port = processes.claim_port(processes.LOOPBACK, 0)
    url = f"http://127.0.0.1:{port}"
    command = ["bentoml", "serve", str(bento_directory), "--port", str(port)]
    environment = {"BENTOML_HOME": str(tmp_path), "BENTOML_DO_NOT_TRACK": "true"}
    with processes.run_server(command, f"{url}/readyz", environment, tmp_path) as server:
        body = {"genes": samples.var_names.tolist(), "values": samples.X.tolist(), "units": "counts"}
        response = httpx.post(f"{url}/embed", json=body, trust_env=False).json()
        connections = psutil.Process(server.pid).net_connections()
    np.testing.assert_allclose(response["latent"], expected, atol=1e-5)
    assert {connection.laddr.ip for connection in connections if connection.status == "LISTEN"} == {"127.0.0.1"}


def test_failed_validation_stops_the_run_before_training(run_cli, workspace, client, bulk, tmp_path):
    bulk.X[3, 0] = -5
    # kfp's task handler would rewrite "python3" in this path.
    write_result(bulk, tmp_path / "python3.h5ad")
    result = run_cli("run", "--data", tmp_path / "python3.h5ad", "--workspace", workspace.root)
    assert result.returncode == 2
    assert "Traceback" not in result.stderr
    assert "negative values in samples 'TCGA-00-0003-01A'; negative values in genes 'ACTB'" in result.stderr
    job = get_latest_job(client)
    assert (job.fetch_state().status, job.find_children(), get_champion_version(client)) == ("FAILED", {}, "1")


def test_interrupted_run_terminates_its_steps_and_keeps_the_champion(workspace, client):
    command = [sys.executable, "-m", "oncolatent", "run", "--steps", "5", "--workspace", str(workspace.root)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert any("Smoke-testing" in line for line in process.stderr)
        child_processes = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGTERM)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 130
    assert not any(map(watchdog._is_alive, child_processes))
    job = get_latest_job(client)
    assert job.fetch_state().status == "KILLED"
    assert job.find_children()["oncolatent-ufdn"].fetch_state().tags.model_version == "2"
    with run_service([], workspace) as service:
        assert httpx.get(f"{service.url}/genes", trust_env=False).json()["model"] == "oncolatent-ufdn/1"


def test_retraining_on_user_files_replaces_the_simulated_champion(
    run_cli_in_process, workspace, client, bulk, tmp_path
):
    labels = bulk.obs.pop("cohort")
    bulk.X[0] = 0
    bulk.write_h5ad(tmp_path / "counts.h5ad")
    labels.to_csv(tmp_path / "labels.csv", index_label="sample")
    retrain_command = ("retrain", "--data", "counts.h5ad", "--labels", "labels.csv", "--steps", 60)
    with pytest.raises(oncolatent.InputError, match="The transition names 'BRCA'"):
        run_cli_in_process(*retrain_command, "--transition", "skcm:BRCA")

    summary = run_cli_in_process(*retrain_command, "--hold", "--batch", "status", "--transition", "skcm:GBM")
    assert "promote" in summary.partition("Next:")[2]
    assert "From SKCM to GBM" in next(workspace.root.glob("reports/*/transition/report.html")).read_text()
    split_table = get_latest_job(client).download_artifact("split/bulk.tsv", tmp_path).read_text()
    assert f"{bulk.obs_names[0]}\tset aside" in split_table
    assert get_champion_version(client) == "1"

    run_cli_in_process("promote")
    assert (get_champion_version(client), get_champion_version(client, "oncolatent-vae-bulk")) == ("2", "1")
    assert oncolatent.load("models:/oncolatent-vae-bulk@champion").metadata.batches == ["normal", "tumor"]
    assert run_cli_in_process(*retrain_command).startswith("Unchanged")

    bulk[::2].write_h5ad(tmp_path / "counts.h5ad")
    with pytest.raises(oncolatent.InputError, match="lost since the last release"):
        run_cli_in_process(*retrain_command)
