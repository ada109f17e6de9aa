"""The steps that train a model of any kind and register it."""

from collections.abc import Mapping
from pathlib import Path

from oncolatent.lifecycle.registry.model_versions import register_model
from oncolatent.lifecycle.registry.names import (
    ModelVersionRef,
    format_model_name,
    get_kind_name,
    get_short_name,
    get_training_matrix,
    select_training_matrix,
)
from oncolatent.lifecycle.remote_checkpoints import sync_checkpoint
from oncolatent.lifecycle.steps.artifacts import list_matrices, read_matrix, read_test_metrics
from oncolatent.lifecycle.tracking.runs import Run
from oncolatent.lifecycle.tracking.step import require_store_uri
from oncolatent.models.kinds import get_model_kind
from oncolatent.models.loading import load_model_directory
from oncolatent.models.serialization import ModelMetadata


def select_model_name(family: str, kind_name: str, train_directory: Path) -> str:
    """Return the registered name for a model of `kind_name`, which depends on the matrices in `train_directory`."""
    kind = get_model_kind(kind_name)
    default_name = kind.registered_names[select_training_matrix(kind, list_matrices(train_directory))]
    return format_model_name(family, get_short_name(default_name))


def train_model(
    job: Run,
    model_name: str,
    train_directory: Path,
    model_directory: Path,
    *,
    preset: str,
    seed: int,
    steps: int,
    options: Mapping[str, str | bool],
) -> None:
    """Train `model_name`, save it in `model_directory`, and log its parameters and losses in a child run of `job`.

    If `steps` is 0, the preset determines it. The trainer receives those `options` that its kind lists.
    """
    kind = get_model_kind(get_kind_name(model_name))
    trainer_options = {name: None if options[name] == "" else options[name] for name in kind.pipeline_options}
    with sync_checkpoint(require_store_uri("dvc_remote"), model_name) as checkpoint_path:
        run = job.ensure_child(model_name)
        data = read_matrix(train_directory, get_training_matrix(model_name))
        model = kind.load_hook("trainer")(
            data, seed=seed, preset=preset, steps=steps or None, checkpoint=checkpoint_path, **trainer_options
        )
        model.save(model_directory)
        _log_training(run, model.metadata)


def register_evaluated_model(
    job: Run, model_name: str, model_directory: Path, test_metrics_path: Path
) -> ModelVersionRef:
    """Register the model as a new version of `model_name`, with its test metrics in its metadata."""
    model = load_model_directory(model_directory)
    model.metadata = model.metadata.model_copy(update={"metrics": read_test_metrics(test_metrics_path)})
    return register_model(job.ensure_child(model_name), model, model_name)


def _log_training(run: Run, metadata: ModelMetadata) -> None:
    run.log_params(
        {
            **metadata.configuration,
            "preset": metadata.preset,
            "seed": metadata.seed,
            "device": metadata.device,
            "units": metadata.units,
            "samples": metadata.sample_count,
            "genes": len(metadata.genes),
        }
    )
    loss_curves = {f"loss/{name}": values for name, values in metadata.losses.items() if name != "step"}
    run.log_metric_series(loss_curves, metadata.losses.get("step", []))
    if metadata.release_digest:
        run.log_dataset(metadata.release_digest)
