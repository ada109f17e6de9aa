import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from hypothesis import settings

import oncolatent
from oncolatent.data import simulation, split

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

REAL_DATA = Path(__file__).parents[2] / "shared" / "data"
GENE_COUNT = 400


@pytest.fixture(scope="session", autouse=True)
def isolate_environment():
    """Keep the tests away from the developer's MLflow server, DVC remote and workspace."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("MLFLOW_TRACKING_URI", "ONCOLATENT_DVC_REMOTE", "ONCOLATENT_WORKSPACE", "ONCOLATENT_TOKEN"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(scope="session")
def real_data():
    if not REAL_DATA.is_dir():
        pytest.skip("the real data in ../shared/data is absent")
    return REAL_DATA


@pytest.fixture(scope="session")
def named_bulk():
    """Simulated counts with human gene symbols and every type of identifier."""
    data = simulation.simulate_bulk(cohort_count=3, patient_count=48, gene_count=GENE_COUNT)
    special_symbols = ["ACTB", "HLA-A", "MARC1", "MARCH1", "MARCH5", "SEPT2", "TP53"]
    data.var_names = sorted(special_symbols + [f"ZNF{index}" for index in range(GENE_COUNT - len(special_symbols))])
    data.var["ensembl"] = [f"ENSG{7 * index + 3:011}" for index in range(GENE_COUNT)]
    data.var["entrez"] = [str(13 * index + 100) for index in range(GENE_COUNT)]
    data.var["previous_symbols"] = [f"OLD{index}|OLDER{index}" for index in range(GENE_COUNT)]
    data.obs["cohort"] = data.obs["cohort"].map({"SIM1": "GBM", "SIM2": "SKCM", "SIM3": "LUAD"})
    data.X = data.X.astype(np.float32)
    del data.uns["simulated"]
    return data


@pytest.fixture(scope="session")
def training_samples(named_bulk):
    return named_bulk[(split.split_by_patient(named_bulk) == "train").to_numpy()].copy()


@pytest.fixture
def bulk(named_bulk):
    return named_bulk.copy()


@pytest.fixture
def held_out(named_bulk):
    return named_bulk[(split.split_by_patient(named_bulk) != "train").to_numpy()].copy()


@pytest.fixture
def cells():
    return simulation.simulate_cells(cell_count=240, gene_count=500)


@pytest.fixture
def clones():
    """Copy numbers of a founder clone and two subclones. Each cell also has three private events."""
    rng, clone = np.random.default_rng(0), np.repeat([0, 1, 2], [40, 60, 20])
    profiles = np.full((3, 300), 2.0, dtype=np.float32)
    profiles[:, 20:70], profiles[1, 100:140], profiles[2, 230:280] = 3, 1, 3
    values = profiles[clone]
    for cell in values:
        for start in rng.integers(300, size=3):
            cell[start : start + rng.integers(1, 5)] += rng.choice([-1, 1])
    bins = [f"{name}:{index * 500 + 1}-{(index + 1) * 500}" for name in ("10", "X", "2") for index in range(100)]
    day = np.where((clone == 2) | (np.arange(120) % 2 == 0), 0, 30)
    obs = pd.DataFrame({"clone": clone, "day": day}, index=[f"cell{index}" for index in range(120)])
    return AnnData(values.clip(0), obs=obs, var=pd.DataFrame(index=bins), uns={"units": "copy-number"})


@pytest.fixture(scope="session")
def ufdn(training_samples):
    return oncolatent.train_ufdn(training_samples, steps=250)


@pytest.fixture(scope="session")
def vae():
    return oncolatent.train_vae(simulation.simulate_cells(cell_count=240, gene_count=500))


@pytest.fixture(scope="session")
def model_directories(ufdn, vae, tmp_path_factory):
    directory = tmp_path_factory.mktemp("models")
    ufdn.save(directory / "ufdn")
    vae.save(directory / "vae")
    return directory


@pytest.fixture(scope="session")
def run_cli():
    """Return a function that runs `oncolatent` in a subprocess."""

    def run_command(*arguments, **options):
        command = [sys.executable, "-m", "oncolatent", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=900, **options)

    return run_command


@pytest.fixture(scope="session")
def pipeline_run(run_cli, tmp_path_factory):
    """The workspace, since moved, and the result of one `oncolatent run` on simulated data."""
    # kfp's runner fails on a path that contains a space or "python3".
    directory = tmp_path_factory.mktemp("run") / "my python3 project"
    directory.mkdir()
    result = run_cli("run", "--steps", 40, cwd=directory)
    assert result.returncode == 0, result.stderr
    assert [path.name for path in directory.iterdir()] == ["workspace"]
    return (directory / "workspace").rename(directory.parent / "moved"), result
