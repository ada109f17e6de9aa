"""The table of model kinds. Shared code looks a model's behavior up here instead of branching on its kind."""

from collections.abc import Mapping
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, Literal

from oncolatent.errors import InputError, format_names

type Hook = Literal["model_class", "trainer", "evaluator", "report_builder", "scorer"]


@dataclass(frozen=True)
class ModelKind:
    """How to load, train, evaluate and register one kind of model.

    Hooks are `module:attribute` strings that are imported on first use, so that inference never imports torch or
    matplotlib. The default evaluator, report builder and scorer apply to any model that embeds samples.
    """

    name: str
    """The value of `kind` in model.json."""
    registered_names: Mapping[str, str]
    """The MLflow model name for each matrix that it can train on ("bulk" or "cells"), preferred matrix first."""
    model_class: str
    """A subclass of `Model`."""
    trainer: str
    """`(data, *, seed, preset, steps, checkpoint, **pipeline_options) -> Model`."""
    pipeline_options: tuple[str, ...] = ()
    """The further pipeline parameters that the trainer takes as keywords. An empty value is passed as None."""
    evaluator: str = "oncolatent.analysis.evaluation.embedding:evaluate_embedding"
    """`(model, train, test, covariates, full) -> evaluation`, whose `metrics` is a `dict[str, float]`."""
    report_builder: str = "oncolatent.reports.evaluation_sections:build_embedding_sections"
    """`(model, evaluation) -> Iterable[Section]`."""
    scorer: str = "oncolatent.analysis.evaluation.per_sample_scores:score_embeddings"
    """`(models, train, held_out) -> list[DataFrame]`: each model's per-sample scores for the gate, higher is better."""

    def load_hook(self, hook: Hook) -> Any:
        """Import and return the class or function that the field `hook` names."""
        return resolve_name(getattr(self, hook))


MODEL_KINDS = {
    kind.name: kind
    for kind in (
        ModelKind(
            name="ufdn",
            registered_names={"bulk": "oncolatent-ufdn"},
            model_class="oncolatent.models.ufdn.model:UFDN",
            trainer="oncolatent.models.ufdn.training.train:train_ufdn",
            pipeline_options=("store_samples",),
            evaluator="oncolatent.analysis.evaluation.ufdn:evaluate_ufdn",
            report_builder="oncolatent.reports.evaluation_sections:build_ufdn_sections",
            scorer="oncolatent.analysis.evaluation.per_sample_scores:score_ufdns",
        ),
        ModelKind(
            name="vae",
            registered_names={"cells": "oncolatent-vae", "bulk": "oncolatent-vae-bulk"},
            model_class="oncolatent.models.vae.model:VAE",
            trainer="oncolatent.models.vae.training.train:train_vae",
            pipeline_options=("batch",),
        ),
    )
}


def get_model_kind(name: str) -> ModelKind:
    """Return the registered kind `name`, or raise InputError."""
    if name not in MODEL_KINDS:
        raise InputError(f"Unknown model kind {name!r} (expected {format_names(MODEL_KINDS)}). Upgrade oncolatent.")
    return MODEL_KINDS[name]
