"""Each component's function, on small data. A fixture runs a component after the fixtures of its inputs."""

import json
from pathlib import Path

import pytest
import yaml
from kfp.dsl import HTML, Artifact, Dataset, Metrics, Model

import oncolatent
from oncolatent.components.analyze_cells import analyze_cells
from oncolatent.components.analyze_transition import analyze_transition
from oncolatent.components.check_source import check_source
from oncolatent.components.evaluate import evaluate
from oncolatent.components.export_bento import export_bento
from oncolatent.components.finish import finish
from oncolatent.components.gate import gate
from oncolatent.components.import_data import import_data
from oncolatent.components.register import register
from oncolatent.components.smoke_test import smoke_test
from oncolatent.components.split import split
from oncolatent.components.train import train
from oncolatent.components.validate import validate
from oncolatent.components.version_data import version_data
from oncolatent.lifecycle.promotion.decision_log import read_decisions
from oncolatent.lifecycle.registry.model_versions import fetch_test_metrics, find_champion, find_job_versions
from oncolatent.lifecycle.steps import source_check
from oncolatent.models.kinds import MODEL_KINDS
from oncolatent.pipelines.kubeflow.settings import ClusterSettings
from oncolatent.pipelines.training import compile_pipeline
from oncolatent.serving.bento import build as bento_build
from oncolatent.serving.bento import smoke_test as bento_smoke_test
from oncolatent.sources.manifest import Manifest

MODEL_NAMES = {"ufdn": "oncolatent-ufdn", "vae": "oncolatent-vae", "third": "oncolatent-third"}


def build_file_inputs(context):
    paths = {"data": str(context.directory / "bulk.h5ad"), "cells": str(context.directory / "cells.h5ad")}
    return paths | dict.fromkeys(("labels", "gene_table", "tx2gene", "covariates", "mirror"), "")


def call_check_source(context, job_id, family="oncolatent"):
    manifest = context.create_artifact(Artifact, f"{job_id}-manifest")
    return check_source.python_func(
        job_id, "test", family, source="", cohorts="", if_changed=True, manifest=manifest, **build_file_inputs(context)
    )


def call_import_data(context, job_id, batch="plate", transition="SKCM:GBM"):
    outputs = {name: context.create_artifact(Dataset, f"{job_id}-{name}") for name in ("release", "matrices")}
    manifest = context.create_artifact(Artifact, "job-manifest")
    options = {
        "units": "",
        "cell_units": "",
        "layer": "",
        "cell_layer": "",
        "genes_in": "",
        "ignore": "",
        "batch": batch,
        "transition": transition,
    }
    import_data.python_func(job_id, manifest, **build_file_inputs(context), **options, **outputs)
    return outputs


@pytest.fixture(scope="module")
def source_status(context):
    return call_check_source(context, "job")


@pytest.fixture(scope="module")
def imported(context, source_status):
    return call_import_data(context, "job")


@pytest.fixture(scope="module")
def release_digest(imported):
    return version_data.python_func("job", imported["release"])


@pytest.fixture(scope="module")
def excluded_samples(context, imported):
    artifact = context.create_artifact(Artifact, "excluded-samples")
    validate.python_func("job", imported["matrices"], False, artifact, context.create_artifact(HTML, "validation"))
    return artifact


@pytest.fixture(scope="module")
def splits(context, imported, excluded_samples, release_digest):
    outputs = {name: context.create_artifact(Dataset, name) for name in ("train", "test", "held_out")}
    split.python_func("job", imported["matrices"], excluded_samples, release_digest, **outputs)
    return outputs


@pytest.fixture(scope="module")
def models(context, splits):
    """The inputs `model_name` and `model` for each kind."""
    inputs = {}
    for kind in MODEL_KINDS:
        model = context.create_artifact(Model, kind)
        model_name = train.python_func(
            "job", "oncolatent", kind, splits["train"], "default", 0, 40, "plate", True, model
        )
        inputs[kind] = {"model_name": model_name, "model": model}
    return inputs


@pytest.fixture(scope="module")
def evaluations(context, models, splits):
    output_classes, outputs = {"test_metrics": Artifact, "metrics": Metrics, "report": HTML}, {}
    for kind, inputs in models.items():
        outputs[kind] = {name: context.create_artifact(cls, f"{kind}-{name}") for name, cls in output_classes.items()}
        evaluate.python_func(
            "job", **inputs, train=splits["train"], test=splits["test"], full_report=False, **outputs[kind]
        )
    return outputs


@pytest.fixture(scope="module")
def version_labels(models, evaluations):
    return [
        register.python_func("job", **models[kind], test_metrics=evaluations[kind]["test_metrics"]) for kind in models
    ]


@pytest.fixture(scope="module")
def decisions(context, version_labels, splits):
    gate.python_func("job", splits["train"], splits["held_out"], hold=False, if_changed=True)
    return read_decisions(context.find_job())


