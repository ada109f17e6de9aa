"""The version of the running package, and copies of its source for MLflow models and bentos."""

import hashlib
import json
import shutil
import subprocess
from collections.abc import Iterable
from importlib import metadata, util
from pathlib import Path

import oncolatent

INFERENCE_PACKAGES = ("anndata", "numpy", "pandas", "pydantic", "pydantic-settings", "rich", "safetensors", "scipy")

_PACKAGE_DIRECTORY = Path(oncolatent.__file__).parent
# These subpackages are outside the package directory in a checkout, and inside it when installed from a wheel.
_MAPPED_SUBPACKAGES = ("components", "pipelines", "serving")
_RESOURCE_DIRECTORY_NAMES = frozenset({"static", "templates"})


def pin_requirements(packages: Iterable[str]) -> list[str]:
    """Return a `name==version` requirement for the installed version of each of `packages`."""
    return [f"{name}=={metadata.version(name)}" for name in sorted(packages)]


def copy_package(parent_directory: Path) -> Path:
    """Copy the package's files to `parent_directory/oncolatent`, and return that path.

    The package is on no index, so a requirement by name could install an unrelated project.
    """
    destination = parent_directory / "oncolatent"
    for relative_path, source_path in _list_package_files().items():
        (destination / relative_path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source_path, destination / relative_path)
    return destination


def compute_code_version() -> str:
    """Return the release number with a digest of the source, which also covers uncommitted edits."""
    digest = hashlib.sha256()
    for relative_path, source_path in sorted(_list_package_files().items()):
        digest.update(relative_path.as_posix().encode() + b"\0" + source_path.read_bytes())
    return f"{oncolatent.__version__}+{digest.hexdigest()[:12]}"


def find_git_commit() -> str | None:
    """Return the commit that the package was installed from or is checked out at, if it is known."""
    origin = json.loads(metadata.distribution("oncolatent").read_text("direct_url.json") or "{}")
    if "vcs_info" in origin:
        return str(origin["vcs_info"]["commit_id"])
    # An installed copy may be inside the repository of another project, whose commit is irrelevant.
    is_checkout = _PACKAGE_DIRECTORY.parent.name == "src" and (_PACKAGE_DIRECTORY.parents[1] / ".git").exists()
    if not is_checkout or not shutil.which("git"):
        return None
    command = ["git", "-C", str(_PACKAGE_DIRECTORY), "rev-parse", "HEAD"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    return result.stdout.strip() if result.returncode == 0 else None


def _list_package_files() -> dict[Path, Path]:
    """Map the path of each file within the installed package to its actual path."""
    directories = {Path(): _PACKAGE_DIRECTORY}
    for name in _MAPPED_SUBPACKAGES:
        spec = util.find_spec(f"oncolatent.{name}")
        assert spec and spec.origin
        directories[Path(name)] = Path(spec.origin).parent
    return {
        prefix / path.relative_to(directory): path
        for prefix, directory in directories.items()
        for path in directory.rglob("*")
        if _is_package_file(path.relative_to(directory)) and path.is_file()
    }


def _is_package_file(relative_path: Path) -> bool:
    """Accept modules and resources only, since a checkout may also contain a user's data or credentials."""
    if any(part.startswith(".") for part in relative_path.parts):
        return False
    is_resource = relative_path.name == "py.typed" or not _RESOURCE_DIRECTORY_NAMES.isdisjoint(relative_path.parts)
    return relative_path.suffix == ".py" or is_resource
