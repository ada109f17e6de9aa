import httpx
import pytest

from oncolatent import InputError
from oncolatent.lifecycle.workspace import Workspace
from oncolatent.serving.launcher import run_service


def test_non_loopback_host_requires_token(tmp_path):
    with pytest.raises(InputError, match="needs a token"), run_service([], Workspace.from_path(tmp_path), "0.0.0.0"):
        pass


def test_port_in_use_is_reported(server, tmp_path):
    port = httpx.URL(server.url).port
    with pytest.raises(InputError, match="Cannot listen"), run_service([], Workspace.from_path(tmp_path), port=port):
        pass


def test_two_models_with_same_name_are_rejected(model_directories, tmp_path):
    models = [str(model_directories / "ufdn")] * 2
    with pytest.raises(InputError, match="named oncolatent-ufdn"), run_service(models, Workspace.from_path(tmp_path)):
        pass


@pytest.mark.parametrize(("name", "value"), [("MAX_SAMPLES", "0"), ("WATCH_SECONDS", "soon"), ("WATCH", "models:/a/3")])
def test_invalid_setting_is_named_before_server_starts(monkeypatch, tmp_path, name, value):
    monkeypatch.setenv(f"ONCOLATENT_{name}", value)
    with pytest.raises(InputError, match=f"ONCOLATENT_{name}[ =]"), run_service([], Workspace.from_path(tmp_path)):
        pass


def test_family_and_explicit_models_are_mutually_exclusive(tmp_path):
    with pytest.raises(InputError, match="--family"), run_service(["m"], Workspace.from_path(tmp_path), family="liver"):
        pass
