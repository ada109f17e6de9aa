"""infra/install.sh, with a stand-in for uv that records its arguments and fails on request."""

import shutil
import subprocess
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[1]
FAKE_UV = """#!/bin/sh
echo "$*" >>uv-calls.log
case "$*" in *"$FAILING_ARGUMENT"*) exit 2 ;; esac
mkdir -p .venv
"""


@pytest.fixture
def run_install(tmp_path):
    for name in (".python-version", "requirements.lock"):
        shutil.copy(CHECKOUT / name, tmp_path)
    (bin_directory := tmp_path / "bin").mkdir()
    for name in ("cat", "grep", "mkdir"):
        (bin_directory / name).symlink_to(shutil.which(name))

    def run_script(torch_backend="auto", failing_argument="never matches", has_uv=True):
        if has_uv:
            (bin_directory / "uv").write_text(FAKE_UV)
            (bin_directory / "uv").chmod(0o755)
        environment = {
            "PATH": str(bin_directory),
            "PYTHON": "false",
            "TORCH_BACKEND": torch_backend,
            "FAILING_ARGUMENT": failing_argument,
        }
        (log := tmp_path / "uv-calls.log").touch()
        command = ["/bin/sh", CHECKOUT / "infra/install.sh"]
        result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        calls = log.read_text().splitlines()
        return result, [call.partition("requirements.lock ")[2] for call in calls if call.endswith("torch")]

    return run_script


@pytest.mark.parametrize(
    ("options", "expected_torch_calls", "is_success"),
    [
        ({}, ["--torch-backend auto torch"], True),
        ({"failing_argument": "--torch-backend"}, ["--torch-backend auto torch", "torch"], True),
        ({"failing_argument": "--torch-backend", "torch_backend": "cpu"}, ["--torch-backend cpu torch"], False),
        ({"torch_backend": ""}, ["torch"], True),
    ],
)
def test_default_index_is_fallback_only_for_auto_backend(run_install, options, expected_torch_calls, is_success):
    result, torch_calls = run_install(**options)
    assert (torch_calls, result.returncode == 0) == (expected_torch_calls, is_success)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"failing_argument": "--clear"}, "Python 3.14 is not installed"), ({"has_uv": False}, "python3-venv")],
)
def test_missing_prerequisite_is_named(run_install, options, message):
    result, torch_calls = run_install(**options)
    assert result.returncode == 1 and message in result.stderr and not torch_calls
