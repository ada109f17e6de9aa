from kfp.dsl import Artifact, Dataset, Input, Output

from oncolatent.components import component


@component
def split(
    job_id: str,
    matrices: Input[Dataset],
    excluded_samples: Input[Artifact],
    release_digest: str,
    train: Output[Dataset],
    test: Output[Dataset],
    held_out: Output[Dataset],
) -> None:
    """Split bulk samples by patient and cells by name. `held_out` holds the samples for the gate."""
    from pathlib import Path

    from oncolatent.lifecycle.steps.splitting import split_matrices
    from oncolatent.lifecycle.tracking.step import track_step

    with track_step(job_id, "Splitting by patient") as job:
        split_matrices(
            job,
            Path(matrices.path),
            Path(excluded_samples.path),
            release_digest,
            train_directory=Path(train.path),
            test_directory=Path(test.path),
            held_out_directory=Path(held_out.path),
        )
