"""The commands `fetch gdc`, `fetch xena` and `fetch annotation`."""

from pathlib import Path

import typer

from oncolatent.cli import options

app = typer.Typer(help="Download public data into the workspace.", no_args_is_help=True, rich_markup_mode=None)


@app.command("gdc")
def fetch_gdc(
    cohorts: options.GdcCohorts = "",
    mirror_url: options.MirrorUrl = "",
    workspace_directory: options.WorkspaceDirectory = None,
) -> None:
    """Download TCGA's current STAR counts: about 10 GB the first time, and then only the changed files."""
    _fetch_release("gdc", mirror_url, cohorts, workspace_directory)


@app.command("xena")
def fetch_xena(mirror_url: options.MirrorUrl = "", workspace_directory: options.WorkspaceDirectory = None) -> None:
    """Download the PanCanAtlas matrix (331 MB), labels, gene aliases and lengths: closest to the UFDN paper's data."""
    _fetch_release("xena", mirror_url, "", workspace_directory)


@app.command("annotation")
def fetch_annotation(
    mirror_url: options.MirrorUrl = "", workspace_directory: options.WorkspaceDirectory = None
) -> None:
    """Download the Gene Ontology and its human gene associations, for `analyze transition`, and gene lengths."""
    from oncolatent.lifecycle.workspace import Workspace
    from oncolatent.sources import gene_ontology

    annotation_directory = Workspace.from_path(workspace_directory).ensure_exists().annotation_directory
    gene_ontology.fetch_annotation(annotation_directory, mirror_url)
    typer.echo(annotation_directory)


def _fetch_release(source: str, mirror_url: str, cohorts: str, workspace_directory: Path | None) -> None:
    from oncolatent.lifecycle.workspace import Workspace
    from oncolatent.sources.release_sync import build_manifest, sync_release

    workspace = Workspace.from_path(workspace_directory)
    manifest = build_manifest(source, mirror_url, cohorts)
    source_directory = workspace.ensure_exists().get_source_directory(source)
    with sync_release(manifest, source_directory, mirror_url) as release_directory:
        typer.echo(release_directory)
