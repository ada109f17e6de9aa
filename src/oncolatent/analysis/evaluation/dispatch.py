"""Evaluation of a model of any kind."""

from typing import Any

import pandas as pd
from anndata import AnnData

from oncolatent.models.base import Model
from oncolatent.models.kinds import get_model_kind


def evaluate_model(
    model: Model, train: AnnData, test: AnnData, covariates: pd.DataFrame | None = None, full: bool = False
) -> Any:
    """Run the evaluator that is registered for the model's kind. The result's `metrics` is a `dict[str, float]`."""
    evaluator = get_model_kind(model.metadata.kind).load_hook("evaluator")
    return evaluator(model, train, test, covariates, full)
