"""The BentoML APIs, called with BentoML's own client."""

import subprocess
import sys

import bentoml
import httpx
import numpy as np
import pytest
from bentoml.exceptions import BentoMLException

from oncolatent.lifecycle.workspace import Workspace
from oncolatent.serving.launcher import run_service

pytestmark = pytest.mark.usefixtures("bypass_proxy")


def test_bentoml_client_matches_library(server, ufdn, vae, held_out, cells):
    held_out.X[1] = 0
    samples = (held_out.var_names.tolist(), held_out.X, "counts")
    with bentoml.SyncHTTPClient(server.url) as client:
        embedded = client.embed(*samples, samples=held_out.obs_names.tolist())
        predictions = client.classify(*samples)
        interpolated = client.interpolate(*samples, to="GBM", source="SKCM", fraction=0.5)
        path = client.interpolate(*samples, to={"GBM": 0.5, "LUAD": 0.5}, fractions=[0.5, 1], top=5)
        cell_latent = client.embed(cells.var_names.tolist(), cells.X, "counts", model="vae")["latent"]
    assert embedded["samples"] == held_out.obs_names.tolist() and embedded["model"].startswith("oncolatent-ufdn/")
    np.testing.assert_array_equal(embedded["latent"], ufdn.embed(held_out).to_numpy(), strict=True)
    expected = ufdn.classify(held_out).astype(object)
    assert all(predictions[name] == column.where(column.notna(), None).tolist() for name, column in expected.items())
    np.testing.assert_array_equal(interpolated["values"], ufdn.interpolate(held_out, "GBM", "SKCM", 0.5).X, strict=True)
    expected_path = ufdn.journey(held_out, {"GBM": 0.5, "LUAD": 0.5}, [0.5, 1], top=5)
    np.testing.assert_array_equal(path["values"], expected_path.values)
    np.testing.assert_array_equal(cell_latent, vae.embed(cells))


def test_bentoml_apis_enforce_token_and_limits(model_directories, ufdn, held_out, tmp_path, monkeypatch):
    for name, value in {"TOKEN": "secret", "MAX_SAMPLES": "2", "MAX_BODY_MIB": "1"}.items():
        monkeypatch.setenv(f"ONCOLATENT_{name}", value)
    genes = held_out.var_names.tolist()

    def get_error(client, values):
        with pytest.raises(BentoMLException) as error:
            client.embed(genes, values, "counts")
        return error.value.error_code, str(error.value)

    with (
        run_service([str(model_directories / "ufdn")], Workspace.from_path(tmp_path)) as service,
        bentoml.SyncHTTPClient(service.url, token="secret") as client,
        bentoml.SyncHTTPClient(service.url, token="wrong") as unauthorized_client,
    ):
        latent = client.embed(genes, held_out.X[:2], "counts")["latent"]
        np.testing.assert_array_equal(latent, ufdn.embed(held_out[:2].copy()))
        assert get_error(unauthorized_client, held_out.X[:2])[0] == 401
        status_code, message = get_error(client, held_out.X[:3])
        assert status_code == 422 and "limit of 2 samples" in message
        assert get_error(client, np.ones((1, 250_000)))[0] == 413
        metrics = httpx.get(f"{service.url}/metrics", trust_env=False).text
    assert all(f'route="/embed",status="{status_code}"' in metrics for status_code in (200, 401, 422))


def list_imported_modules(*module_names):
    script = f"import sys, {', '.join(module_names)}; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_worker_imports_no_torch_mlflow_or_scikit_learn():
    modules = list_imported_modules("oncolatent.serving.service", "oncolatent.serving.api.app")
    assert "numpy" in modules and not {"torch", "mlflow", "sklearn"} & modules


def test_supervisor_imports_no_data_libraries():
    assert not {"anndata", "pandas", "scipy"} & list_imported_modules("oncolatent.serving.service")
