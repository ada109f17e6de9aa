"""From `oncolatent schedule` to an endpoint, with the images, real PostgreSQL, S3 and MLflow, and a simulated GDC."""

import copy
import json
import time
from importlib import metadata

import httpx
import numpy as np
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

import oncolatent
from oncolatent.lifecycle.registry.model_versions import download_model, find_champion
from oncolatent.lifecycle.remote_checkpoints import sync_checkpoint
from oncolatent.lifecycle.source_snapshot import compute_code_version
from oncolatent.lifecycle.tracking.client import create_client
from oncolatent.lifecycle.tracking.runs import find_jobs

from ..pipelines.kubeflow_api import FakeKubeflow
from ..pipelines.webhook import serve_webhook
from .backend import PipelineJob, StepFailedError
from .conftest import BUCKET
from .machine import MLFLOW_HOST, check_output, create_container, get_status, get_tool_path, wait_until

UFDN_NAME = "oncolatent-ufdn"
POST_REQUEST_SCRIPT = """
import json, os, sys, urllib.request
headers = {"Authorization": "Bearer " + os.environ["ONCOLATENT_TOKEN"], "Content-Type": "application/json"}
print(urllib.request.urlopen(urllib.request.Request(sys.argv[1], sys.stdin.buffer.read(), headers)).read().decode())
"""
LIST_PACKAGES_SCRIPT = (
    "import importlib.metadata as m, json; print(json.dumps({d.name: d.version for d in m.distributions()}))"
)


@pytest.mark.parametrize("target", ["cpu", "serving", "mlflow"])
def test_no_image_runs_as_root_and_only_the_training_image_has_torch(images, target):
    with create_container(images[target], {}) as (command_prefix, root_directory):
        assert check_output(*command_prefix, "id", "-u") == "10001"
        packages = json.loads(check_output(*command_prefix, "python3", "-c", LIST_PACKAGES_SCRIPT))
        for pattern in ("usr/bin/git", "opt/**/.git", "run/secrets/*"):
            assert not [*root_directory.glob(pattern)]
    version, _, build = metadata.version("torch").partition("+")
    expected_torch_version = f"{version}+cpu" if build else version
    assert packages.pop("torch", None) == (expected_torch_version if target == "cpu" else None)
    assert packages["numpy"] == metadata.version("numpy")


def test_checkpoint_persists_in_s3_after_an_interruption(s3_client):
    def count_checkpoints():
        return s3_client.list_objects_v2(Bucket=BUCKET, Prefix="dvc/checkpoints/")["KeyCount"]

    with pytest.raises(KeyboardInterrupt), sync_checkpoint(f"s3://{BUCKET}/dvc", UFDN_NAME) as checkpoint_path:
        checkpoint_path.write_bytes(b"partial training")
        wait_until(count_checkpoints, timeout_seconds=30)
        raise KeyboardInterrupt
    with sync_checkpoint(f"s3://{BUCKET}/dvc", UFDN_NAME) as checkpoint_path:
        assert checkpoint_path.read_bytes() == b"partial training"
    assert not count_checkpoints()


@pytest.fixture
def schedule(images, mlflow_url, s3_client, kubernetes_secrets, mirror, run_cli, log_directory, tmp_path):
    """Create a schedule. Yield a function that creates its next job, and the payloads that its webhook receives."""
    with FakeKubeflow("token", "research") as kubeflow, serve_webhook() as (webhook_url, webhook_payloads):
        secret = kubernetes_secrets["oncolatent"] | {"ONCOLATENT_WEBHOOK": webhook_url}
        (tmp_path / "token").write_text(kubeflow.token)
        settings = {
            "host": kubeflow.url,
            "namespace": kubeflow.namespace,
            "token_file": str(tmp_path / "token"),
            "pipeline_root": f"s3://{BUCKET}/kubeflow",
            "image": images["cpu"],
            "gpus": 0,
            "cpus": 1,
            "retries": 1,
            "mlflow_uri": mlflow_url.replace("127.0.0.1", MLFLOW_HOST),
            "dvc_remote": f"s3://{BUCKET}/dvc",
            "secrets": {"oncolatent": list(secret)},
            "parameters": {"mirror": mirror.url, "steps": 150},
        }
        (tmp_path / "cluster.yaml").write_text(yaml.safe_dump(settings))
        result = run_cli("schedule", "--config", tmp_path / "cluster.yaml")
        assert result.returncode == 0, result.stderr
        (recurring_run,) = kubeflow.resources["recurringruns"]

        def create_job(**parameter_overrides):
            job_definition = copy.deepcopy(recurring_run)
            job_definition["runtime_config"]["parameters"] |= parameter_overrides
            return PipelineJob(job_definition, {"oncolatent": secret}, s3_client, log_directory)

        yield create_job, webhook_payloads


@pytest.fixture
def admin_client(mlflow_url, kubernetes_secrets, s3_client, monkeypatch):
    """An MLflow client, in the environment of an administrator with a forwarded port."""
    monkeypatch.setenv("MLFLOW_TRACKING_URI", mlflow_url)
    monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "admin")
    monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", kubernetes_secrets["mlflow"]["ADMIN_PASSWORD"])
    monkeypatch.setenv("ONCOLATENT_DVC_REMOTE", f"s3://{BUCKET}/dvc")
    return create_client(mlflow_url)


