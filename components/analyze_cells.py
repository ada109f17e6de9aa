from kfp.dsl import HTML, Artifact, Dataset, Input, Model, Output

from oncolatent.components import component


@component
def analyze_cells(
    job_id: str,
    model_name: str,
    model: Input[Model],
    matrices: Input[Dataset],
    excluded_samples: Input[Artifact],
    report: Output[HTML],
) -> None:
    """Report on the clusters, trajectory and markers of all usable cells, if the model was trained on cells."""
    from oncolatent.lifecycle.registry.names import get_training_matrix

    if get_training_matrix(model_name) != "cells":
        return
    from pathlib import Path

    from oncolatent.lifecycle.steps.analysis_reports import report_cells
    from oncolatent.lifecycle.tracking.step import track_step

    with track_step(job_id, "Analyzing the cells") as job:
        run = job.ensure_child(model_name)
        report_cells(run, Path(model.path), Path(matrices.path), Path(excluded_samples.path), Path(report.path))
