"""The examples in docs/serving.md run, and return the same results as the Python API."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from oncolatent.serving.api.routes import ROUTES

DOCUMENT = (Path(__file__).parents[2] / "docs" / "serving.md").read_text()
DOCUMENTED_URL = "http://127.0.0.1:3000"


@pytest.fixture
def get_examples(server, held_out, tmp_path, monkeypatch, bypass_proxy):
    held_out.to_df().to_csv(tmp_path / "my_samples.csv")
    monkeypatch.chdir(tmp_path)

    def get_examples(language):
        blocks = re.findall(rf"```{language}\n(.*?)```", DOCUMENT, re.DOTALL)
        return "".join(block.replace(DOCUMENTED_URL, server.url) for block in blocks if DOCUMENTED_URL in block)

    return get_examples


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not on PATH")
def test_curl_examples_match_library(get_examples, ufdn, held_out):
    subprocess.run(["sh", "-ec", get_examples("sh")], check=True, capture_output=True)
    assert pd.read_csv("predictions.csv")["cohort"].tolist() == ufdn.classify(held_out)["cohort"].tolist()
    expected_genes = ufdn.journey(held_out, "GBM", [1], top=10).genes
    assert json.loads(Path("most_changed.json").read_text())["genes"] == expected_genes


def test_python_examples_match_library(get_examples, ufdn, held_out):
    exec(get_examples("python"), variables := {})
    for values in (variables["result"]["values"], variables["interpolated"]["values"]):
        np.testing.assert_allclose(values, ufdn.interpolate(held_out, "GBM").X, atol=1e-4)
    for latent in (variables["latent"], variables["embedded"]["latent"]):
        np.testing.assert_allclose(latent, ufdn.embed(held_out), atol=1e-5)


def test_every_route_is_documented():
    assert all(f"`{path.removeprefix('/upload')}`" in DOCUMENT or f"`{path}`" in DOCUMENT for path in ROUTES)
