"""Starting the service as a child process."""

import ipaddress
import os
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from oncolatent.errors import InputError, format_names
from oncolatent.lifecycle.registry.model_uri import is_model_uri
from oncolatent.lifecycle.registry.names import CHAMPION_ALIAS, DEFAULT_FAMILY, list_registered_names, validate_family
from oncolatent.lifecycle.workspace import Workspace
from oncolatent.processes import LOOPBACK, claim_port, format_base_url, run_server
from oncolatent.serving.bento import build
from oncolatent.serving.settings import TOKEN_VARIABLE, validate_settings
from oncolatent.settings import get_variable_name

# BentoML opens Unix sockets under TMPDIR, and the length of a socket's path is limited.
_MAX_TMPDIR_LENGTH = 40


@dataclass(frozen=True)
class RunningService:
    url: str
    model_labels: list[str]
    process: subprocess.Popen[bytes]


@contextmanager
def run_service(
    models: Sequence[str],
    workspace: Workspace,
    host: str = LOOPBACK,
    port: int = 0,
    output: IO[bytes] | None = None,
    family: str = DEFAULT_FAMILY,
) -> Iterator[RunningService]:
    """Serve model directories and model URIs, or one bento, until the block exits.

    Without `models`, serve the champions of `family`. The service follows them, and every URI that names an alias.
    """
    host = LOOPBACK if host == "localhost" else host
    settings = validate_settings()
    if validate_family(family) != DEFAULT_FAMILY and models:
        raise InputError(f"--family {family} selects that family's champions. Specify either it or the models.")
    if not _parse_host(host).is_loopback and not settings.service_token.get_secret_value():
        raise InputError(f"Serving on {host} needs a token. Set {TOKEN_VARIABLE}, or serve on {LOOPBACK}.")
    port = claim_port(host, port)
    with tempfile.TemporaryDirectory(prefix="oncolatent-") as temporary_directory:
        working_directory = Path(temporary_directory)
        environment = {
            **os.environ,
            "BENTOML_HOME": str(working_directory / "home"),
            get_variable_name("workspace"): str(workspace.root),
        }
        listen_options = ["--host", host, "--port", str(port)]
        if len(models) == 1 and build.is_bento(Path(models[0])):
            bento_directory = Path(models[0]).resolve()
            model_labels = build.read_model_labels(bento_directory)
            command = ["bentoml", "serve", str(bento_directory), *listen_options]
        else:
            champion_uris, future_champion_uris = ([], []) if models else _find_champion_uris(workspace, family)
            models = models or champion_uris
            model_directories = build.collect_models(models, workspace, working_directory / "downloads")
            model_labels = list(model_directories)
            build.copy_service_module(working_directory)
            command = build.format_bentoml_command(["serve", build.SERVICE_TARGET, *listen_options], model_directories)
            if alias_uris := [uri for uri in (*models, *future_champion_uris) if is_model_uri(uri) and "@" in uri]:
                environment[get_variable_name("watched_model_uris")] = " ".join(alias_uris)
                environment[get_variable_name("are_aliases_resolved")] = "true"
        if settings.tracking_uri:
            environment[get_variable_name("tracking_uri")] = workspace.open_tracking_store()
        if len(environment.get("TMPDIR", "")) > _MAX_TMPDIR_LENGTH:
            del environment["TMPDIR"]
        url = format_base_url(host, port)
        with run_server(
            command, f"{url}/readyz", environment, working_directory, output, is_temporary_directory=True
        ) as process:
            yield RunningService(url, model_labels, process)


def _parse_host(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        raise InputError(f"The host must be an IP address, such as {LOOPBACK}, not {host!r}.") from None


def _find_champion_uris(workspace: Workspace, family: str) -> tuple[list[str], list[str]]:
    """Return the URIs of the existing champions, and of those that a later run may register."""
    # First, so that a missing workspace is reported without the delay of importing MLflow.
    tracking_uri = workspace.open_tracking_store()
    from oncolatent.lifecycle.registry.model_versions import find_champion, list_families
    from oncolatent.lifecycle.tracking.client import create_client

    client = create_client(tracking_uri)
    champions = {
        f"models:/{name}@{CHAMPION_ALIAS}": find_champion(client, name) for name in list_registered_names(family)
    }
    if not any(champions.values()):
        if other_families := [name for name in list_families(client) if name != family]:
            raise InputError(
                f"The model family {family!r} has no champion. Specify --family, one of {format_names(other_families)}."
            )
        raise InputError("There is no champion yet. Finish an `oncolatent run`, or specify a model to serve.")
    return [uri for uri in champions if champions[uri]], [uri for uri in champions if not champions[uri]]
