"""Loading a model directory as the class of its kind."""

from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from oncolatent.models.base import Model
from oncolatent.models.kinds import get_model_kind
from oncolatent.models.serialization import read_model_directory

# An MLflow model that an earlier release registered contains a pyfunc.py that imports these names from this module.
_STORED_IMPORTS = {
    "load_folder": "oncolatent.models.loading:load_model_directory",
    "require_ufdn": "oncolatent.models.ufdn.model:require_ufdn",
}


def load_model_directory(directory: Path) -> Model:
    """Return the model that is saved in `directory`, or raise InputError."""
    metadata, arrays = read_model_directory(directory)
    model_class: type[Model] = get_model_kind(metadata.kind).load_hook("model_class")
    return model_class(metadata, arrays)


def __getattr__(name: str) -> Any:
    if name not in _STORED_IMPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return resolve_name(_STORED_IMPORTS[name])
