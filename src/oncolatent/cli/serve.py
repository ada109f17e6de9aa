"""The commands `serve` and `dashboard`, which run a server until it is interrupted."""

import gc
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from oncolatent.cli import options
from oncolatent.cli.registry import Family
from oncolatent.errors import OncolatentError
from oncolatent.lifecycle.registry.names import DEFAULT_FAMILY

if TYPE_CHECKING:
    from subprocess import Popen


def serve_models(
    model_locations: Annotated[
        list[str] | None,
        Argument(metavar="[MODEL]...", help="Model directories, model URIs or one bento. By default, the champions."),
    ] = None,
    port: options.Port = 3000,
    host: Annotated[
        str, Option("--host", help="The IP address to listen on. A non-loopback address requires ONCOLATENT_TOKEN.")
    ] = "127.0.0.1",
    family: Family = DEFAULT_FAMILY,
    workspace_directory: options.WorkspaceDirectory = None,
) -> None:
    """Serve models over HTTP, with a web page. A model is reloaded when its alias changes."""
    # This process only imports, downloads and waits, so garbage collection would only delay the startup.
    gc.disable()
    from oncolatent.lifecycle.workspace import Workspace
    from oncolatent.serving.launcher import run_service

    workspace = Workspace.from_path(workspace_directory)
    with run_service(model_locations or [], workspace, host, port, family=family) as service:
        typer.echo(f"Serving {', '.join(service.model_labels)} at {service.url} (Ctrl-C stops it)")
        _wait_for_server(service.process)


def open_dashboard(
    port: options.Port = 5001,
    open_browser: Annotated[bool, Option("--browser/--no-browser", help="Open the UI in a browser.")] = True,
    workspace_directory: options.WorkspaceDirectory = None,
) -> None:
    """Open the MLflow UI for the workspace's runs."""
    from oncolatent.lifecycle.tracking.ui import open_in_browser, run_ui
    from oncolatent.lifecycle.workspace import Workspace

    with run_ui(Workspace.from_path(workspace_directory), port) as dashboard:
        typer.echo(f"The MLflow UI is at {dashboard.url}" + (" (Ctrl-C stops it)" if dashboard.process else ""))
        if open_browser:
            open_in_browser(dashboard.browser_url)
        if dashboard.process:
            _wait_for_server(dashboard.process)


def _wait_for_server(process: Popen[bytes]) -> None:
    with suppress(KeyboardInterrupt):
        if exit_code := process.wait():
            raise OncolatentError(f"The server stopped with exit code {exit_code}.")
