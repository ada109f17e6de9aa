from kfp.dsl import Artifact, Dataset, Input, Output

from oncolatent.components import component


@component
def import_data(
    job_id: str,
    manifest: Input[Artifact],
    mirror: str,
    data: str,
    cells: str,
    labels: str,
    gene_table: str,
    tx2gene: str,
    covariates: str,
    units: str,
    cell_units: str,
    layer: str,
    cell_layer: str,
    genes_in: str,
    ignore: str,
    batch: str,
    transition: str,
    release: Output[Dataset],
    matrices: Output[Dataset],
) -> None:
    """Assemble a release from downloaded, user-provided or simulated files, and parse its matrices."""
    from pathlib import Path

    from oncolatent.data.release import map_sources_to_roles
    from oncolatent.lifecycle.steps.release_import import import_release
    from oncolatent.lifecycle.tracking.step import track_step

    with track_step(job_id, "Importing the data") as job:
        import_release(
            job,
            Path(manifest.path),
            map_sources_to_roles(data, cells, labels, gene_table, tx2gene, covariates),
            mirror=mirror,
            units=units,
            cell_units=cell_units,
            layer=layer,
            cell_layer=cell_layer,
            genes_in=genes_in,
            ignore=ignore,
            batch=batch,
            transition=transition,
            release_directory=Path(release.path),
            matrix_directory=Path(matrices.path),
        )
