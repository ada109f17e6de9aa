"""The commands `analyze samples`, `analyze transition` and `analyze cells`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import oncolatent
from oncolatent.cli import options
from oncolatent.cli.inputs import GeneLengthsPath, load_model, load_ufdn, read_data

app = typer.Typer(help="Write a report with its tables and figures.", no_args_is_help=True, rich_markup_mode=None)

OutputDirectory = Annotated[Path, Option("--out", help="The output directory.")]


@app.command("samples")
def analyze_samples(
    model_location: options.ModelLocation,
    data_path: options.DataPath,
    output_directory: OutputDirectory,
    covariates_path: options.CovariatesPath = None,
    alignment_cohort: options.AlignmentCohort = None,
    labels_path: options.LabelsPath = None,
    units: options.Units = None,
    gene_table_path: options.GeneTablePath = None,
    tx2gene_path: options.Tx2GenePath = None,
    layer: options.Layer = None,
    gene_axis: options.GeneAxis = None,
    ignored_names: options.IgnoredNames = None,
    gene_lengths_path: GeneLengthsPath = None,
    workspace_directory: options.WorkspaceDirectory = None,
) -> None:
    """Report each bulk sample's likely origin and the genes behind it, with a map and covariates."""
    from oncolatent.analysis import own_samples as analysis
    from oncolatent.data.io.read import read_covariates
    from oncolatent.reports import own_samples as report

    report.check_output_directory(output_directory)
    model = load_ufdn(model_location, workspace_directory, gene_lengths_path)
    samples = read_data(data_path, units, labels_path, gene_table_path, tx2gene_path, layer, gene_axis, ignored_names)
    covariates = read_covariates(covariates_path, samples) if covariates_path else None
    result = analysis.analyze_samples(model, samples, covariates, alignment_cohort)
    report.write_report(model, result, output_directory)
    _print_findings(report.summarize_findings(result), output_directory)


@app.command("transition")
def analyze_transition(
    model_location: options.ModelLocation,
    data_path: options.DataPath,
    source_cohort: Annotated[str, Option("--from", help="The source cohort, whose tumors in DATA are translated.")],
    target_cohort: Annotated[str, Option("--to", help="The target cohort.")],
    output_directory: OutputDirectory,
    reference_path: Annotated[
        Path | None,
        Option("--reference", help="Real tumors of the target cohort, read with DATA's options.", show_default="DATA"),
    ] = None,
    annotation_paths: Annotated[
        list[Path] | None,
        Option(
            "--annotation",
            help="A directory, or a file (repeatable): OBO with gene2go or GAF, GMT, or a gene table.",
            show_default="the workspace's files from `fetch annotation`",
        ),
    ] = None,
    rank: Annotated[
        int | None, Option("--rank", help="The number of metagenes.", show_default="the elbow of the error curve")
    ] = None,
    held_out_only: Annotated[
        bool, Option("--held-out", help="Exclude the patients that the model was trained on.")
    ] = False,
    seed: Annotated[int, Option("--seed", help="The random seed that initializes the factorization.")] = 0,
    labels_path: options.LabelsPath = None,
    units: options.Units = None,
    gene_table_path: options.GeneTablePath = None,
    tx2gene_path: options.Tx2GenePath = None,
    layer: options.Layer = None,
    gene_axis: options.GeneAxis = None,
    ignored_names: options.IgnoredNames = None,
    gene_lengths_path: GeneLengthsPath = None,
    workspace_directory: options.WorkspaceDirectory = None,
) -> None:
    """Find the genes, metagenes and GO terms that change when tumors are translated to another cohort."""
    from oncolatent.analysis.transition import analyze as analysis
    from oncolatent.lifecycle.workspace import Workspace
    from oncolatent.reports import transition as report

    report.check_output_directory(output_directory)
    model = load_ufdn(model_location, workspace_directory, gene_lengths_path)
    samples = read_data(data_path, units, labels_path, gene_table_path, tx2gene_path, layer, gene_axis, ignored_names)
    reference = None
    if reference_path:
        reference = read_data(
            reference_path, units, labels_path, gene_table_path, tx2gene_path, layer, gene_axis, ignored_names
        )
    result = analysis.analyze_transition(
        model,
        samples,
        source_cohort,
        target_cohort,
        reference=reference,
        annotation=annotation_paths or Workspace.from_path(workspace_directory).find_annotation(),
        rank=rank,
        held_out=held_out_only,
        seed=seed,
    )
    report.write_report(model, result, output_directory)
    _print_findings(report.summarize_findings(result), output_directory)


@app.command("cells")
def analyze_cells(
    model_location: options.ModelLocation,
    data_path: options.DataPath,
    output_directory: OutputDirectory,
    pseudotime_root: Annotated[
        str | None,
        Option("--root", help="The origin of pseudotime: a cluster number, a cell, a signature, or LABEL=VALUE."),
    ] = None,
    signatures_path: Annotated[Path | None, Option("--signatures", help="A GMT file of gene sets to score.")] = None,
    clustering_rule: Annotated[
        str, Option("--rule", help="The clustering method: auto, density, or mixture (the paper's method).")
    ] = "auto",
    subset_conditions: options.SubsetConditions = None,
    keep_all_barcodes: options.KeepAllBarcodes = False,
    labels_path: options.LabelsPath = None,
    units: options.Units = None,
    gene_table_path: options.GeneTablePath = None,
    tx2gene_path: options.Tx2GenePath = None,
    layer: options.Layer = None,
    gene_axis: options.GeneAxis = None,
    ignored_names: options.IgnoredNames = None,
    gene_lengths_path: GeneLengthsPath = None,
    workspace_directory: options.WorkspaceDirectory = None,
) -> None:
    """Analyze single cells: subpopulations, their trajectory, marker genes and signatures."""
    from oncolatent.reports import cells as report

    report.check_output_directory(output_directory)
    model = load_model(model_location, workspace_directory, gene_lengths_path)
    cells = read_data(
        data_path, units, labels_path, gene_table_path, tx2gene_path, layer, gene_axis, ignored_names, keep_all_barcodes
    )
    selected_cells = oncolatent.subset(cells, subset_conditions or ())
    result = oncolatent.analyze_cells(
        model, selected_cells, rule=clustering_rule, root=pseudotime_root, signatures=signatures_path
    )
    report.write_report(model, result, output_directory)
    _print_findings(report.summarize_findings(result), output_directory)


def _print_findings(findings: Iterable[str], output_directory: Path) -> None:
    from oncolatent.reports.html import REPORT_FILE_NAME

    typer.echo("\n".join([*findings, f"Report: {output_directory / REPORT_FILE_NAME}"]))