def fetch_last_run_times(monitor_url):
    """Return the monitor's timestamps of the last "success" and the last "failure"."""
    families = text_string_to_metric_families(httpx.get(f"{monitor_url}/metrics", trust_env=False).text)
    return {family.name.split("_")[3]: family.samples[0].value for family in families}


def test_schedule_trains_once_per_release_and_the_service_loads_each_champion(
    schedule,
    start_deployment,
    mlflow_url,
    admin_client,
    kubernetes_secrets,
    postgres_variables,
    mirror,
    publish_samples,
    bulk,
    run_cli,
    tmp_path,
):
    create_job, webhook_payloads = schedule
    samples = bulk[:2]
    body = json.dumps({"genes": list(samples.var_names), "values": samples.X.tolist(), "units": "counts"})
    environment = {"MLFLOW_TRACKING_URI": mlflow_url.replace("127.0.0.1", "mlflow")}
    with (
        start_deployment("oncolatent", "/livez", **environment) as (service_url, command_prefix),
        start_deployment("monitor", "/metrics", **environment) as (monitor_url, _),
    ):

        def request_embedding():
            command = [*command_prefix, "python3", "-c", POST_REQUEST_SCRIPT, f"{service_url}/embed"]
            return json.loads(check_output(*command, input=body))

        assert get_status(f"{service_url}/readyz") == 503
        assert fetch_last_run_times(monitor_url) == {"success": 0, "failure": 0}

        in_first_release = np.arange(bulk.n_obs) % 4 > 0
        publish_samples(bulk[in_first_release])
        first_job = create_job()
        first_job.run()
        assert len(first_job.attempts) == len(set(first_job.attempts)) == len(first_job.pods)
        wait_until(lambda: get_status(f"{service_url}/readyz") == 200)
        wait_until(lambda: request_embedding()["model"] == f"{UFDN_NAME}/1")
        expected_latent = oncolatent.load(f"models:/{UFDN_NAME}/1").embed(samples)
        np.testing.assert_allclose(request_embedding()["latent"], expected_latent, atol=1e-4)
        assert get_status(f"{service_url}/genes") == 401

        mirror.release, start_time = "46.0", time.time()
        unchanged_job = create_job()
        unchanged_job.run()
        assert unchanged_job.attempts == ["check-source", "finish"]
        assert fetch_last_run_times(monitor_url)["success"] > start_time

        # The new pod has no files of the first release, and pulls them from the DVC remote.
        mirror.release, added_file_ids = "47.0", publish_samples(bulk[~in_first_release])
        mirror.downloaded_ids.clear()
        create_job().run()
        assert sorted(mirror.downloaded_ids) == sorted(added_file_ids.values())
        wait_until(lambda: request_embedding()["model"] == f"{UFDN_NAME}/2")

        assert run_cli("rollback").returncode == 0
        wait_until(lambda: request_embedding()["model"] == f"{UFDN_NAME}/1")

        # Status 404 fails at once, whereas the step would retry a server error for a minute.
        failing_job = create_job(mirror=f"{mirror.url}/absent")
        with pytest.raises(StepFailedError, match="check-source"):
            failing_job.run()
        assert failing_job.attempts == ["check-source", "check-source", "finish"]
        last_run_times = fetch_last_run_times(monitor_url)
        assert last_run_times["failure"] > last_run_times["success"]

    job_states = [job.fetch_state() for job in reversed(find_jobs(admin_client))]
    assert [state.name for state in job_states] == [
        "GDC 45.0: promoted",
        "GDC 46.0: unchanged",
        "GDC 47.0: rolled back",
        "gdc: stopped",
    ]
    assert {state.tags.code_version for state in job_states} == {compute_code_version()}
    assert [payload["status"] for payload in webhook_payloads] == ["succeeded", "succeeded", "failed"]
    result = run_cli("restore", f"models:/{UFDN_NAME}@champion", "--out", tmp_path / "restored")
    assert result.returncode == 0, result.stderr
    assert oncolatent.read(tmp_path / "restored/data/bulk/gdc_star_counts.h5ad").n_obs == in_first_release.sum()

    alias_url = f"{mlflow_url}/api/2.0/mlflow/registered-models/alias"
    alias = {"name": UFDN_NAME, "alias": "champion", "version": "2"}
    reader_credentials = tuple(kubernetes_secrets["mlflow-reader"].values())
    for credentials, expected_status in ((None, 401), (reader_credentials, 403)):
        assert httpx.post(alias_url, json=alias, auth=credentials, trust_env=False).status_code == expected_status

    dump_path = tmp_path / "dump"
    check_output(get_tool_path("pg_dump"), "--format=custom", "--file", dump_path, "mlflow", env=postgres_variables)
    check_output(get_tool_path("createdb"), "copy", env=postgres_variables)
    restore_options = ("--clean", "--if-exists", "--dbname=copy")
    check_output(get_tool_path("pg_restore"), *restore_options, dump_path, env=postgres_variables)
    environment = {"PGDATABASE": "copy", "MLFLOW_ARTIFACTS_DESTINATION": f"s3://{BUCKET}/mlflow"}
    with start_deployment("mlflow", "/health", **environment) as (restored_mlflow_url, _):
        client = create_client(restored_mlflow_url)
        model_directory = download_model(client, find_champion(client, UFDN_NAME), tmp_path)
        assert oncolatent.load(model_directory).cohorts == ["GBM", "LUAD", "SKCM"]
