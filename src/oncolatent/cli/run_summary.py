"""The summary that `run` and `retrain` print."""

import shlex
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from oncolatent.lifecycle.registry.names import DEFAULT_FAMILY, format_model_name

if TYPE_CHECKING:
    from oncolatent.pipelines.local.runner import CompletedRun, ModelResult

_BASELINE_NAMES = ("shift", "rotation", "pca")


def print_summary(result: CompletedRun, family: str, workspace_directory: Path | None) -> None:
    if result.is_simulated:
        typer.echo("\nTrained on SIMULATED data: these metrics show only that the pipeline works.")
    else:
        typer.echo("\nTrained on real data.")
    typer.echo(f"Release (DVC digest): {result.dvc_digest}")
    for model_name, model in result.models.items():
        _print_model_result(model_name, model)

    are_all_promoted = all(model.verdict == "promoted" for model in result.models.values())
    bento_warning = "" if are_all_promoted else " (it contains a model that was not promoted)"
    typer.echo(f"\nReports: {_format_path(result.report_directory)}")
    typer.echo(f"Bento:   {_format_path(result.bento_directory)}{bento_warning}")

    typer.echo("\nNext:")
    program = _get_program_name()
    workspace_option = f" --workspace {shlex.quote(str(workspace_directory))}" if workspace_directory else ""
    for command in _list_next_commands(result.models, family):
        typer.echo(f"  {program} {command}{workspace_option}")


def _print_model_result(model_name: str, model: ModelResult) -> None:
    state = "now champion" if model.verdict == "promoted" else model.verdict
    typer.echo(f"\n{model_name} version {model.version}, {state}: {model.reason}.")
    if model.disagreements_path:
        typer.echo(f"The contradicted samples: {_format_path(model.disagreements_path)}")
    typer.echo("On the test set:")
    # A name with a slash, such as "pca/reconstruction", belongs to a baseline or to a breakdown.
    for metric_name in sorted(name for name in model.metrics if "/" not in name):
        decimal_count = 0 if metric_name == "test_samples" else 3
        line = f"  {metric_name:26}{model.metrics[metric_name]:7.{decimal_count}f}"
        baseline_scores = [
            f"{baseline} {model.metrics[key]:.3f}"
            for baseline in _BASELINE_NAMES
            if (key := f"{baseline}/{metric_name}") in model.metrics
        ]
        typer.echo(f"{line}  ({', '.join(baseline_scores)})" if baseline_scores else line)


def _list_next_commands(models: Mapping[str, ModelResult], family: str) -> list[str]:
    verdicts = {model_name: model.verdict for model_name, model in models.items()}
    family_option = "" if family == DEFAULT_FAMILY else f" --family {family}"
    classifier_name = format_model_name(family, "ufdn")
    commands = []
    held_models = [model for model in models.values() if model.verdict == "held"]
    # A model that the gate held on its own evidence needs a review, not a command to paste.
    if held_models and all(model.has_passed for model in held_models):
        commands.append(f"promote{family_option}")
    if "promoted" in verdicts.values():
        commands.append(f"serve{family_option}")
    commands.append("dashboard")
    if verdicts.get(classifier_name) == "promoted":
        commands.append(f"classify models:/{classifier_name}@champion DATA --out predictions.csv")
    for model_name, model in models.items():
        if model.verdict == "rejected" and not model.has_champion:
            commands.append(f"promote models:/{model_name}/{model.version} --force")
    return commands


def _get_program_name() -> str:
    """Return "oncolatent", or the path of the running script if it is not on PATH."""
    script_path = Path(sys.argv[0])
    if script_path.name == "oncolatent" and not shutil.which("oncolatent"):
        return _format_path(script_path)
    return "oncolatent"


def _format_path(path: Path) -> str:
    """Quote `path` for a shell, relative to the working directory if it is inside it."""
    return shlex.quote(str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path))
