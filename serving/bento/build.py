"""Collecting the models and the service module, to serve them from a directory or to build a bento."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import yaml

from oncolatent.atomic_write import write_atomically
from oncolatent.errors import InputError, OncolatentError
from oncolatent.lifecycle.registry.model_uri import download_model_uri, is_model_uri
from oncolatent.lifecycle.source_snapshot import INFERENCE_PACKAGES, copy_package, pin_requirements
from oncolatent.lifecycle.workspace import Workspace
from oncolatent.models.serialization import read_weights_checksum
from oncolatent.serving.model_store import LoadedModel
from oncolatent.serving.settings import LABEL_KEY

SERVICE_TARGET = "service:Oncolatent"
BENTO_PACKAGES = (
    *INFERENCE_PACKAGES,
    *("bentoml", "fastapi", "httptools", "orjson", "prometheus-client", "psutil", "starlette", "threadpoolctl"),
    *("uvicorn", "uvloop"),
    # For uploads.
    *("h5py", "pyarrow", "python-calamine", "python-multipart"),
    # For the training map and for clustering.
    "scikit-learn",
    # For watching a registry over HTTP.
    "mlflow-skinny",
)
"""The bento's requirements. A test checks that the `serving-image` dependency group installs them all."""

_MANIFEST_FILE_NAME = "bento.yaml"


def collect_models(models: Sequence[str], workspace: Workspace, download_directory: Path) -> dict[str, Path]:
    """Verify models, given as directories or URIs, and return the directory for each `NAME/VERSION` label."""
    model_directories: dict[str, Path] = {}
    for index, source in enumerate(models):
        label, directory = "", Path(source)
        if is_model_uri(source):
            (parent_directory := download_directory / str(index)).mkdir(parents=True)
            label, directory = download_model_uri(source, workspace, parent_directory)
        # Verified here, where an invalid model gives an error message instead of a worker that restarts forever.
        kind = LoadedModel(label or source, directory).model.metadata.kind
        label = label or f"oncolatent-{kind}/{read_weights_checksum(directory)[:12]}"
        name = label.partition("/")[0]
        if any(other_label.startswith(f"{name}/") for other_label in model_directories):
            raise InputError(f"Two of the models are named {name}. Serve one model of each name.")
        model_directories[label] = directory.resolve()
    return model_directories


def copy_service_module(directory: Path) -> None:
    shutil.copyfile(Path(__file__).parents[1] / "service.py", directory / "service.py")


def format_bentoml_command(arguments: Sequence[str], model_directories: Mapping[str, Path]) -> list[str]:
    """Return the `python -m` arguments that save the models in BentoML's store and then run `bentoml ARGUMENTS`."""
    return ["oncolatent.serving.bento.store", json.dumps(model_directories, default=str), *arguments]


def is_bento(directory: Path) -> bool:
    return (directory / _MANIFEST_FILE_NAME).is_file()


def read_model_labels(bento_directory: Path) -> list[str]:
    """Return the `NAME/VERSION` labels of the models in a bento of any release."""
    manifest = yaml.safe_load((bento_directory / _MANIFEST_FILE_NAME).read_text())
    return sorted(f"{name}/{version}" for name, version in manifest["labels"].items())


def find_bento_models(bento_directory: Path) -> dict[str, Path]:
    """Return the directory for each model label of a bento that `build_bento` wrote."""
    manifests = sorted(bento_directory.glob("models/*/*/model.yaml"))
    return {yaml.safe_load(path.read_text())["metadata"][LABEL_KEY]: path.parent for path in manifests}


def build_bento(models: Sequence[str], output_directory: Path) -> str:
    """Write a self-contained bento with the models and this package, and return its tag."""
    from oncolatent.serving.api.app import create_app

    with tempfile.TemporaryDirectory() as temporary_directory:
        context, home = Path(temporary_directory, "context"), Path(temporary_directory, "home")
        model_directories = collect_models(models, Workspace.from_path(), Path(temporary_directory, "downloads"))
        _write_build_context(context, list(model_directories))
        # BentoML finds the file by itself only if no directory on its path is hidden.
        command = format_bentoml_command(["build", "--bentofile", "bentofile.yaml"], model_directories)
        result = subprocess.run(
            [sys.executable, "-m", *command],
            cwd=context,
            env={**os.environ, "BENTOML_HOME": str(home), "PYTHONDONTWRITEBYTECODE": "1"},
            capture_output=True,
            text=True,
            check=False,
        )
        if result.returncode:
            raise OncolatentError(f"BentoML could not build the bento: {(result.stdout + result.stderr)[-1_000:]}")
        (bento_directory,) = home.glob("bentos/oncolatent/*/")
        # BentoML prefers a model store inside the bento, and puts one there itself when it exports or containerizes.
        shutil.move(home / "models", bento_directory / "models")
        # BentoML's own document lacks the mounted app, which exists only in a worker.
        openapi_text = yaml.safe_dump(create_app().openapi(), sort_keys=False)
        (bento_directory / "apis" / "openapi.yaml").write_text(openapi_text)
        with write_atomically(output_directory) as temporary_path:
            shutil.move(bento_directory, temporary_path)
    return f"oncolatent:{bento_directory.name}"


def _write_build_context(context: Path, model_labels: Sequence[str]) -> None:
    context.mkdir()
    copy_service_module(context)
    copy_package(context)
    bentofile = {
        "service": SERVICE_TARGET,
        "labels": dict(label.split("/") for label in model_labels),
        # Locking would query a package index, so the installed, tested versions are pinned instead.
        "python": {"packages": pin_requirements(BENTO_PACKAGES), "lock_packages": False},
    }
    (context / "bentofile.yaml").write_text(yaml.safe_dump(bentofile))
