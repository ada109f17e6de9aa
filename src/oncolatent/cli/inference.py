"""The commands `embed`, `classify`, `interpolate` and `sample`, which apply a model and write one file."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

import oncolatent
from oncolatent.cli import options
from oncolatent.cli.inputs import GeneLengthsPath, load_model, load_ufdn, read_data
from oncolatent.data.io.write import check_output_path, describe_output_formats, write_result

if TYPE_CHECKING:
    from anndata import AnnData
    from pandas import DataFrame

    from oncolatent.models.base import Model

OutputPath = Annotated[Path, Option("--out", help=f"The output file: {describe_output_formats()}.")]
TargetMixture = Annotated[str, Option("--to", help="The target cohort, or a mixture such as GBM=0.5,LUAD=0.5.")]


def embed_samples(
    model_location: options.ModelLocation,
    data_path: options.DataPath,
    output_path: OutputPath,
    units: options.Units = None,
    alignment_cohort: options.AlignmentCohort = None,
    labels_path: options.LabelsPath = None,
    gene_table_path: options.GeneTablePath = None,
    tx2gene_path: options.Tx2GenePath = None,
    layer: options.Layer = None,
    gene_axis: options.GeneAxis = None,
    ignored_names: options.IgnoredNames = None,
    gene_lengths_path: GeneLengthsPath = None,
    subset_conditions: options.SubsetConditions = None,
    keep_all_barcodes: options.KeepAllBarcodes = False,
    workspace_directory: options.WorkspaceDirectory = None,
) -> None:
    """Write each sample's latent coordinates."""
    from oncolatent.models.base import append_reason_column

    model = load_model(model_location, workspace_directory, gene_lengths_path)
    check_output_path(output_path)
    samples = read_data(
        data_path, units, labels_path, gene_table_path, tx2gene_path, layer, gene_axis, ignored_names, keep_all_barcodes
    )
    aligned = _align_samples(model, samples, alignment_cohort)
    selected = oncolatent.subset(aligned, subset_conditions or ())
    source = selected if aligned is samples else oncolatent.subset(samples, subset_conditions or ())
    _write_output(append_reason_column(model.embed(selected)), output_path, source)


def classify_samples(
    model_location: options.ModelLocation,
    data_path: options.DataPath,
    output_path: OutputPath,
    units: options.Units = None,
    alignment_cohort: options.AlignmentCohort = None,
    labels_path: options.LabelsPath = None,
    gene_table_path: options.GeneTablePath = None,
    tx2gene_path: options.Tx2GenePath = None,
    layer: options.Layer = None,
    gene_axis: options.GeneAxis = None,
    ignored_names: options.IgnoredNames = None,
    gene_lengths_path: GeneLengthsPath = None,
    workspace_directory: options.WorkspaceDirectory = None,
) -> None:
    """Write each sample's predicted cohort and status, three candidates, and the reason if it is unknown."""
    from oncolatent.models.ufdn.classifier import UNKNOWN

    model = load_ufdn(model_location, workspace_directory, gene_lengths_path)
    check_output_path(output_path)
    samples = read_data(data_path, units, labels_path, gene_table_path, tx2gene_path, layer, gene_axis, ignored_names)
    predictions = model.classify(_align_samples(model, samples, alignment_cohort))
    _write_output(predictions, output_path, samples)
    if alignment_cohort:
        typer.echo("Predictions are made before alignment, so --align-to did not change them.", err=True)
    if unknown_count := (predictions["cohort"] == UNKNOWN).sum():
        cohorts = ", ".join(model.cohort_names)
        typer.echo(f"Unknown: {unknown_count:,} (see unknown_reason). The model can name: {cohorts}.", err=True)


def interpolate_samples(
    model_location: options.ModelLocation,
    data_path: options.DataPath,
    output_path: OutputPath,
    target_mixture: TargetMixture,
    source_cohort: Annotated[
        str | None, Option("--from", help="The source cohort. By default, each sample's label or else its prediction.")
    ] = None,
    fraction: Annotated[
        float, Option("--fraction", help="The position between the source (0) and the target (1).")
    ] = 1.0,
    keep_residual: Annotated[
        bool, Option("--residual/--no-residual", help="Transport the residual that the network does not reconstruct.")
    ] = True,
    units: options.Units = None,
    alignment_cohort: options.AlignmentCohort = None,
    labels_path: options.LabelsPath = None,
    gene_table_path: options.GeneTablePath = None,
    tx2gene_path: options.Tx2GenePath = None,
    layer: options.Layer = None,
    gene_axis: options.GeneAxis = None,
    ignored_names: options.IgnoredNames = None,
    gene_lengths_path: GeneLengthsPath = None,
    workspace_directory: options.WorkspaceDirectory = None,
) -> None:
    """Translate samples toward another cohort, and write their expression."""
    from oncolatent.models.ufdn.interpolation import parse_mixture

    model = load_ufdn(model_location, workspace_directory, gene_lengths_path)
    check_output_path(output_path)
    samples = read_data(data_path, units, labels_path, gene_table_path, tx2gene_path, layer, gene_axis, ignored_names)
    aligned = _align_samples(model, samples, alignment_cohort)
    result = model.interpolate(aligned, parse_mixture(target_mixture), source_cohort, fraction, keep_residual)
    _write_output(result, output_path, samples)


def generate_samples(
    model_location: options.ModelLocation,
    output_path: OutputPath,
    target_mixture: TargetMixture,
    sample_count: Annotated[int, Option("--count", help="The number of profiles.")] = 100,
    seed: Annotated[int, Option("--seed", help="The random seed. The same seed gives the same profiles.")] = 0,
    status: Annotated[str, Option("--status", help="The tissue to generate: 'tumor' or 'normal'.")] = "tumor",
    workspace_directory: options.WorkspaceDirectory = None,
) -> None:
    """Write new profiles of a cohort, generated by the UFDN."""
    from oncolatent.models.ufdn.interpolation import parse_mixture

    model = load_ufdn(model_location, workspace_directory)
    _write_output(model.sample(sample_count, parse_mixture(target_mixture), seed, status), output_path)


def _align_samples(model: Model, samples: AnnData, alignment_cohort: str | None) -> AnnData:
    if not alignment_cohort:
        return samples
    from oncolatent.models.ufdn.model import require_ufdn

    return require_ufdn(model).align(samples, alignment_cohort)


def _write_output(result: AnnData | DataFrame, output_path: Path, source: AnnData | None = None) -> None:
    from oncolatent.analysis.usability import require_usable_sample

    table = getattr(result, "obs", result)
    reasons = table["unusable_reason"].tolist() if "unusable_reason" in table else [""]
    require_usable_sample(table.index.tolist(), reasons)
    write_result(result, output_path, source=source)
    unusable_count = sum(map(bool, reasons))
    note = f", of which {unusable_count:,} without values (see unusable_reason)" if unusable_count else ""
    typer.echo(f"Wrote {output_path}: {len(result):,} samples{note}.", err=True)
