"""Loading of a model from a directory or a registry URI. MLflow is imported only for a registry URI."""

import re
import tempfile
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from oncolatent.data.genes.lengths import GENE_LENGTHS_FILE_NAME
from oncolatent.errors import InputError
from oncolatent.lifecycle.registry.names import ModelVersionRef
from oncolatent.lifecycle.workspace import Workspace
from oncolatent.models.base import Model
from oncolatent.models.loading import load_model_directory

if TYPE_CHECKING:
    from mlflow import MlflowClient

_MODEL_URI_PATTERN = re.compile(r"models:/(?P<name>[\w.-]+)(?:@(?P<alias>[\w-]+)|/(?P<version>0|[1-9][0-9]{0,8}))")


def load(model: str | PathLike[str], workspace: str | PathLike[str] | None = None) -> Model:
    """Load a trained model from a directory or from the MLflow registry.

    Parameters
    ----------
    model
        A model directory, `models:/NAME@ALIAS` or `models:/NAME/VERSION`.
    workspace
        The workspace whose registry resolves a `models:` URI; by default ONCOLATENT_WORKSPACE, else `./workspace`.
        MLFLOW_TRACKING_URI takes precedence over it. A model without gene lengths uses those of its annotation.

    Returns
    -------
    Model
        An instance of the class of the model's kind, such as `UFDN` or `VAE`.

    Raises
    ------
    InputError
        If the directory holds no valid model, the URI is malformed, or the registry has no such version or alias.
    OncolatentError
        If MLflow cannot be read.
    """
    if not is_model_uri(str(model)):
        return _add_gene_lengths(load_model_directory(Path(model).expanduser()), workspace)
    with tempfile.TemporaryDirectory() as temporary_directory:
        _, model_directory = download_model_uri(str(model), Workspace.from_path(workspace), Path(temporary_directory))
        return _add_gene_lengths(load_model_directory(model_directory), workspace)


def is_model_uri(text: str) -> bool:
    return text.startswith("models:")


def download_model_uri(model_uri: str, workspace: Workspace, parent_directory: Path) -> tuple[str, Path]:
    """Download a model into `parent_directory`, and return its `NAME/VERSION` and its directory."""
    client, version = resolve_model_uri(model_uri, workspace)
    from oncolatent.lifecycle.registry.model_versions import download_model

    return str(version), download_model(client, version, parent_directory)


def resolve_model_uri(model_uri: str, workspace: Workspace) -> tuple["MlflowClient", ModelVersionRef]:
    """Return a client of the workspace's registry, and the version that `model_uri` currently refers to."""
    if not (match := _MODEL_URI_PATTERN.fullmatch(model_uri)):
        raise InputError(f"{model_uri!r} is not a registry URI. Expected models:/NAME@ALIAS or models:/NAME/VERSION.")
    tracking_uri = workspace.open_tracking_store()
    # Importing MLflow takes seconds, so it follows the checks.
    from oncolatent.lifecycle.registry.model_versions import find_version_by_alias
    from oncolatent.lifecycle.tracking.client import create_client

    client = create_client(tracking_uri)
    name, alias, version_number = match.groups()
    version = find_version_by_alias(client, name, alias) if alias else ModelVersionRef(name, version_number)
    if version is None:
        raise InputError(
            f"The registry has no {name!r} with the alias {alias!r}. "
            "Check that a run has promoted one in this workspace."
        )
    return client, version


def _add_gene_lengths(model: Model, workspace_directory: str | PathLike[str] | None) -> Model:
    """Let a model without gene lengths use those in the workspace's annotation, if there are any."""
    path = Workspace.from_path(workspace_directory).annotation_directory / GENE_LENGTHS_FILE_NAME
    return model.with_gene_lengths(path, is_fallback=True) if path.is_file() else model
