from kfp.dsl import HTML, Dataset, Input, Model, Output

from oncolatent.components import component


@component
def analyze_transition(
    job_id: str,
    transition: str,
    model_name: str,
    model: Input[Model],
    test: Input[Dataset],
    seed: int,
    report: Output[HTML],
) -> None:
    """Report on the interpolation of the test tumors between the cohorts of `transition` ("SKCM:GBM"), if given."""
    # Not a dsl.If, since the gate cannot depend on a task inside one.
    if not transition:
        return
    from pathlib import Path

    from oncolatent.lifecycle.steps.analysis_reports import report_transition
    from oncolatent.lifecycle.tracking.step import track_step

    with track_step(job_id, f"Analyzing the transition {transition}") as job:
        run = job.ensure_child(model_name)
        report_transition(run, Path(model.path), Path(test.path), transition, seed, Path(report.path))
