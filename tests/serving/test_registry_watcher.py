"""The service follows the champion alias, and keeps the current version after any failure."""

import io
import itertools
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest

import oncolatent
from oncolatent.lifecycle.tracking.client import create_client as create_mlflow_client
from oncolatent.lifecycle.workspace import Workspace
from oncolatent.models.ufdn.model import UFDN
from oncolatent.processes import LOOPBACK, claim_port, run_server
from oncolatent.serving.bento.build import SERVICE_TARGET, copy_service_module
from oncolatent.serving.launcher import run_service
from oncolatent.serving.model_store import LoadedModel

NAME = "oncolatent-ufdn"


@pytest.fixture(scope="module")
def versions(ufdn, training_samples):
    non_finite = UFDN(ufdn.metadata, ufdn.arrays | {"generator.1.bias": np.nan * ufdn.arrays["generator.1.bias"]})
    return {"1": ufdn, "2": oncolatent.train_ufdn(training_samples, seed=1, steps=2), "3": non_finite, "4": ufdn}


@pytest.fixture
def registry(versions, tmp_path):
    """A workspace whose champion is version 1, and its MLflow client. Version 3 is not finite, and 4 is truncated."""
    workspace = Workspace.from_path(tmp_path / "workspace")
    with workspace.lock_for_run():
        client = create_mlflow_client(workspace.open_tracking_store())
    client.create_registered_model(NAME)
    for version, model in versions.items():
        model.save(tmp_path / version / "artifacts" / "model")
        client.create_model_version(NAME, (tmp_path / version).as_uri())
    (tmp_path / "4" / "artifacts" / "model" / "weights.safetensors").write_bytes(b"truncated")
    client.set_registered_model_alias(NAME, "champion", "1")
    return workspace, client


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_promotion_rollback_and_failures_under_load(registry, versions, build_body, held_out, monkeypatch):
    (workspace, mlflow_client), data = registry, held_out[:3].copy()
    expected = {f"{NAME}/{version}": versions[version].interpolate(data, "LUAD").X for version in "12"}
    assert not np.allclose(*expected.values(), atol=0.01)
    monkeypatch.setenv("ONCOLATENT_WATCH_SECONDS", "1")
    stop_requested = threading.Event()

    def send_requests():
        """Return the sequence of versions that served the requests, without repeats."""
        labels = []
        while not stop_requested.wait(0.005):
            response = client.post("/interpolate", json=build_body(data, to="LUAD")).raise_for_status()
            labels.append(response.json()["model"])
            assert response.headers["oncolatent-model"] == labels[-1]
            np.testing.assert_allclose(response.json()["values"], expected[labels[-1]], atol=1e-4)
        return [label[-1] for label, _ in itertools.groupby(labels)]

    def get_current_version():
        return client.get("/genes").json()["model"][-1]

    def has_outcome(outcome):
        return f'registry_checks_total{{name="{NAME}",outcome="{outcome}"}}' in client.get("/metrics").text

    def promote_version(version):
        mlflow_client.set_registered_model_alias(NAME, "champion", version)

    log_path = workspace.root / "log"
    with (
        log_path.open("wb") as log_file,
        run_service([], workspace, output=log_file) as service,
        httpx.Client(base_url=service.url, trust_env=False, timeout=60) as client,
        ThreadPoolExecutor(3) as pool,
    ):
        futures = [pool.submit(send_requests) for _ in range(3)]
        try:
            promote_version("2")
            wait_until(lambda: get_current_version() == "2")
            assert client.post("/embed", json=build_body(data, model=f"{NAME}/1")).json()["model"] == f"{NAME}/1"
            for version in "34":
                promote_version(version)
                wait_until(lambda: f"{NAME}/{version} cannot be served" in log_path.read_text())  # noqa: B023
            moved_database = workspace.database.rename(workspace.root / "moved")
            wait_until(lambda: has_outcome("unreachable"))
            assert has_outcome("broken") and get_current_version() == "2" and client.get("/readyz").is_success
            moved_database.rename(workspace.database)
            promote_version("1")
            wait_until(lambda: get_current_version() == "1")
            time.sleep(0.5)
        finally:
            stop_requested.set()
        assert [future.result() for future in futures] == [["1", "2", "1"]] * 3


def test_non_finite_model_is_rejected_before_server_starts(versions, tmp_path):
    versions["3"].save(tmp_path / "model")
    with (
        pytest.raises(oncolatent.InputError, match="not all finite"),
        run_service([str(tmp_path / "model")], Workspace.from_path()),
    ):
        pass


def test_npy_request_never_gets_wrong_gene_order(create_client, encode_npy, ufdn, training_samples, tmp_path):
    client = create_client()
    model_store = client.app.state.runtime.model_store
    data = training_samples[:2, ufdn.metadata.genes].copy()

    def activate_version(version, model):
        model.save(tmp_path / version)
        model_store.activate_model(LoadedModel(f"{NAME}/{version}", tmp_path / version))

    def post_array(query=""):
        return client.post(f"/npy/embed?units=counts{query}", content=encode_npy(data.X))

    activate_version("2", oncolatent.train_ufdn(training_samples[:, 1:].copy(), steps=1))
    assert post_array().headers["oncolatent-model"] == f"{NAME}/1"
    np.testing.assert_array_equal(np.load(io.BytesIO(post_array().content)), ufdn.embed(data))
    activate_version("3", ufdn)
    assert post_array().headers["oncolatent-model"] == f"{NAME}/3"
    assert post_array(f"&model={NAME}/1").status_code == 422
    activate_version("4", UFDN(ufdn.metadata.model_copy(update={"genes": ufdn.metadata.genes[::-1]}), ufdn.arrays))
    model_store.unload_idle_models(60)
    assert post_array().status_code == 409 and post_array(f"&model={NAME}/3").status_code == 200
    model_store.unload_idle_models(0)
    queries = ("", f"&model={NAME}/3", f"&model={NAME}/4")
    assert [post_array(query).status_code for query in queries] == [409, 422, 200]


def test_service_is_not_ready_with_stale_model(registry, model_directories, monkeypatch):
    """The service starts with the model of version 1, and watches an alias that points to version 2."""
    workspace, mlflow_client = registry
    mlflow_client.set_registered_model_alias(NAME, "champion", "2")
    monkeypatch.setenv("ONCOLATENT_WATCH", f"models:/{NAME}@champion")
    with run_service([str(model_directories / "ufdn")], workspace) as service:
        assert httpx.get(f"{service.url}/genes", trust_env=False).json()["model"] == f"{NAME}/2"


def test_service_without_models_loads_champion(registry, tmp_path):
    """This is how the serving image runs."""
    copy_service_module(tmp_path)
    environment = {
        **os.environ,
        "BENTOML_HOME": str(tmp_path / "home"),
        "ONCOLATENT_WORKSPACE": str(registry[0].root),
        "ONCOLATENT_WATCH": f"models:/{NAME}@champion models:/oncolatent-vae@champion",
    }
    port = claim_port(LOOPBACK, 0)
    url = f"http://{LOOPBACK}:{port}"
    with run_server(["bentoml", "serve", SERVICE_TARGET, "--port", str(port)], f"{url}/readyz", environment, tmp_path):
        assert httpx.get(f"{url}/genes", trust_env=False).json()["model"] == f"{NAME}/1"
