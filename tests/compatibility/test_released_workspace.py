"""A workspace of format 1, written by commit fda946c with MLflow 3.19.

The archive holds one `oncolatent run --steps 100` on small simulated matrices, without its reports and bento and with
only `__init__.py` of the models' code, and that commit's embeddings of every tenth sample. Never regenerate it.
"""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import oncolatent

ARCHIVE = Path(__file__).with_name("workspace_format1.tar.xz")


@pytest.fixture
def workspace_directory(tmp_path, monkeypatch):
    shutil.unpack_archive(ARCHIVE, tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return tmp_path / "workspace"


@pytest.fixture
def restored_matrices(workspace_directory, run_cli):
    result = run_cli("restore", "models:/oncolatent-ufdn@champion", "--out", "restored")
    assert result.returncode == 0, result.stderr
    return {name: next(Path("restored/data").rglob(f"{name}.h5ad")) for name in ("bulk", "cells")}


def test_champions_and_release_give_the_stored_embeddings(workspace_directory, restored_matrices):
    for kind, matrix in (("ufdn", "bulk"), ("vae", "cells")):
        model = oncolatent.load(f"models:/oncolatent-{kind}@champion", workspace_directory)
        embedding = model.embed(oncolatent.read(restored_matrices[matrix])[::10].copy())
        expected = pd.read_csv(f"{kind}_embedding.csv", index_col=0)
        pd.testing.assert_frame_equal(embedding, expected, check_dtype=False, check_index_type=False, atol=1e-3)
    assert json.loads(Path("restored/run.json").read_text())["training"]["parameters"]["steps"] == "100"


def test_new_run_is_gated_against_stored_champions_and_can_be_rolled_back(restored_matrices, run_cli):
    result = run_cli("run", "--data", restored_matrices["bulk"], "--cells", restored_matrices["cells"], "--steps", 100)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("is not worse than version 1") == 2
    result = run_cli("rollback")
    assert result.stdout.count("version 1 is champion") == 2, result.stderr
