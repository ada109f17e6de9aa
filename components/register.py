from kfp.dsl import Artifact, Input, Model

from oncolatent.components import component


@component
def register(job_id: str, model_name: str, model: Input[Model], test_metrics: Input[Artifact]) -> str:
    """Register the model with its test metrics, and return its `NAME/VERSION`."""
    from pathlib import Path

    from oncolatent.lifecycle.steps.training import register_evaluated_model
    from oncolatent.lifecycle.tracking.step import track_step

    with track_step(job_id, f"Registering {model_name}") as job:
        return str(register_evaluated_model(job, model_name, Path(model.path), Path(test_metrics.path)))
