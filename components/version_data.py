from kfp.dsl import Dataset, Input

from oncolatent.components import component


@component
def version_data(job_id: str, release: Input[Dataset]) -> str:
    """Push the release to the DVC remote, and return its digest."""
    from pathlib import Path

    from oncolatent.lifecycle.steps.release_import import push_release
    from oncolatent.lifecycle.tracking.step import track_step

    with track_step(job_id, "Versioning the release with DVC") as job:
        return push_release(job, Path(release.path))
