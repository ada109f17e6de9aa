from pathlib import Path

import pytest
import typer

from oncolatent import InputError
from oncolatent.cli import app
from oncolatent.cli.input_protection import InputProtectingCommand


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture
def input_directory(tmp_path):
    """Files that are never parsed, because the check precedes the command."""
    for name in (
        *("counts.tsv", "cluster.yaml", "labels.html", "samples/s1.tsv", "samples/s2.tsv", "elsewhere/s3.tsv"),
        *("report/report.html", "report/covariates.tsv", "model/model.json", "model/weights.safetensors"),
        *("tenx/matrix.mtx", "tenx/features.tsv", "tenx/barcodes.tsv"),
    ):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    (tmp_path / "symlink.tsv").symlink_to("counts.tsv")
    (tmp_path / "hardlink.tsv").hardlink_to(tmp_path / "counts.tsv")
    (tmp_path / "samples/s3.tsv").symlink_to("../elsewhere/s3.tsv")
    (tmp_path / "report/neighbours.tsv").symlink_to("../counts.tsv")
    (tmp_path / "linked_report").symlink_to("report")
    (tmp_path / "linked_covariates.tsv").symlink_to("report/covariates.tsv")
    (tmp_path / "weights.tsv").symlink_to("model/weights.safetensors")
    return tmp_path


@pytest.mark.parametrize(
    "command",
    [
        "embed model counts.tsv --out samples/../counts.tsv",
        "embed model counts.tsv --out symlink.tsv",
        "embed model symlink.tsv --out counts.tsv",
        "embed model counts.tsv --out hardlink.tsv",
        "embed model tenx/matrix.mtx --out tenx/barcodes.tsv",
        "classify model samples --out samples/s1.tsv",
        "classify model samples --out elsewhere/s3.tsv",
        "interpolate model samples --labels counts.tsv --to GBM --out counts.tsv",
        "sample model --to GBM --out weights.tsv",
        "analyze samples model counts.tsv --covariates report/covariates.tsv --out report",
        "analyze samples model counts.tsv --covariates linked_covariates.tsv --out linked_report",
        "analyze samples model report/neighbours.tsv --out report",
        "analyze cells model counts.tsv --signatures report/covariates.tsv --out report",
        "analyze transition model counts.tsv --from A --to B --annotation report/covariates.tsv --out report",
        "train ufdn counts.tsv --gene-table model/model.json --out model",
        "validate counts.tsv --labels labels.html --out labels.html",
        "compile --config cluster.yaml --out cluster.yaml",
    ],
)
def test_output_cannot_replace_an_input(invoke_cli, input_directory, command):
    initial_files = read_files(input_directory)
    with pytest.raises(InputError, match="would be overwritten by --out"):
        invoke_cli(command)
    assert read_files(input_directory) == initial_files


def test_default_output_cannot_replace_an_input(invoke_cli):
    Path("pipeline.yaml").write_text("image: trainer")
    with pytest.raises(InputError, match=r"would be overwritten by --out 'pipeline\.yaml'"):
        invoke_cli("compile --config pipeline.yaml")


def test_earlier_output_is_replaced_in_model_directory_and_workspace(invoke_cli, ufdn, tmp_path):
    ufdn.save(tmp_path / "model")
    for count in (1, 2):
        invoke_cli(f"sample model --to GBM --count {count} --workspace . --out model/generated.csv")
    assert len((tmp_path / "model/generated.csv").read_text().splitlines()) == 3


def test_every_command_is_protected():
    commands = [typer.main.get_command(app)]
    for command in commands:
        if hasattr(command, "commands"):
            commands.extend(command.commands.values())
        else:
            assert isinstance(command, InputProtectingCommand), command.name
    assert len(commands) > 20
