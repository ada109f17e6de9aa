from kfp.dsl import Artifact, Output

from oncolatent.components import component


@component
def check_source(
    job_id: str,
    run_name: str,
    family: str,
    source: str,
    mirror: str,
    cohorts: str,
    data: str,
    cells: str,
    labels: str,
    gene_table: str,
    tx2gene: str,
    covariates: str,
    if_changed: bool,
    manifest: Output[Artifact],
) -> str:
    """List the files to train on. Return "unchanged" if `if_changed` and the gate has decided on them, else "new"."""
    from pathlib import Path

    from oncolatent.data.release import map_sources_to_roles
    from oncolatent.lifecycle.steps.source_check import finish_if_unchanged, record_manifest
    from oncolatent.lifecycle.tracking.step import track_step

    with track_step(job_id, "Checking the source") as job:
        user_paths = map_sources_to_roles(data, cells, labels, gene_table, tx2gene, covariates)
        record_manifest(
            job,
            user_paths,
            Path(manifest.path),
            run_name=run_name,
            family=family,
            source=source,
            mirror=mirror,
            cohorts=cohorts,
        )
        return "unchanged" if if_changed and finish_if_unchanged(job) else "new"
