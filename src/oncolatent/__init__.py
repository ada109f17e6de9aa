"""Generative models of cancer gene expression: a cross-cancer UFDN and a single-cell VAE."""

import importlib
import os
from typing import TYPE_CHECKING, Any

from oncolatent.errors import InputError, OncolatentError, TrainingError

if TYPE_CHECKING:
    from oncolatent.analysis.cells.analyze import analyze_cells
    from oncolatent.analysis.cells.clustering import cluster
    from oncolatent.analysis.differential.lrt import differential_expression
    from oncolatent.analysis.transition.analyze import analyze_transition
    from oncolatent.data.io.read import read
    from oncolatent.data.subset import subset
    from oncolatent.lifecycle.registry.model_uri import load
    from oncolatent.models.ufdn.model import UFDN
    from oncolatent.models.ufdn.training.train import train_ufdn
    from oncolatent.models.vae.model import VAE
    from oncolatent.models.vae.training.train import train_vae

__version__ = "0.2.0"
__all__ = [
    "UFDN",
    "VAE",
    "InputError",
    "OncolatentError",
    "TrainingError",
    "analyze_cells",
    "analyze_transition",
    "cluster",
    "differential_expression",
    "load",
    "read",
    "subset",
    "train_ufdn",
    "train_vae",
]

# Set here because these libraries read them on import, and so that child processes inherit them.
for _telemetry_variable in ("BENTOML_DO_NOT_TRACK", "DVC_NO_ANALYTICS", "MLFLOW_DISABLE_TELEMETRY"):
    os.environ.setdefault(_telemetry_variable, "true")

# Imported on first use, so that `import oncolatent` and `--help` load nothing heavy.
_EXPORT_MODULES = {
    "UFDN": "models.ufdn.model",
    "VAE": "models.vae.model",
    "analyze_cells": "analysis.cells.analyze",
    "analyze_transition": "analysis.transition.analyze",
    "cluster": "analysis.cells.clustering",
    "differential_expression": "analysis.differential.lrt",
    "load": "lifecycle.registry.model_uri",
    "read": "data.io.read",
    "subset": "data.subset",
    "train_ufdn": "models.ufdn.training.train",
    "train_vae": "models.vae.training.train",
}


def __getattr__(name: str) -> Any:
    if name not in _EXPORT_MODULES:
        raise AttributeError(f"module 'oncolatent' has no attribute {name!r}")
    return getattr(importlib.import_module(f"oncolatent.{_EXPORT_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
