"""The names of registered models and their versions.

A registered name is `FAMILY-SHORT_NAME`. The table of model kinds lists the names of the default family.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass

from oncolatent.errors import InputError, format_names
from oncolatent.models.kinds import MODEL_KINDS, ModelKind

CHAMPION_ALIAS = "champion"
DEFAULT_FAMILY = "oncolatent"

# A family is part of MLflow filters, BentoML labels, Kubeflow names and paths.
_MAX_FAMILY_LENGTH = 40
_FAMILY_PATTERN = re.compile(r"[a-z0-9]+(?:[-_][a-z0-9]+)*")


@dataclass(frozen=True)
class ModelVersionRef:
    """A version of a registered model. The field names are also keys in `gate/decisions.json`."""

    name: str
    version: str

    def __str__(self) -> str:
        return f"{self.name}/{self.version}"

    @property
    def uri(self) -> str:
        return f"models:/{self}"


def _list_registrations() -> dict[str, tuple[ModelKind, str]]:
    """Map each short name to its kind and training matrix."""
    return {
        name.removeprefix(f"{DEFAULT_FAMILY}-"): (kind, matrix_name)
        for kind in MODEL_KINDS.values()
        for matrix_name, name in kind.registered_names.items()
    }


def validate_family(family: str) -> str:
    """Return `family`, or raise InputError if it cannot be part of a registered name."""
    if len(family) > _MAX_FAMILY_LENGTH or not _FAMILY_PATTERN.fullmatch(family):
        raise InputError(
            f"Invalid family {family!r}. Use at most {_MAX_FAMILY_LENGTH} lowercase letters and digits, "
            "optionally separated by '-' or '_'."
        )
    return family


def format_model_name(family: str, short_name: str) -> str:
    return f"{validate_family(family)}-{short_name}"


def list_registered_names(family: str = DEFAULT_FAMILY) -> list[str]:
    """Return every name that a run of `family` can register, in the order of `MODEL_KINDS`."""
    return [format_model_name(family, short_name) for short_name in _list_registrations()]


def get_short_name(model_name: str) -> str:
    """Return `model_name` without its family, or unchanged if it ends in the short name of no kind."""
    short_names = (short_name for short_name in _list_registrations() if model_name.endswith(f"-{short_name}"))
    return max(short_names, key=len, default=model_name)


def get_family(model_name: str) -> str:
    """Return the family of `model_name`, or "" if no run of this release can have registered it."""
    family = model_name.removesuffix(get_short_name(model_name)).removesuffix("-")
    return family if len(family) <= _MAX_FAMILY_LENGTH and _FAMILY_PATTERN.fullmatch(family) else ""


def get_kind_name(model_name: str) -> str:
    return _list_registrations()[get_short_name(model_name)][0].name


def get_training_matrix(model_name: str) -> str:
    """Return the matrix that the registered model `model_name` is trained on: "bulk" or "cells"."""
    return _list_registrations()[get_short_name(model_name)][1]


def get_registration_index(model_name: str) -> int:
    """Return a sort key for the order of `MODEL_KINDS`. Names that only another release registers sort last."""
    short_names, short_name = list(_list_registrations()), get_short_name(model_name)
    return short_names.index(short_name) if short_name in short_names else len(short_names)


def select_training_matrix(kind: ModelKind, matrix_names: Collection[str]) -> str:
    """Return the matrix that `kind` prefers among `matrix_names`."""
    for matrix_name in kind.registered_names:
        if matrix_name in matrix_names:
            return matrix_name
    raise InputError(
        f"A model of kind {kind.name!r} trains on {format_names(kind.registered_names)} data, "
        f"but the release has only {format_names(matrix_names)}. Add that data."
    )
