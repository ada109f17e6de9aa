from kfp.dsl import Artifact, Dataset, Input

from oncolatent.components import component


@component
def smoke_test(job_id: str, bento: Input[Artifact], test: Input[Dataset]) -> None:
    """Serve the bento and compare its responses with the library's results. If they match, log it in the job's run."""
    from pathlib import Path

    from oncolatent.lifecycle.steps.bento_export import read_test_samples
    from oncolatent.lifecycle.tracking.runs import BENTO_ARTIFACT_DIRECTORY
    from oncolatent.lifecycle.tracking.step import track_step
    from oncolatent.serving.bento.smoke_test import check_bento

    with track_step(job_id, "Smoke-testing the bento") as job:
        check_bento(Path(bento.path), read_test_samples(job, Path(test.path)))
        job.client.log_artifacts(job.id, bento.path, BENTO_ARTIFACT_DIRECTORY)
