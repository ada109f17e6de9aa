"""The mapping from the options of `run` and `retrain` to pipeline parameters."""

import inspect

import pytest

from oncolatent.cli import app
from oncolatent.pipelines.local import runner
from oncolatent.pipelines.training import PATH_PARAMETERS, build_training_pipeline

COMMON_OPTIONS = (
    "--units tpm --cell-units counts --batch plate --preset paper --seed 3 --steps 7 "
    "--transition SKCM:GBM --full-report --accept-drift --hold --family liver "
    "--layer raw --cell-layer counts --store-samples --genes-in rows --ignore a --ignore b*"
)
COMMON_PARAMETERS = {
    "units": "tpm",
    "cell_units": "counts",
    "batch": "plate",
    "preset": "paper",
    "seed": 3,
    "steps": 7,
    "transition": "SKCM:GBM",
    "full_report": True,
    "accept_drift": True,
    "hold": True,
    "family": "liver",
    "layer": "raw",
    "genes_in": "rows",
    "ignore": "a\nb*",
    "cell_layer": "counts",
    "store_samples": True,
}


@pytest.fixture
def capture_parameters(monkeypatch, tmp_path):
    """Return a function that runs a command and returns the parameters that it passes to the pipeline."""
    monkeypatch.chdir(tmp_path)
    captured = {}

    def record_parameters(workspace, parameters, on_progress):
        captured.update(parameters)
        return runner.SkippedRun("earlier")

    def run_command(command):
        app(command.split(), standalone_mode=False)
        return captured

    monkeypatch.setattr(runner, "run_pipeline_locally", record_parameters)
    return run_command


@pytest.mark.parametrize(
    ("command", "source_parameters"),
    [("run", {}), ("retrain --force", {"source": "", "cohorts": "", "mirror": "", "if_changed": False})],
)
def test_each_option_sets_its_pipeline_parameter(capture_parameters, tmp_path, command, source_parameters):
    for name in PATH_PARAMETERS:
        (tmp_path / name).touch()
    path_options = " ".join(f"--{name.replace('_', '-')} {name}" for name in PATH_PARAMETERS)
    parameters = capture_parameters(f"{command} {path_options} {COMMON_OPTIONS}")
    path_parameters = {name: str(tmp_path / name) for name in PATH_PARAMETERS}
    assert parameters == COMMON_PARAMETERS | path_parameters | source_parameters
    assert parameters.keys() <= inspect.signature(build_training_pipeline().pipeline_func).parameters.keys()


def test_retrain_defaults_to_changed_gdc_files(capture_parameters):
    parameters = capture_parameters("retrain --cohorts GBM,LUAD --mirror http://127.0.0.1:1")
    expected = {"source": "gdc", "cohorts": "GBM,LUAD", "mirror": "http://127.0.0.1:1", "if_changed": True}
    assert expected.items() <= parameters.items()
    assert None not in parameters.values()
