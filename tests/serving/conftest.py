import io
from dataclasses import dataclass
from pathlib import Path

import httpx
import numpy as np
import pytest
from starlette.testclient import TestClient

from oncolatent.lifecycle.workspace import Workspace
from oncolatent.serving.api.app import create_app, list_middleware
from oncolatent.serving.launcher import run_service
from oncolatent.serving.runtime import Runtime


def create_guarded_app(model_directories):
    """Return the FastAPI app with the service's middleware, serving both models as version 1."""
    app = create_app()
    app.state.runtime = Runtime({f"oncolatent-{kind}/1": model_directories / kind for kind in ("vae", "ufdn")})
    for middleware_class, options in reversed(list_middleware(app.state.runtime)):
        app.add_middleware(middleware_class, **options)
    return app


@pytest.fixture(scope="session")
def app(model_directories):
    app = create_guarded_app(model_directories)
    yield app
    app.state.runtime.close()


@pytest.fixture
def client(app):
    """A client that calls the app in this process. It opens no socket, whatever the URL."""
    return TestClient(app, base_url="http://127.0.0.1")


@pytest.fixture
def create_client(model_directories, monkeypatch):
    """A factory of in-process clients, each for a new app with settings such as MAX_SAMPLES=3."""
    apps = []

    def create_client(base_url="http://127.0.0.1", **settings):
        for name, value in settings.items():
            monkeypatch.setenv(f"ONCOLATENT_{name}", str(value))
        apps.append(create_guarded_app(model_directories))
        return TestClient(apps[-1], base_url=base_url)

    yield create_client
    for app in apps:
        app.state.runtime.close()


@dataclass(frozen=True)
class Server:
    url: str
    log_path: Path
    client: httpx.Client


@pytest.fixture(scope="session")
def server(model_directories, tmp_path_factory):
    """The BentoML service in a child process, on loopback."""
    directory = tmp_path_factory.mktemp("server")
    models = [str(model_directories / kind) for kind in ("vae", "ufdn")]
    with (
        (directory / "log").open("wb") as log_file,
        run_service(models, Workspace.from_path(directory), output=log_file) as service,
        httpx.Client(base_url=service.url, trust_env=False, timeout=60) as client,
    ):
        yield Server(service.url, directory / "log", client)
    assert service.process.poll() is not None


@pytest.fixture
def bypass_proxy(monkeypatch):
    """For clients that read proxy settings from the environment."""
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.setenv(name, "127.0.0.1")


@pytest.fixture(scope="session")
def build_body():
    def build_body(data, **options):
        return {"genes": data.var_names.tolist(), "values": data.X.tolist(), "units": "counts", **options}

    return build_body


@pytest.fixture(scope="session")
def encode_npy():
    def encode_npy(array):
        np.save(file := io.BytesIO(), array)
        return file.getvalue()

    return encode_npy
