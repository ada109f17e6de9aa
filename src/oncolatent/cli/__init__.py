"""The `oncolatent` command line. Each command imports the library when it runs, so that `--help` stays fast."""

import logging
import os
import signal
import sys
import traceback
from typing import Annotated

import typer

from oncolatent import __version__
from oncolatent.cli import analyze, data, fetch, inference, kubeflow, registry, run, serve, train
from oncolatent.cli.input_protection import protect_inputs
from oncolatent.errors import InputError, OncolatentError
from oncolatent.redaction import redact_credentials

# These exit with status 2, like a usage error. Other failures exit with status 1.
_INPUT_ERRORS = (InputError, PermissionError, NotADirectoryError, FileExistsError)

app = typer.Typer(
    help="Train and serve generative models of cancer gene expression.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("run")(run.run_pipeline)
app.command("retrain")(run.retrain_models)
app.command("promote")(registry.promote_models)
app.command("rollback")(registry.roll_back_champions)
app.command("restore")(registry.restore_model)
app.command("prune")(registry.prune_workspace)
app.command("validate")(data.validate_data)
app.command("pull")(data.pull_release)
app.command("embed")(inference.embed_samples)
app.command("classify")(inference.classify_samples)
app.command("interpolate")(inference.interpolate_samples)
app.command("sample")(inference.generate_samples)
app.command("strip")(train.strip_model)
app.command("serve")(serve.serve_models)
app.command("dashboard")(serve.open_dashboard)
app.command("submit")(kubeflow.submit_pipeline)
app.command("schedule")(kubeflow.schedule_pipeline)
app.command("monitor")(kubeflow.monitor_schedule)
app.command("compile")(kubeflow.compile_pipeline)
app.add_typer(train.app, name="train")
app.add_typer(analyze.app, name="analyze")
app.add_typer(fetch.app, name="fetch")
protect_inputs(app)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        typer.echo(__version__)
        raise typer.Exit


@app.callback()
def _define_global_options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    pass


def main() -> None:
    """Run the command line, printing expected errors as one line without a traceback."""
    logger = logging.getLogger("oncolatent")
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    logger.propagate = False
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "WARNING")
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    # Raise KeyboardInterrupt on SIGTERM, so that child processes are terminated and temporary files are removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app()
    except (OncolatentError, OSError, MemoryError) as error:
        typer.echo(redact_credentials(f"Error: {str(error) or 'Out of memory.'}"), err=True)
        sys.exit(2 if isinstance(error, _INPUT_ERRORS) else 1)
    except Exception:
        # A library's message can quote a URL with its password, such as MLFLOW_TRACKING_URI.
        typer.echo(redact_credentials(traceback.format_exc()), err=True, nl=False)
        sys.exit(1)
