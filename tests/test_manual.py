"""The tutorial runs as written, and the manual's links resolve."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from oncolatent.data import release
from oncolatent.lifecycle.workspace import Workspace
from oncolatent.serving.launcher import run_service

ROOT = Path(__file__).parents[1]
MARKDOWN_PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not on PATH")
def test_tutorial_commands_run_as_written(tmp_path):
    variable_block, *steps, http_block = re.findall(
        r"```sh\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL
    )
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    def run_script(script):
        environment = {**os.environ, "PATH": path, "no_proxy": "127.0.0.1"}
        result = subprocess.run(
            ["sh", "-ec", variable_block + script], cwd=tmp_path, env=environment, capture_output=True
        )
        assert result.returncode == 0, result.stderr

    release.write_simulated_release(tmp_path / "data")
    run_script("".join(steps))
    with run_service([str(tmp_path / "results/model")], Workspace.from_path(tmp_path)) as service:
        run_script(http_block.replace("http://127.0.0.1:3000", service.url))
    expected_cohorts = pd.read_csv(tmp_path / "data/labels/simulated_cohorts.tsv", sep="\t")["cohort"]
    for name in ("predictions.csv", "served.csv"):
        assert (pd.read_csv(tmp_path / "results" / name)["cohort"] == expected_cohorts).all()
    assert "From SIM1 to SIM2" in (tmp_path / "results/transition/report.html").read_text()


@pytest.mark.parametrize("page", MARKDOWN_PAGES, ids=lambda page: page.name)
def test_links_and_anchors_resolve(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", prose):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
