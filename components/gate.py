from kfp.dsl import Dataset, Input

from oncolatent.components import component


@component
def gate(job_id: str, train: Input[Dataset], held_out: Input[Dataset], hold: bool, if_changed: bool) -> None:
    """Compare each model with its champion, and move the aliases. No earlier step changes what is served."""
    from pathlib import Path

    from oncolatent.lifecycle.steps.promotion import run_gate
    from oncolatent.lifecycle.tracking.step import track_step

    with track_step(job_id, "Comparing the models with the champions") as job:
        run_gate(job, Path(train.path), Path(held_out.path), hold, if_changed)
