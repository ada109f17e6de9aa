"""The bento. The tests need no container engine: they check the files from which an image would be built."""

import os
import shutil
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from oncolatent import OncolatentError
from oncolatent.serving.api.routes import ROUTES
from oncolatent.serving.bento.build import BENTO_PACKAGES, build_bento, find_bento_models, read_model_labels
from oncolatent.serving.bento.smoke_test import check_bento


@pytest.fixture(scope="module")
def bento_directory(model_directories, tmp_path_factory):
    """A bento that was moved after the build, and whose source models no longer exist."""
    directory = tmp_path_factory.mktemp("bento")
    models = shutil.copytree(model_directories, directory / "models")
    build_bento([str(models / "ufdn"), str(models / "vae")], directory / "built")
    shutil.rmtree(models)
    return (directory / "built").rename(directory / "moved")


def test_moved_bento_passes_smoke_test(bento_directory, held_out, cells):
    check_bento(bento_directory, {"ufdn": held_out, "vae": cells})


def test_smoke_test_rejects_bento_without_models(tmp_path):
    with pytest.raises(OncolatentError, match="contains no model"):
        check_bento(tmp_path, {})


def test_bento_has_files_for_container_image(bento_directory):
    dockerfile = (bento_directory / "env" / "docker" / "Dockerfile").read_text()
    assert "FROM python:3.14" in dockerfile and "BENTOML_DO_NOT_TRACK=true" in dockerfile
    requirements = (bento_directory / "env" / "python" / "requirements.txt").read_text().split()
    assert set(requirements) == {f"{name}=={metadata.version(name)}" for name in BENTO_PACKAGES}
    assert yaml.safe_load((bento_directory / "apis" / "openapi.yaml").read_text())["paths"].keys() == ROUTES.keys()
    assert sorted(find_bento_models(bento_directory)) == read_model_labels(bento_directory)
    assert len(read_model_labels(bento_directory)) == 2


def test_bentoml_prepares_container_build_from_imported_bento(bento_directory, tmp_path):
    """`get_containerfile` assembles the same build context as `bentoml containerize`, models included."""
    script = (
        "import bentoml, sys; "
        "bentoml.container.get_containerfile(bentoml.import_bento(sys.argv[1], 'folder').tag, sys.argv[2])"
    )
    command = [sys.executable, "-c", script, bento_directory, tmp_path / "Dockerfile"]
    subprocess.run(command, env={**os.environ, "BENTOML_HOME": str(tmp_path)}, check=True)
    assert "FROM python:3.14" in (tmp_path / "Dockerfile").read_text()
    (manifest_path,) = tmp_path.glob("bentos/oncolatent/*/bento.yaml")
    tags = {model["tag"] for model in yaml.safe_load(manifest_path.read_text())["services"][0]["models"]}
    stored_tags = {f"{path.parts[-3]}:{path.parts[-2]}" for path in tmp_path.glob("models/*/*/weights.safetensors")}
    assert len(tags) == 2 and tags == stored_tags


def test_serving_image_installs_every_bento_requirement():
    project = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text())
    pending, installed = list(project["dependency-groups"]["serving-image"]), set()
    while pending:
        requirement = Requirement(pending.pop())
        name = canonicalize_name(requirement.name)
        if name not in installed and (requirement.marker is None or requirement.marker.evaluate({"extra": ""})):
            installed.add(name)
            pending += next((package.requires or [] for package in metadata.distributions(name=name)), [])
    assert set(BENTO_PACKAGES) <= installed
