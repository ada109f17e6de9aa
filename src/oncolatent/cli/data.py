"""The commands `validate` and `pull`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import oncolatent
from oncolatent.cli import options
from oncolatent.errors import InputError


def validate_data(
    data_path: options.DataPath,
    report_path: Annotated[Path, Option("--out", help="The HTML report to write.")] = Path("validation.html"),
    matrix_kind: Annotated[
        str | None, Option("--kind", help="'bulk' or 'cells'. By default, 'bulk' if the data has cohort labels.")
    ] = None,
    previous_path: Annotated[
        Path | None, Option("--previous", help="The matrix of an earlier release, as the baseline for drift.")
    ] = None,
    labels_path: options.LabelsPath = None,
    units: options.Units = None,
    tx2gene_path: options.Tx2GenePath = None,
    layer: options.Layer = None,
    gene_axis: options.GeneAxis = None,
    ignored_names: options.IgnoredNames = None,
) -> None:
    """Validate data with Great Expectations, and write an HTML report."""
    if report_path.suffix != ".html":
        raise InputError(f"--out {report_path} must end in .html.")
    read_matrix = partial(
        oncolatent.read,
        units=units,
        labels=labels_path,
        tx2gene=tx2gene_path,
        layer=layer,
        genes_in=gene_axis,
        ignore=ignored_names or (),
    )
    samples = read_matrix(data_path)
    # Imported after reading, so that an unreadable file fails before the slow import of Great Expectations.
    from oncolatent.data.validation import runner
    from oncolatent.reports.validation import write_report

    previous_profile = None
    if previous_path:
        previous_samples = read_matrix(previous_path)
        previous_profile = runner.validate_data(previous_samples, "bulk").profile
        if previous_profile is None:
            raise InputError(f"--previous {previous_path} fails validation, so it cannot be the baseline for drift.")
    result = runner.validate_data(samples, matrix_kind, previous_profile)
    write_report([result], report_path)
    typer.echo(f"Wrote {report_path}.", err=True)
    result.raise_if_failed()
    for sample_name, reason in result.excluded_samples.items():
        typer.echo(f"Excluded {sample_name!r}: {reason}.")
    usable_count = samples.n_obs - len(result.excluded_samples)
    typer.echo(f"The {result.kind} data passed: {usable_count:,} of {samples.n_obs:,} samples are usable.")


def pull_release(
    simulated_only: Annotated[
        bool, Option("--simulated-only", help="Do nothing if the pinned release is real data.")
    ] = False,
) -> None:
    """In a checkout, update data/ to the release that data.dvc pins."""
    from oncolatent.lifecycle.dvc_store import pull_pinned_release

    if pull_pinned_release(Path.cwd(), simulated_only):
        typer.echo("data/ contains the pinned release.", err=True)
    else:
        typer.echo("data/ is reserved for real data and was not modified.", err=True)
