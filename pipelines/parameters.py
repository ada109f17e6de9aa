"""Validation of pipeline parameters at submission, so that an invalid one does not fail every scheduled run."""

import inspect
from collections.abc import Mapping
from typing import Any

from pydantic import TypeAdapter, ValidationError

from oncolatent.errors import InputError, format_names
from oncolatent.lifecycle.registry.names import validate_family
from oncolatent.lifecycle.run_options import parse_transition
from oncolatent.models.training.config import validate_training_options
from oncolatent.pipelines.kubeflow.pod_spec import VOLUME_MOUNT_PATH
from oncolatent.pipelines.training import PATH_PARAMETERS, build_training_pipeline
from oncolatent.sources.release_sync import validate_source_options


def get_default_source(has_user_bulk: bool) -> str:
    """Return the `source` parameter of a retraining run that specifies none."""
    return "" if has_user_bulk else "gdc"


def parse_parameters(raw_parameters: Mapping[str, str]) -> dict[str, Any]:
    """Convert each value to its declared type, add the defaults of `oncolatent retrain`, and validate the result."""
    declarations = dict(inspect.signature(build_training_pipeline().pipeline_func).parameters)
    del declarations["run_name"]
    parameters: dict[str, Any] = {"source": get_default_source(bool(raw_parameters.get("data"))), "if_changed": True}
    for name, text in raw_parameters.items():
        if name not in declarations:
            expected = format_names(declarations, len(declarations))
            raise InputError(f"Unknown pipeline parameter {name!r} (expected one of {expected}).")
        try:
            parameters[name] = TypeAdapter(declarations[name].annotation).validate_python(text)
        except ValidationError as error:
            raise InputError(f"Invalid pipeline parameter {name!r}: {error.errors()[0]['msg']}.") from None
        if name in PATH_PARAMETERS and text and not text.startswith("/"):
            raise InputError(
                f"The pipeline parameter {name!r} must be an absolute path in the pods, "
                f"such as {VOLUME_MOUNT_PATH}/{text} on the cluster's `volume`."
            )

    values = {name: declaration.default for name, declaration in declarations.items()} | parameters
    validate_source_options(values["source"], values["mirror"], values["cohorts"], has_user_bulk=bool(values["data"]))
    validate_training_options(values["preset"], values["steps"] or None, values["seed"])
    validate_family(values["family"])
    if values["transition"]:
        parse_transition(values["transition"])
    return parameters
