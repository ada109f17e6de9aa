import httpx
import psutil
import pytest

from oncolatent.lifecycle.tracking.ui import run_ui
from oncolatent.lifecycle.workspace import Workspace
from oncolatent.lifecycle.workspace_database import EXPERIMENT_NAME


def test_dashboard_serves_only_authenticated_requests_of_its_own_origin(workspace, client, monkeypatch):
    monkeypatch.setenv("ONCOLATENT_TOKEN", "the-token")
    experiment_id = client.get_experiment_by_name(EXPERIMENT_NAME).experiment_id
    run_id = client.create_run(experiment_id).info.run_id
    client.log_text(run_id, "patient-1", "samples.txt")
    artifact_path = f"/get-artifact?path=samples.txt&run_uuid={run_id}"
    create_path, new_model = "/ajax-api/2.0/mlflow/registered-models/create", {"name": "new"}

    with run_ui(workspace, 0) as dashboard:
        origin = dashboard.url.partition("/?")[0]
        assert httpx.URL(dashboard.url).fragment.startswith(f"/experiments/{experiment_id}/runs")
        server = psutil.Process(dashboard.process.pid)
        assert not [address for process in (server, *server.children(True)) for address in process.net_connections()]

        with httpx.Client(base_url=origin, trust_env=False, timeout=60) as browser:
            for path in (artifact_path, "/", "/?key=", "/?key=ü", f"/health/..{artifact_path}"):
                assert browser.get(path).status_code == 401
            assert browser.post(create_path, json=new_model).status_code == 401
            assert browser.get(artifact_path, headers={"Authorization": "Bearer the-token"}).text == "patient-1"

            for url, expected_statuses in ((dashboard.browser_url, [200, 401]), (dashboard.url, [200, 200])):
                assert [httpx.get(url, trust_env=False).status_code for _ in range(2)] == expected_statuses
            assert "MLflow" in browser.get(dashboard.url).text
            assert browser.get(artifact_path).text == "patient-1"

            # A browser also sends the cookie for a page on another port.
            for headers in ({"Origin": "http://localhost:8888"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}):
                assert browser.get(artifact_path, headers=headers).status_code == 403
                assert browser.post(create_path, json=new_model, headers=headers).status_code == 403
            assert not client.search_registered_models()
            assert browser.post(create_path, json=new_model, headers={"Origin": origin}).status_code == 200
    with pytest.raises(httpx.ConnectError):
        httpx.get(origin, trust_env=False)


def test_url_of_a_remote_dashboard_has_no_password(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "https://me:word@mlflow.example/team")
    with run_ui(Workspace.from_path(tmp_path), 0) as dashboard:
        assert dashboard.url == dashboard.browser_url == "https://mlflow.example/team"
