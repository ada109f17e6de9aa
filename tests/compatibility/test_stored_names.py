"""Released names in stored files: model keys, MLflow keys, output files and their columns."""

import json
import re
from pathlib import Path

import pytest
from mlflow import MlflowClient
from safetensors.numpy import load_file
from typer.testing import CliRunner

import oncolatent
from oncolatent.cli import app

# Their keys are data (genes, cohorts, file names), not names that the product chooses.
DATA_KEYED_FIELDS = ("gene_identifiers", "cohorts", "own_files", "files")
# MLflow and BentoML choose the names in these.
THIRD_PARTY_DIRECTORIES = ("bento", "data_docs", "code")
GREAT_EXPECTATIONS_RESULTS = ("bulk.json", "cells.json")


def describe_keys(node):
    if isinstance(node, list):
        return describe_keys(node[0]) if node else ...
    if not isinstance(node, dict):
        return ...
    return {key: ... if key in DATA_KEYED_FIELDS else describe_keys(value) for key, value in node.items()} or ...


def describe_file(path):
    if path.suffix in (".tsv", ".csv"):
        return re.split("[\t,]", path.read_text().partition("\n")[0])[:30]
    if path.suffix == ".json" and path.name not in GREAT_EXPECTATIONS_RESULTS:
        return describe_keys(json.loads(path.read_text()))
    if path.suffix == ".safetensors":
        return {key: str(array.dtype) for key, array in load_file(path).items()}
    return ...


def describe_directory(directory):
    paths = {path.relative_to(directory): path for path in directory.rglob("*") if path.is_file()}
    return {
        name.as_posix(): describe_file(path)
        for name, path in paths.items()
        if not {*name.parts} & {*THIRD_PARTY_DIRECTORIES}
    }


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_model_files(assert_snapshot, training_samples, cells, tmp_path, preset):
    training_samples = training_samples.copy()
    training_samples.var["length"] = 1_000
    oncolatent.train_ufdn(training_samples, preset=preset, steps=2).save(tmp_path / "ufdn")
    oncolatent.train_vae(cells, preset=preset, steps=2).save(tmp_path / "vae")
    assert_snapshot(f"models_{preset}", describe_directory(tmp_path))


def test_command_outputs(assert_snapshot, model_directories, bulk, cells, clones, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, data in (("bulk", bulk), ("cells", cells), ("clones", clones)):
        data.write_h5ad(f"{name}.h5ad")
    for name, data in (("bulk", bulk), ("cells", cells)):
        Path(f"{name}.gmt").write_text(
            "".join("\t".join([f"set{index}", "", *data.var_names[index::4][:40]]) + "\n" for index in range(4))
        )
    bulk.obs[[]].assign(purity=range(bulk.n_obs)).rename_axis("sample").to_csv("covariates.csv")
    oncolatent.train_vae(clones, steps=60).save("clone_vae")
    for kind in ("ufdn", "vae"):
        Path(kind).symlink_to(model_directories / kind)
    for line in (
        "embed vae cells.h5ad --out out/embed.csv",
        "classify ufdn bulk.h5ad --out out/classify.csv",
        "interpolate ufdn bulk.h5ad --to GBM --out out/interpolate.csv",
        "analyze samples ufdn bulk.h5ad --covariates covariates.csv --out out/samples",
        "analyze transition ufdn bulk.h5ad --from SKCM --to GBM --rank 3 --annotation bulk.gmt --out out/transition",
        "analyze cells vae cells.h5ad --signatures cells.gmt --out out/cells",
        "analyze cells clone_vae clones.h5ad --out out/clones",
    ):
        result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
        assert result.exit_code == 0, result.output
    outputs = describe_directory(tmp_path / "out")
    # Its further columns exist only if the trajectory branches, which depends on the processor's rounding.
    for report in ("cells", "clones"):
        outputs[f"{report}/branch_markers.tsv"] = outputs[f"{report}/branch_markers.tsv"][:4]
    for name, columns in outputs.items():
        # The number of clusters, and so of numbered columns, depends on the processor's rounding.
        if isinstance(columns, list):
            outputs[name] = list(dict.fromkeys(re.sub(r"(?<!\br)\d+$", "N", column) for column in columns))
    assert_snapshot("command_outputs", outputs)


def test_workspace_keys(assert_snapshot, pipeline_run, tmp_path):
    root = pipeline_run[0]
    client = MlflowClient(f"sqlite:///{root / 'mlflow.db'}", f"sqlite:///{root / 'mlflow.db'}")
    document = {"files": sorted(path.name for path in root.iterdir())}
    for run in client.search_runs([client.get_experiment_by_name("oncolatent").experiment_id]):
        (artifacts,) = root.glob(f"mlartifacts/*/{run.info.run_id}/artifacts")
        name = "job" if "job" in run.data.tags else run.data.tags["model"]
        document[name] = {
            field: dict.fromkeys(getattr(run.data, field), ...) for field in ("tags", "params", "metrics")
        }
        # Whether it is set depends on how the package was installed.
        document[name]["tags"].pop("mlflow.source.git.commit", None)
        document[name]["artifacts"] = describe_directory(artifacts)
    for model in client.search_registered_models():
        version = client.get_model_version(model.name, "1")
        document[f"models:/{model.name}"] = {"aliases": sorted(model.aliases), "tags": dict.fromkeys(version.tags, ...)}
    assert_snapshot("workspace", document)
