"""One job whose components are called as plain functions, each at most once, with a third kind of model registered."""

from dataclasses import dataclass
from pathlib import Path

import pytest

import oncolatent
from oncolatent.data.simulation import simulate_cells
from oncolatent.lifecycle.tracking.client import create_client
from oncolatent.lifecycle.tracking.runs import find_jobs
from oncolatent.lifecycle.workspace import Workspace
from oncolatent.models.kinds import MODEL_KINDS, ModelKind
from oncolatent.models.vae.model import VAE

from ..lifecycle.conftest import isolate_package_logger, shrink_source_snapshot


def train_third_model(data, *, seed, preset, steps, checkpoint):
    """Train a VAE under another kind. The signature has no `batch`, which this kind does not ask for."""
    model = oncolatent.train_vae(data, seed=seed, preset=preset, steps=steps, checkpoint=checkpoint)
    return VAE(model.metadata.model_copy(update={"kind": "third"}), model.arrays)


THIRD_KIND = ModelKind(
    name="third",
    registered_names={"bulk": "oncolatent-third"},
    model_class="oncolatent.models.vae.model:VAE",
    trainer=f"{__name__}:train_third_model",
)


@dataclass
class JobContext:
    """The files and the MLflow store of the tests' jobs."""

    directory: Path
    tracking_uri: str

    def create_artifact(self, artifact_class, name):
        """Return the Kubeflow artifact `name`. Artifacts of one name share a path."""
        return artifact_class(name=name, uri=str(self.directory / name))

    def find_job(self, job_id="job"):
        (job,) = find_jobs(create_client(self.tracking_uri), job_id=job_id)
        return job


@pytest.fixture(scope="module")
def context(tmp_path_factory, named_bulk):
    directory = tmp_path_factory.mktemp("job")
    bulk, cells = named_bulk.copy(), simulate_cells(cell_count=120, gene_count=200)
    # Validation excludes the first sample and the first cell.
    bulk.X[0], cells.X[0] = 0, 0
    cells.obs["plate"] = ["A", "B"] * 60
    cells.uns.pop("simulated")
    bulk.write_h5ad(directory / "bulk.h5ad")
    cells.write_h5ad(directory / "cells.h5ad")

    workspace = Workspace.from_path(directory / "workspace")
    with workspace.lock_for_run(), pytest.MonkeyPatch.context() as monkeypatch:
        tracking_uri = workspace.open_tracking_store()
        monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking_uri)
        monkeypatch.setenv("ONCOLATENT_DVC_REMOTE", workspace.dvc_remote)
        monkeypatch.setitem(MODEL_KINDS, THIRD_KIND.name, THIRD_KIND)
        isolate_package_logger(monkeypatch)
        shrink_source_snapshot(monkeypatch)
        yield JobContext(directory, tracking_uri)
