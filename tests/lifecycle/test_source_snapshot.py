from pathlib import Path

import pytest

from oncolatent.lifecycle import source_snapshot


def test_copy_has_modules_and_resources_of_all_subpackages(tmp_path):
    package_directory = source_snapshot.copy_package(tmp_path)
    paths = {path.relative_to(package_directory).as_posix() for path in package_directory.rglob("*")}
    assert paths >= {
        "py.typed",
        "components/gate.py",
        "pipelines/local/runner.py",
        "reports/static/scatter3d.js",
        "reports/templates/base.html",
        "serving/static/page.css",
    }
    assert not any("__pycache__" in path for path in paths)


@pytest.mark.parametrize("path", ["cluster.yaml", "counts.tsv", ".env", "static/.DS_Store"])
def test_stray_file_is_not_copied(path):
    assert not source_snapshot._is_package_file(Path(path))