def test_check_source_records_manifest_of_new_files(context, source_status):
    state = context.find_job().fetch_state()
    assert source_status == "new"
    assert (state.title, state.tags.launch, state.tags.source) == ("bulk.h5ad", "test", "files")
    assert state.params["bulk"] == str(context.directory / "bulk.h5ad") and "labels" not in state.params
    assert state.tags.manifest_digest


def test_import_data_writes_release_and_matrices(context, imported, named_bulk):
    assert Path(imported["release"].path, "bulk", "bulk.h5ad").is_file()
    assert oncolatent.read(Path(imported["matrices"].path, "bulk.h5ad")).shape == named_bulk.shape
    state = context.find_job().fetch_state()
    assert (state.params["cells_samples"], state.params["bulk_units"]) == ("120", "counts")
    assert state.raw_tags["simulated"] == "False"


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [("batch", "cohort", "The VAE's data has no 'cohort' label"), ("transition", "GBM:BRCA", "names 'BRCA'")],
)
def test_import_data_rejects_option_absent_from_data(context, source_status, option, value, message):
    with pytest.raises(SystemExit, match=message):
        call_import_data(context, option, **{option: value})
    state = context.find_job(option).fetch_state()
    assert (state.status, state.tags.is_input_error) == ("FAILED", True)


def test_version_data_pushes_release_and_logs_pointer(context, release_digest):
    job = context.find_job()
    assert job.fetch_state().tags.dvc_digest == release_digest
    assert release_digest.encode() in job.read_artifact("release/data.dvc")
    assert any((context.directory / "workspace" / "dvc-store").rglob(f"{release_digest[2:]}.dir"))


def test_validate_lists_excluded_samples_and_logs_drift_profile(context, excluded_samples, named_bulk):
    excluded = json.loads(Path(excluded_samples.path).read_text())
    assert (list(excluded["bulk"]), len(excluded["cells"])) == ([named_bulk.obs_names[0]], 1)
    assert context.find_job().read_artifact("validation/profile.json")


@pytest.mark.parametrize(("matrix_name", "sample_count"), [("bulk", None), ("cells", 120)])
def test_split_partitions_usable_samples(context, splits, release_digest, named_bulk, matrix_name, sample_count):
    train_set, test_set, held_out = (
        oncolatent.read(Path(artifact.path, f"{matrix_name}.h5ad")) for artifact in splits.values()
    )
    assert set(train_set.obs_names).isdisjoint(held_out.obs_names)
    assert set(test_set.obs_names) < set(held_out.obs_names)
    assert train_set.n_obs + held_out.n_obs == (sample_count or named_bulk.n_obs) - 1
    assert train_set.uns["release_digest"] == release_digest
    assert context.find_job().read_artifact(f"split/{matrix_name}.tsv").count(b"\tset aside") == 1


def test_train_selects_matrix_and_options_by_kind(context, models, release_digest):
    assert {kind: inputs["model_name"] for kind, inputs in models.items()} == MODEL_NAMES
    children = context.find_job().find_children()
    assert list(children) == list(MODEL_NAMES.values())
    for kind, inputs in models.items():
        metadata = oncolatent.load(inputs["model"].path).metadata
        assert (metadata.kind, metadata.release_digest) == (kind, release_digest)
        assert len(metadata.batches) == (2 if kind == "vae" else 0)
        assert children[inputs["model_name"]].fetch_state().params["steps"] == "40"


@pytest.mark.parametrize("store_samples", [False, True])
def test_train_passes_store_samples_to_ufdn(context, splits, monkeypatch, store_samples):
    def report_option(data, *, store_samples, **options):
        raise oncolatent.InputError(f"store_samples={store_samples}")

    monkeypatch.setattr("oncolatent.models.ufdn.training.train.train_ufdn", report_option)
    model = context.create_artifact(Model, "unused")
    with pytest.raises(SystemExit, match=f"store_samples={store_samples}"):
        train.python_func("options", "oncolatent", "ufdn", splits["train"], "default", 0, 1, "", store_samples, model)


@pytest.mark.parametrize("kind", MODEL_NAMES)
def test_evaluate_reports_metrics_to_kubeflow_and_mlflow(context, evaluations, kind):
    job, metrics = context.find_job(), evaluations[kind]["metrics"].metadata
    assert metrics.items() <= job.find_children()[MODEL_NAMES[kind]].fetch_state().metrics.items()
    assert job.fetch_state().metrics[f"{kind}/test_samples"] == metrics["test_samples"]
    assert "held-out samples" in Path(evaluations[kind]["report"].path).read_text()


def test_register_stores_exactly_test_metrics_in_model(context, version_labels, evaluations):
    job = context.find_job()
    versions = find_job_versions(job)
    assert version_labels == list(map(str, versions)) == [f"{name}/1" for name in MODEL_NAMES.values()]
    for version, outputs in zip(versions, evaluations.values(), strict=True):
        assert fetch_test_metrics(job.client, version) == outputs["metrics"].metadata


