"""The MLflow UI for a workspace."""

import os
import subprocess
import sys
import tempfile
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx

from oncolatent.lifecycle.tracking.ui_proxy import HEALTH_PATH, KEY_PARAMETER, UiProxy, serve_proxy
from oncolatent.lifecycle.workspace import Workspace
from oncolatent.lifecycle.workspace_database import EXPERIMENT_NAME
from oncolatent.processes import LOOPBACK, claim_port, format_base_url, run_server
from oncolatent.redaction import remove_credentials
from oncolatent.settings import read_settings

_REQUEST_TIMEOUT_SECONDS = 120


@dataclass(frozen=True)
class Dashboard:
    url: str
    browser_url: str
    """Like `url`, but its key is valid only once."""
    process: subprocess.Popen[bytes] | None = None
    """None if a remote tracking server provides the UI."""


@contextmanager
def run_ui(workspace: Workspace, port: int) -> Iterator[Dashboard]:
    """Serve the UI on loopback until the block exits, unless the tracking store is a server that has one."""
    tracking_uri = workspace.open_tracking_store()
    if tracking_uri.startswith(("http://", "https://")):
        url = remove_credentials(tracking_uri)
        yield Dashboard(url, url)
        return
    port = claim_port(LOOPBACK, port)
    base_url = format_base_url(LOOPBACK, port)
    environment = {
        **os.environ,
        # Not a command-line argument, since a database URI may contain a password.
        "MLFLOW_BACKEND_STORE_URI": tracking_uri,
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_ALLOW_PICKLE_DESERIALIZATION": "false",
    }
    # Not under TMPDIR, because the length of a socket's path is limited. Only this user can enter the directory.
    with tempfile.TemporaryDirectory(prefix="oncolatent-", dir="/tmp") as temporary_directory:
        socket_path = Path(temporary_directory, "mlflow.sock")
        proxy = UiProxy(socket_path, port, read_settings().service_token.get_secret_value())
        # By default MLflow starts 16 processes, which use 3.5 GB. With --uds, it does not listen on the port.
        command = ["mlflow", "server", "--host", LOOPBACK, "--port", str(port), "--workers", "1"]
        command += ["--uvicorn-opts", f"--log-level warning --uds {socket_path}"]
        command += ["--artifacts-destination", str(workspace.artifact_directory)]
        ready_url = base_url + HEALTH_PATH
        with (
            serve_proxy(proxy),
            run_server(command, ready_url, environment, socket_path.parent, is_temporary_directory=True) as process,
        ):
            fragment = _fetch_run_table_fragment(base_url, proxy.key)
            url, browser_url = (
                f"{base_url}/?{KEY_PARAMETER}={key}{fragment}" for key in (proxy.key, proxy.create_single_use_key())
            )
            yield Dashboard(url, browser_url, process)


def open_in_browser(url: str) -> None:
    # Without a desktop, Python would start a text browser in the terminal and block until it exits.
    if sys.platform == "darwin" or os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"}:
        webbrowser.open(url)


def _fetch_run_table_fragment(base_url: str, key: str) -> str:
    """Return the URL fragment of the experiment's run table, since the UI's start page is for language models."""
    response = httpx.get(
        f"{base_url}/api/2.0/mlflow/experiments/get-by-name?experiment_name={EXPERIMENT_NAME}",
        headers={"Authorization": f"Bearer {key}"},
        timeout=_REQUEST_TIMEOUT_SECONDS,
        trust_env=False,
    )
    if not response.is_success:
        return ""
    experiment_id = response.json()["experiment"]["experiment_id"]
    return f"#/experiments/{experiment_id}/runs?workflowType=machine_learning"
