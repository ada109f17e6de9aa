import pytest
from typer.testing import CliRunner

from oncolatent.cli import app
from oncolatent.data.io.write import write_result


@pytest.fixture
def invoke_cli(tmp_path, monkeypatch):
    """Return a function that runs a command in this process, in `tmp_path`, and propagates its exceptions."""
    monkeypatch.chdir(tmp_path)

    def invoke_command(command):
        result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result

    return invoke_command


@pytest.fixture
def working_directory(tmp_path, bulk, model_directories):
    """A directory with a count matrix, its labels, and a link to a trained model of each kind."""
    write_result(bulk, tmp_path / "counts.tsv")
    write_result(bulk.obs, tmp_path / "labels.csv")
    for kind in ("ufdn", "vae"):
        (tmp_path / kind).symlink_to(model_directories / kind)
    return tmp_path
