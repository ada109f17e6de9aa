"""Passing models to the service through BentoML's model store.

    python -m oncolatent.serving.bento.store MODEL_DIRECTORIES_JSON BENTOML_ARGUMENT...

saves the models in the store of BENTOML_HOME, and then runs BentoML's command line with their tags as a bento
argument. BentoML reads BENTOML_HOME once per process, so the caller cannot save them itself. Doing both in one
process saves a second of imports.
"""

import json
import re
import runpy
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import bentoml

from oncolatent.serving.settings import LABEL_KEY

_TAGS_ARGUMENT = "model_tags"


def save_model(label: str, model_directory: Path) -> str:
    """Copy a model into the store and return its tag."""
    # BentoML restricts names, and generates a unique version. The registry's version could collide with that of
    # another workspace when a bento is imported, and BentoML would then silently keep the other model.
    name = "-".join(re.findall(r"[a-z0-9]+", label.partition("/")[0].lower()[:63])) or "model"
    with bentoml.models.create(name, metadata={LABEL_KEY: label}) as stored_model:
        shutil.copytree(model_directory, stored_model.path, dirs_exist_ok=True)
    return str(stored_model.tag)


def list_requested_models() -> list[Any]:
    """Return references to the models that the bento argument names. The serving image has none."""
    tags = getattr(bentoml.use_arguments(), _TAGS_ARGUMENT, "")
    return [bentoml.models.BentoModel(tag) for tag in tags.split()]


def get_model_directories(references: Iterable[Any]) -> dict[str, Path]:
    """Return the directory in the store for the `NAME/VERSION` label of each referenced model."""
    stored_models = [bentoml.models.get(reference.tag) for reference in references]
    return {str(model.info.metadata[LABEL_KEY]): Path(model.path) for model in stored_models}


def main() -> None:
    model_directories, bentoml_arguments = json.loads(sys.argv[1]), sys.argv[2:]
    tags = " ".join(save_model(label, Path(directory)) for label, directory in model_directories.items())
    sys.argv[1:] = [*bentoml_arguments, "--arg", f"{_TAGS_ARGUMENT}={tags}"]
    runpy.run_module("bentoml", run_name="__main__")


if __name__ == "__main__":
    main()
