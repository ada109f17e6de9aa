"""Usage: export_requirements.py PYPROJECT OUTPUT_DIRECTORY. Writes a requirements file for each image.

The images' dependency layers depend on these files and not on pyproject.toml, so that its other edits keep them cached.
"""

import sys
import tomllib
from pathlib import Path


def main() -> None:
    pyproject_path, output_directory = map(Path, sys.argv[1:])
    pyproject = tomllib.loads(pyproject_path.read_text("utf-8"))
    project, groups = pyproject["project"], pyproject["dependency-groups"]
    requirements = {
        "training": project["dependencies"] + project["optional-dependencies"]["s3"],
        "serving": groups["serving-image"],
        "mlflow": groups["mlflow-image"],
        "constraints": pyproject["tool"]["uv"]["constraint-dependencies"],
    }
    output_directory.mkdir()
    for name, lines in requirements.items():
        (output_directory / f"{name}.txt").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
