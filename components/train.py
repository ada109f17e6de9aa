from kfp.dsl import Dataset, Input, Model, Output

from oncolatent.components import component


@component
def train(
    job_id: str,
    family: str,
    kind: str,
    data: Input[Dataset],
    preset: str,
    seed: int,
    steps: int,
    batch: str,
    store_samples: bool,
    model: Output[Model],
) -> str:
    """Train a model of `kind`, for the preset's step count if `steps` is 0, and return its name in the registry."""
    from pathlib import Path

    from oncolatent.lifecycle.steps.training import select_model_name, train_model
    from oncolatent.lifecycle.tracking.step import track_step

    model_name = select_model_name(family, kind, Path(data.path))
    with track_step(job_id, f"Training {model_name}") as job:
        train_model(
            job,
            model_name,
            Path(data.path),
            Path(model.path),
            preset=preset,
            seed=seed,
            steps=steps,
            options={"batch": batch, "store_samples": store_samples},
        )
    return model_name
