"""The commands `run` and `retrain`, which run the pipeline locally and print a summary."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from oncolatent.cli import options
from oncolatent.cli.registry import Family
from oncolatent.cli.run_summary import print_summary
from oncolatent.errors import InputError
from oncolatent.lifecycle.registry.names import DEFAULT_FAMILY, validate_family

CellsPath = Annotated[Path | None, Option("--cells", help="Single cells. If omitted, the VAE trains on the bulk data.")]
CellUnits = Annotated[str | None, Option("--cell-units", help="Like --units, for --cells.")]
CellLayer = Annotated[str | None, Option("--cell-layer", help="Like --layer, for --cells.")]
StoreSamples = Annotated[
    bool, Option("--store-samples", help="Keep non-public training samples' names and coordinates in the UFDN.")
]
Transition = Annotated[
    str | None,
    Option("--transition", metavar="SKCM:GBM", help="Also run `analyze transition` on the test set's tumors."),
]
FullReport = Annotated[bool, Option("--full-report", help="Add the UFDN paper's Table 1 and UMAPs to the report.")]
AcceptDrift = Annotated[bool, Option("--accept-drift", help="Skip the drift check against the previous release.")]
Hold = Annotated[bool, Option("--hold", help="Hold a model that passes the gate until `oncolatent promote`.")]


def run_pipeline(
    data_path: Annotated[
        Path | None, Option("--data", help="Bulk samples or a release directory. If omitted, data is simulated.")
    ] = None,
    cells_path: CellsPath = None,
    labels_path: options.LabelsPath = None,
    units: options.Units = None,
    cell_units: CellUnits = None,
    layer: options.Layer = None,
    cell_layer: CellLayer = None,
    gene_axis: options.GeneAxis = None,
    ignored_names: options.IgnoredNames = None,
    gene_table_path: options.GeneTablePath = None,
    tx2gene_path: options.Tx2GenePath = None,
    covariates_path: options.CovariatesPath = None,
    batch_column: options.BatchColumn = None,
    transition: Transition = None,
    full_report: FullReport = False,
    preset: options.Preset = "default",
    seed: options.Seed = 0,
    step_count: options.StepCount = None,
    store_samples: StoreSamples = False,
    accept_drift: AcceptDrift = False,
    hold: Hold = False,
    family: Family = DEFAULT_FAMILY,
    workspace_directory: options.WorkspaceDirectory = None,
) -> None:
    """Run the whole Kubeflow pipeline locally."""
    parameters = {
        "family": validate_family(family),
        **_map_path_options(data_path, cells_path, labels_path, gene_table_path, tx2gene_path, covariates_path),
        **_map_reading_options(units, cell_units, layer, cell_layer, gene_axis, ignored_names),
        **_map_training_options(batch_column, preset, seed, step_count, store_samples),
        **_map_evaluation_options(transition, full_report, accept_drift, hold),
    }
    _execute_pipeline(parameters, workspace_directory)


def retrain_models(
    source: Annotated[
        str | None, Option("--source", help="'gdc' or 'xena'.", show_default="gdc, unless --data is given")
    ] = None,
    cohorts: options.GdcCohorts = "",
    mirror_url: options.MirrorUrl = "",
    data_path: Annotated[
        Path | None, Option("--data", help="Bulk samples or a release directory to use as the source.")
    ] = None,
    force: options.ForceTraining = False,
    hold: Hold = False,
    accept_drift: AcceptDrift = False,
    cells_path: CellsPath = None,
    labels_path: options.LabelsPath = None,
    units: options.Units = None,
    cell_units: CellUnits = None,
    layer: options.Layer = None,
    cell_layer: CellLayer = None,
    gene_axis: options.GeneAxis = None,
    ignored_names: options.IgnoredNames = None,
    gene_table_path: options.GeneTablePath = None,
    tx2gene_path: options.Tx2GenePath = None,
    covariates_path: options.CovariatesPath = None,
    batch_column: options.BatchColumn = None,
    transition: Transition = None,
    full_report: FullReport = False,
    preset: options.Preset = "default",
    seed: options.Seed = 0,
    step_count: options.StepCount = None,
    store_samples: StoreSamples = False,
    family: Family = DEFAULT_FAMILY,
    workspace_directory: options.WorkspaceDirectory = None,
) -> None:
    """Run the pipeline if the source files have changed, and promote models that pass the gate. Suitable for cron."""
    from oncolatent.pipelines.parameters import get_default_source
    from oncolatent.sources.release_sync import validate_source_options

    has_user_bulk = data_path is not None
    source = source or get_default_source(has_user_bulk)
    validate_source_options(source, mirror_url, cohorts, has_user_bulk)
    parameters = {
        "family": validate_family(family),
        "source": source,
        "cohorts": cohorts,
        "mirror": mirror_url,
        "if_changed": not force,
        **_map_path_options(data_path, cells_path, labels_path, gene_table_path, tx2gene_path, covariates_path),
        **_map_reading_options(units, cell_units, layer, cell_layer, gene_axis, ignored_names),
        **_map_training_options(batch_column, preset, seed, step_count, store_samples),
        **_map_evaluation_options(transition, full_report, accept_drift, hold),
    }
    _execute_pipeline(parameters, workspace_directory)


def _map_path_options(
    data_path: Path | None,
    cells_path: Path | None,
    labels_path: Path | None,
    gene_table_path: Path | None,
    tx2gene_path: Path | None,
    covariates_path: Path | None,
) -> dict[str, str]:
    """Map the input paths to pipeline parameters, as absolute paths. Raise InputError if one does not exist."""
    paths = {
        "data": data_path,
        "cells": cells_path,
        "labels": labels_path,
        "gene_table": gene_table_path,
        "tx2gene": tx2gene_path,
        "covariates": covariates_path,
    }
    for name, path in paths.items():
        if path and not path.exists():
            raise InputError(f"--{name.replace('_', '-')} {path}: no such file or directory.")
    return {name: str(path.absolute()) for name, path in paths.items() if path}


def _map_reading_options(
    units: str | None,
    cell_units: str | None,
    layer: str | None,
    cell_layer: str | None,
    gene_axis: str | None,
    ignored_names: list[str] | None,
) -> dict[str, str | None]:
    return {
        "units": units,
        "cell_units": cell_units,
        "layer": layer,
        "cell_layer": cell_layer,
        "genes_in": gene_axis,
        "ignore": "\n".join(ignored_names or ()),
    }


def _map_training_options(
    batch_column: str | None, preset: str, seed: int, step_count: int | None, store_samples: bool
) -> dict[str, Any]:
    """Validate the training options, and map them to pipeline parameters."""
    from oncolatent.models.training.config import validate_training_options

    validate_training_options(preset, step_count, seed)
    return {
        "batch": batch_column,
        "preset": preset,
        "seed": seed,
        "steps": step_count,
        "store_samples": store_samples,
    }


def _map_evaluation_options(
    transition: str | None, full_report: bool, accept_drift: bool, hold: bool
) -> dict[str, Any]:
    return {"transition": transition, "full_report": full_report, "accept_drift": accept_drift, "hold": hold}


def _execute_pipeline(parameters: Mapping[str, Any], workspace_directory: Path | None) -> None:
    """Run the pipeline and print its result. A parameter of None takes the pipeline's default."""
    start_time = time.monotonic()
    from oncolatent.lifecycle.workspace import Workspace
    from oncolatent.pipelines.local.runner import SkippedRun, run_pipeline_locally

    def print_progress(message: str) -> None:
        typer.echo(f"{time.monotonic() - start_time:5.0f} s  {message}", err=True)

    specified_parameters = {name: value for name, value in parameters.items() if value is not None}
    result = run_pipeline_locally(Workspace.from_path(workspace_directory), specified_parameters, print_progress)
    if isinstance(result, SkippedRun):
        typer.echo(
            f"Unchanged: the gate has already decided on these files ({result.earlier_run_name}). "
            "Use --force to retrain."
        )
    else:
        print_summary(result, parameters["family"], workspace_directory)
