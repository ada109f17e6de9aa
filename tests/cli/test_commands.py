import re
from unittest.mock import Mock

import anndata
import numpy as np
import pandas as pd
import pytest

import oncolatent
from oncolatent import cli
from oncolatent.data.io.write import write_result


@pytest.fixture
def invalid_files(working_directory, bulk):
    (working_directory / "empty.csv").write_text("gene,a,b\n")
    (working_directory / "foreign").mkdir()
    for name in ("model.json", "weights.safetensors"):
        (working_directory / "foreign" / name).write_text("{}")
    for name, invalid_value in (("nan", np.nan), ("negative", -1)):
        bulk.X[:, 0] = invalid_value
        write_result(bulk, working_directory / f"{name}.h5ad")


def test_commands_train_on_a_table_and_match_the_library(invoke_cli, working_directory, named_bulk):
    for command in (
        "validate counts.tsv --labels labels.csv",
        "train ufdn counts.tsv --labels labels.csv --out model --steps 20 --seed 3",
        "train vae counts.tsv --out small_vae --steps 5 --latent-dim 2",
        "classify model counts.tsv --out predictions.csv",
        "sample model --to GBM=0.5,LUAD=0.5 --count 3 --out generated.tsv",
        "analyze samples model counts.tsv --labels labels.csv --align-to GBM --out analysis",
        "embed small_vae counts.tsv --out latent.h5ad",
        "interpolate model counts.tsv --to gbm --from SKCM --fraction 0.5 --out translated.parquet",
    ):
        invoke_cli(command)

    model = oncolatent.load(working_directory / "model")
    assert (model.metadata.seed, model.metadata.configuration["steps"]) == (3, 20)
    assert model.metadata.data_digest == oncolatent.train_ufdn(named_bulk, steps=1).metadata.data_digest
    assert pd.read_csv(working_directory / "predictions.csv")["cohort"].tolist() == named_bulk.obs["cohort"].tolist()
    assert anndata.read_h5ad(working_directory / "latent.h5ad").obsm["X_oncolatent"].shape == (named_bulk.n_obs, 2)
    expected = model.interpolate(named_bulk, "GBM", "SKCM", 0.5).X
    np.testing.assert_allclose(pd.read_parquet(working_directory / "translated.parquet"), expected, atol=1e-5)
    assert pd.read_csv(working_directory / "generated.tsv", sep="\t", index_col=0).shape == (3, 400)
    assert "offset from GBM" in (working_directory / "analysis" / "report.html").read_text()
    assert "passed" in (working_directory / "validation.html").read_text()


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        ("embed ufdn absent.tsv --out out.csv", "absent.tsv: no such file"),
        ("embed absent counts.tsv --out out.csv", "absent is not a model directory"),
        ("embed ufdn empty.csv --out out.csv", "matrix is empty"),
        ("embed ufdn nan.h5ad --out out.csv", "NaN values"),
        ("train ufdn negative.h5ad --out out", "negative values"),
        ("embed ufdn counts.tsv --out out.docx", "must end in"),
        ("embed ufdn counts.tsv --out counts.tsv", "would be overwritten"),
        ("classify vae counts.tsv --out out.csv", "require a UFDN"),
        ("interpolate ufdn counts.tsv --to BRCA --out out.csv", "Unknown cohort 'BRCA'"),
        ("interpolate ufdn counts.tsv --to GBM --fraction 1.5 --out out.csv", "between 0 and 1"),
        ("train ufdn counts.tsv --out .", "would be overwritten"),
        ("train ufdn counts.tsv --out foreign", "contains other files"),
        ("sample ufdn --to GBM --status benign --out out.csv", "'benign'"),
        ("run --data absent.h5ad", "--data absent.h5ad: no such file"),
        ("serve", "holds no runs yet"),
        ("dashboard", "holds no runs yet"),
    ],
)
@pytest.mark.usefixtures("invalid_files")
def test_invalid_input_raises_one_error_line_and_writes_nothing(
    invoke_cli, working_directory, command, expected_message
):
    initial_paths = set(working_directory.iterdir())
    with pytest.raises(oncolatent.InputError, match=re.escape(expected_message)) as error:
        invoke_cli(command)
    assert "\n" not in str(error.value)
    assert set(working_directory.iterdir()) == initial_paths


def test_input_error_exits_with_status_2_and_no_traceback(run_cli, tmp_path):
    result = run_cli("run", "--data", "absent.h5ad", cwd=tmp_path)
    assert (result.returncode, result.stderr) == (2, "Error: --data absent.h5ad: no such file or directory.\n")


@pytest.mark.parametrize("error_class", [OSError, RuntimeError])
def test_unexpected_error_is_printed_without_its_password(error_class, monkeypatch, capsys):
    password = "swordfish"
    monkeypatch.setattr(cli, "app", Mock(side_effect=error_class(f"https://user:{password}@mlflow.invalid is down")))
    # `main` would otherwise reconfigure this process.
    for name in ("logging", "signal", "os"):
        monkeypatch.setattr(cli, name, Mock())
    with pytest.raises(SystemExit, match="1"):
        cli.main()
    message = capsys.readouterr().err
    assert "mlflow.invalid is down" in message and password not in message