def test_export_bento_and_smoke_test_receive_every_model(context, version_labels, splits, named_bulk, monkeypatch):
    """tests/serving tests the bento itself, which takes too long here."""
    bento, received = context.create_artifact(Artifact, "bento"), {}

    def build_fake_bento(model_uris, directory):
        directory.mkdir()
        (directory / "models.json").write_text(json.dumps(model_uris))
        return "oncolatent:test"

    monkeypatch.setattr(bento_build, "build_bento", build_fake_bento)
    monkeypatch.setattr(bento_smoke_test, "check_bento", lambda directory, examples: received.update(examples))
    export_bento.python_func("job", bento)
    smoke_test.python_func("job", bento, splits["test"])
    job = context.find_job()
    assert job.fetch_state().tags.bento_tag == "oncolatent:test"
    assert json.loads(job.read_artifact("bento/models.json")) == [f"models:/{label}" for label in version_labels]
    gene_counts = {kind: data.n_vars for kind, data in received.items()}
    assert gene_counts == {"ufdn": named_bulk.n_vars, "vae": 200, "third": named_bulk.n_vars}


def test_analyze_transition_records_unsuitable_data_without_failing(context, models, splits):
    report = context.create_artifact(HTML, "transition")
    for transition in ("", "SKCM:BRCA"):
        analyze_transition.python_func("job", transition, **models["ufdn"], test=splits["test"], seed=0, report=report)
        state = context.find_job().find_children()["oncolatent-ufdn"].fetch_state()
        assert ("BRCA" in state.tags.transition_report_error) == bool(transition)
    assert state.status != "FAILED" and not Path(report.path).exists()


def test_analyze_cells_reports_usable_cells_of_cell_model_only(context, models, imported, excluded_samples):
    report = context.create_artifact(HTML, "cell-report")
    for kind in ("third", "vae"):
        assert not Path(report.path).exists()
        analyze_cells.python_func(
            "job", **models[kind], matrices=imported["matrices"], excluded_samples=excluded_samples, report=report
        )
    assert Path(report.path).is_file()
    cell_table = context.find_job().find_children()["oncolatent-vae"].read_artifact("cells/cells.tsv")
    assert cell_table.count(b"SIMCELL") == 119


def test_gate_decides_on_every_model(context, decisions, version_labels):
    job = context.find_job()
    assert [str(decision.challenger) for decision in decisions] == version_labels
    assert [decision.verdict for decision in decisions] == ["promoted"] * 3
    assert [str(find_champion(job.client, name)) for name in MODEL_NAMES.values()] == version_labels
    assert job.fetch_state().status == "FINISHED"


def test_check_source_ends_job_on_decided_files(context, decisions):
    assert call_check_source(context, "repeated") == "unchanged"
    state = context.find_job("repeated").fetch_state()
    assert (state.status, state.name) == ("FINISHED", "bulk.h5ad: unchanged")
    assert state.tags.decided_by == context.find_job().id


def test_check_source_records_no_credentials_of_mirror(context, monkeypatch):
    monkeypatch.setattr(source_check, "build_manifest", lambda *_: Manifest(source="gdc", title="GDC", files=[]))
    inputs = build_file_inputs(context) | {"mirror": "https://user:secret1@mirror.invalid"}
    manifest = context.create_artifact(Artifact, "mirror-manifest")
    check_source.python_func(
        "mirror", "test", "oncolatent", "gdc", cohorts="", if_changed=False, manifest=manifest, **inputs
    )
    mirror = context.find_job("mirror").fetch_state().params["mirror"]
    assert "mirror.invalid" in mirror and "secret1" not in mirror


def test_files_that_one_family_decided_on_are_new_to_another(context, decisions):
    assert call_check_source(context, "other-family", "liver") == "new"
    job = context.find_job("other-family")
    assert (job.fetch_state().name, job.find_previous_job()) == ("liver, bulk.h5ad", None)


def test_finish_fails_job_that_did_not_reach_gate(context):
    finish.python_func("killed", "scheduled", "liver")
    state = context.find_job("killed").fetch_state()
    assert (state.status, state.tags.launch, state.tags.family) == ("FAILED", "scheduled", "liver")


def test_pipeline_has_tasks_for_every_registered_kind(context, tmp_path):
    compile_pipeline(tmp_path / "pipeline.yaml", ClusterSettings())
    spec, _ = yaml.safe_load_all((tmp_path / "pipeline.yaml").read_text())
    tasks = spec["components"]["comp-condition-2"]["dag"]["tasks"]
    display_names = {task["taskInfo"]["name"] for task in tasks.values()}
    assert display_names >= {f"{step}-{kind}" for step in ("train", "evaluate", "register") for kind in MODEL_NAMES}
    assert tasks["export-bento"]["dependentTasks"] == ["register", "register-2", "register-3"]
