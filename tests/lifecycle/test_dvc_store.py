import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from oncolatent import InputError, OncolatentError
from oncolatent.data.io.write import write_result
from oncolatent.data.release import assemble_release, extract_covariates, write_simulated_release
from oncolatent.lifecycle.dvc_store import pull_pinned_release, pull_release, version_release

PROJECT_ROOT = Path(__file__).parents[2]


@pytest.fixture
def checkout(tmp_path):
    (tmp_path / "checkout" / ".dvc").mkdir(parents=True)
    for name in ("data.dvc", ".dvc/config"):
        shutil.copyfile(PROJECT_ROOT / name, tmp_path / "checkout" / name)
    return tmp_path / "checkout"


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_pinned_simulated_release_is_regenerated(checkout, tmp_path):
    write_simulated_release(tmp_path / "simulated")
    pointer = version_release(tmp_path / "simulated", None).pointer
    (checkout / "data.dvc").write_text(pointer)
    # A change to the simulation changes the digest. Pin the new one with `dvc add data`.
    assert "ec3a2454264237d24cf69a650b336848" in pointer
    for _ in range(2):
        assert pull_pinned_release(checkout)
    assert read_files(checkout / "data") == read_files(tmp_path / "simulated")
    assert (checkout / "data.dvc").read_text() == pointer
    assert not (checkout / ".gitignore").exists()


def test_unpinned_files_are_never_replaced(checkout, tmp_path):
    write_simulated_release(tmp_path / "simulated")
    (checkout / "data.dvc").write_text(version_release(tmp_path / "simulated", None).pointer)
    (checkout / "data").mkdir()
    (checkout / "data" / "user.tsv").write_text("user data")
    assert not pull_pinned_release(checkout, simulated_only=True)
    with pytest.raises(InputError, match="not the pinned release"):
        pull_pinned_release(checkout)
    assert read_files(checkout / "data") == {Path("user.tsv"): b"user data"}


def test_pushed_release_is_pulled_unchanged(checkout, tmp_path, bulk):
    write_result(bulk, tmp_path / "counts.tsv")
    write_result(bulk.obs, tmp_path / "cohorts.csv")
    (tmp_path / "purity.csv").write_text("sample,purity\nTCGA-00-0001-01,0.5\n")
    file_names = {"bulk": "counts.tsv", "labels": "cohorts.csv", "covariates": "purity.csv"}
    sources = {role: str(tmp_path / name) for role, name in file_names.items()}
    matrices = assemble_release(tmp_path / "release", sources, units="counts")
    version = version_release(tmp_path / "release", str(tmp_path / "store"))
    assert {entry["relpath"] for entry in version.manifest} == {"release.json", *map("/".join, file_names.items())}
    assert extract_covariates(matrices["bulk"])["purity"].tolist()[:2] == ["", "0.5"]

    (checkout / "data.dvc").write_text(version.pointer)
    for arguments in (["config", "core.no_scm", "true"], ["remote", "add", "-d", "-f", "store", tmp_path / "store"]):
        subprocess.run([sys.executable, "-m", "dvc", *arguments], cwd=checkout, check=True)
    assert not pull_pinned_release(checkout, simulated_only=True)
    assert pull_pinned_release(checkout)
    pulled_matrices = assemble_release(tmp_path / "pulled", {"bulk": str(checkout / "data")})
    assert read_files(tmp_path / "pulled") == read_files(tmp_path / "release")
    assert pulled_matrices["bulk"].obs.equals(matrices["bulk"].obs)


def test_release_corrupted_in_remote_is_rejected(tmp_path):
    write_simulated_release(tmp_path / "release")
    version = version_release(tmp_path / "release", str(tmp_path / "store"))
    md5 = version.manifest[0]["md5"]
    stored_path = tmp_path / "store" / "files" / "md5" / md5[:2] / md5[2:]
    stored_path.chmod(0o644)
    stored_path.write_bytes(stored_path.read_bytes().replace(b"7", b"8"))
    stored_path.chmod(0o444)
    with pytest.raises(OncolatentError, match="missing from the DVC remote, or corrupt"):
        pull_release(version.pointer, str(tmp_path / "store"), tmp_path / "pulled")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["release", "store"]
