import json
import logging
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from unittest.mock import patch

import pytest
from kfp.dsl.executor import Executor

from oncolatent.cli import app
from oncolatent.pipelines import training
from oncolatent.pipelines.local import runner
from oncolatent.serving.bento import build, smoke_test

from ..sources.conftest import mirror, publish_samples, star_genes  # noqa: F401


@pytest.fixture(autouse=True)
def build_pipeline_in_thread(monkeypatch):
    """kfp inspects the whole stack for each setting of a task, which takes 15 s for one pipeline under pytest."""
    build_pipeline = training.build_training_pipeline

    def build_in_thread(*arguments):
        with ThreadPoolExecutor(1) as executor:
            return executor.submit(build_pipeline, *arguments).result()

    monkeypatch.setattr(training, "build_training_pipeline", build_in_thread)


@contextmanager
def run_steps_in_process(environment, temporary_directory, log_file, on_progress):
    """Replace `start_fork_server` by executing each compiled component in the test process."""

    def run_step(command, variables):
        component_source, _, executor_input, _, function_name = command[3:8]
        exec(component_source, namespace := {})
        with patch.dict(os.environ, environment, TMPDIR=str(temporary_directory)):
            try:
                Executor(json.loads(executor_input), namespace[function_name]).execute()
            except SystemExit:
                return False
        return True

    yield run_step


@pytest.fixture
def run_cli_in_process(monkeypatch, capsys, tmp_path):
    """Return a function that runs `oncolatent` in the test process and returns its standard output.

    The steps also run in the test process, which saves their imports, and the bento is a stub.
    local/test_runner.py covers real processes and a real bento.
    """

    def build_stub_bento(models, destination):
        destination.mkdir(parents=True)
        (destination / "models.txt").write_text("\n".join(models))
        return "oncolatent:stub"

    def run_command(*arguments):
        app([*map(str, arguments)], standalone_mode=False)
        return capsys.readouterr().out

    monkeypatch.setattr(runner, "start_fork_server", run_steps_in_process)
    monkeypatch.setattr(build, "build_bento", build_stub_bento)
    monkeypatch.setattr(smoke_test, "check_bento", lambda *_: None)
    # The steps reconfigure this logger, and monkeypatch restores it.
    for attribute, value in (("handlers", [logging.NullHandler()]), ("propagate", True), ("level", logging.NOTSET)):
        monkeypatch.setattr(logging.getLogger("oncolatent"), attribute, value)
    monkeypatch.chdir(tmp_path)
    return run_command
