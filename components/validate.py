from kfp.dsl import HTML, Artifact, Dataset, Input, Output

from oncolatent.components import component


@component
def validate(
    job_id: str, matrices: Input[Dataset], accept_drift: bool, excluded_samples: Output[Artifact], report: Output[HTML]
) -> None:
    """List the samples to exclude, and stop the run unless the others meet the expectation suites."""
    from pathlib import Path

    from oncolatent.lifecycle.steps.validation import validate_release
    from oncolatent.lifecycle.tracking.step import track_step

    with track_step(job_id, "Validating the data with Great Expectations") as job:
        validate_release(job, Path(matrices.path), accept_drift, Path(excluded_samples.path), Path(report.path))
