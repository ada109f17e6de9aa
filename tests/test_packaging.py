"""A module or resource that pyproject.toml omits works in a checkout, and is absent from the wheel."""

import tomllib
from collections import Counter
from pathlib import Path

CHECKOUT = Path(__file__).parents[1]
SETUPTOOLS = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["tool"]["setuptools"]
MAX_FILES_PER_DIRECTORY = 20


def list_files(directory):
    paths = (path for path in (CHECKOUT / directory).rglob("*") if path.is_file())
    return [path for path in paths if "__pycache__" not in path.parts and not path.name.startswith(".")]


def test_wheel_configuration_covers_every_source_file():
    for root_package, directory in SETUPTOOLS["package-dir"].items():
        for path in list_files(directory):
            is_resource = path.suffix != ".py" and path.name != "py.typed"
            package_directory = path.parents[1] if is_resource else path.parent
            package = ".".join([root_package, *package_directory.relative_to(CHECKOUT / directory).parts])
            assert package in SETUPTOOLS["packages"], path
            assert not is_resource or f"{path.parent.name}/*" in SETUPTOOLS["package-data"]["*"], path


def test_no_directory_exceeds_file_limit():
    directories = [*SETUPTOOLS["package-dir"].values(), "benchmarks", "tests"]
    file_counts = Counter(path.parent for directory in directories for path in list_files(directory))
    assert {path: count for path, count in file_counts.items() if count > MAX_FILES_PER_DIRECTORY} == {}
