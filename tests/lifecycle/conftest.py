import itertools
import logging
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

from oncolatent.data.io.write import write_result
from oncolatent.data.split import SplitData, select_gate_samples, select_split, split_by_patient
from oncolatent.lifecycle import source_snapshot
from oncolatent.lifecycle.promotion.gate import decide_promotions
from oncolatent.lifecycle.registry.model_versions import fetch_version, find_champion, register_model
from oncolatent.lifecycle.registry.names import DEFAULT_FAMILY, format_model_name, get_short_name
from oncolatent.lifecycle.steps.release_import import push_release
from oncolatent.lifecycle.tracking.client import create_client
from oncolatent.lifecycle.tracking.runs import Run
from oncolatent.lifecycle.tracking.step import track_step
from oncolatent.lifecycle.tracking.tags import RunTags
from oncolatent.lifecycle.workspace import Workspace
from oncolatent.models.kinds import get_model_kind


def isolate_package_logger(monkeypatch):
    """Undo afterwards what `track_step` does to the `oncolatent` logger."""
    for name, value in (("handlers", [logging.NullHandler()]), ("propagate", True), ("level", logging.NOTSET)):
        monkeypatch.setattr(logging.getLogger("oncolatent"), name, value)


def shrink_source_snapshot(monkeypatch):
    """Copy one file instead of the package, which is most of the time that a registration takes."""
    package_files = {Path("__init__.py"): source_snapshot._PACKAGE_DIRECTORY / "__init__.py"}
    monkeypatch.setattr(source_snapshot, "_list_package_files", lambda: package_files)


@pytest.fixture(scope="session")
def empty_workspace(tmp_path_factory):
    workspace = Workspace.from_path(tmp_path_factory.mktemp("empty"))
    with workspace.lock_for_run():
        return workspace


@pytest.fixture
def workspace(empty_workspace, tmp_path, monkeypatch):
    """An empty workspace, in the environment of a step."""
    workspace = Workspace.from_path(shutil.copytree(empty_workspace.root, tmp_path / "workspace"))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", workspace.open_tracking_store())
    isolate_package_logger(monkeypatch)
    return workspace


@pytest.fixture
def client(workspace):
    return create_client(workspace.open_tracking_store())


@pytest.fixture
def get_champions(client):
    """Return a function that returns the champions' version numbers: the UFDN's, then the bulk VAE's."""

    def get_version_numbers():
        champions = (find_champion(client, name) for name in ("oncolatent-ufdn", "oncolatent-vae-bulk"))
        return tuple(champion and int(champion.version) for champion in champions)

    return get_version_numbers


@pytest.fixture(scope="session")
def bulk_vae(training_samples):
    from oncolatent import train_vae

    return train_vae(training_samples, steps=60)


@dataclass
class RegisteredJob:
    """A job that has registered its models, and has not run the gate."""

    run: Run
    versions: list
    gate_data: SplitData

    def run_gate(self, hold=False, if_changed=False):
        decide_promotions(self.run, dict.fromkeys(self.versions, self.gate_data), hold, if_changed)
        return self.fetch_verdicts()

    def fetch_verdicts(self):
        return [fetch_version(self.run.client, version).tags.get("gate") for version in self.versions]


def split_data(data):
    splits = split_by_patient(data)
    return SplitData(select_split(data, splits, "train"), select_gate_samples(data, splits))


@pytest.fixture
def create_job(workspace, named_bulk, tmp_path, monkeypatch):
    """Return a function that registers models in a new job. The default manifest digest is the job's number.

    With `release`, the job pushes that matrix to the DVC remote. Other jobs share a digest, and push nothing.
    """
    shrink_source_snapshot(monkeypatch)
    monkeypatch.setenv("ONCOLATENT_DVC_REMOTE", workspace.dvc_remote)
    job_numbers = itertools.count(1)

    def register_models(
        *models, is_simulated=False, manifest_digest=None, splits=None, release=None, family=DEFAULT_FAMILY
    ):
        job_number, versions, data = next(job_numbers), [], named_bulk if release is None else release
        with track_step(f"job{job_number}", "Registering") as run:
            manifest_digest = manifest_digest or str(job_number)
            run.set_tags(RunTags(is_simulated=is_simulated, dvc_digest="0" * 32, manifest_digest=manifest_digest))
            run.set_tags(RunTags(family=family, launch=f"20270101-000000-{job_number:04}"))
            if release is not None:
                write_result(release, tmp_path / "release" / "bulk" / "bulk.h5ad")
                push_release(run, tmp_path / "release")
            with run.collect_artifacts("split") as directory:
                write_result((split_by_patient(data) if splits is None else splits).to_frame(), directory / "bulk.tsv")
            for model in models:
                default_name = get_model_kind(model.metadata.kind).registered_names["bulk"]
                name = format_model_name(family, get_short_name(default_name))
                versions.append(register_model(run.ensure_child(name), model, name))
        return RegisteredJob(run, versions, split_data(data))

    return register_models
