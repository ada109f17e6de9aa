"""The process that forks the steps of a local run, so that they share its imports.

Without it, each step spends several seconds importing MLflow and pandas. The forkserver of `multiprocessing` is no
substitute: it finishes all preloading before the first fork, and its children outlive a parent that is killed.

The runner sends `(command, variables)` over the socket at CONNECTION_FD. It receives a PROGRESS event for each record
that the step logs, and then one EXIT_CODE event. Standard output and standard error go to the run's log file.
"""

import gc
import importlib
import logging
import multiprocessing
import os
import sys
import tempfile
from collections.abc import Mapping, Sequence
from multiprocessing.connection import Connection
from pathlib import Path

CONNECTION_FD = 3
PROGRESS = "progress"
EXIT_CODE = "exit_code"

# Neither list may import torch: CUDA is unusable in a forked process once the parent has initialized it.
STARTUP_MODULES = (
    "kfp.dsl.executor_main",
    "oncolatent.lifecycle.promotion.decision_log",
    "oncolatent.lifecycle.tracking.step",
    "oncolatent.data.io.read",
    "mlflow.store.tracking.sqlalchemy_store",
    "mlflow.store.model_registry.sqlalchemy_store",
)
"""Imported before the first step."""
DEFERRED_MODULES = (
    "oncolatent.lifecycle.dvc_store",
    "oncolatent.lifecycle.steps.validation",
    "oncolatent.reports.evaluation",
    "oncolatent.analysis.evaluation.ufdn",
    "oncolatent.analysis.evaluation.embedding",
    "oncolatent.reports.evaluation_sections",
    "matplotlib.backends.backend_pdf",
    "matplotlib.backends.backend_svg",
    "mlflow.pyfunc",
    "oncolatent.serving.bento.smoke_test",
    "oncolatent.reports.cells",
    "oncolatent.lifecycle.promotion.gate",
)
"""Imported while earlier steps run, in the order in which later steps need them."""


class _ProgressHandler(logging.Handler):
    """Send the message of each log record to the runner."""

    def __init__(self, connection: Connection) -> None:
        super().__init__()
        self._connection = connection

    def emit(self, record: logging.LogRecord) -> None:
        self._connection.send((PROGRESS, record.getMessage()))


def execute_step(command: Sequence[str], variables: Mapping[str, str], connection: Connection) -> None:
    """Pass the component source in a compiled command line to kfp's executor, as that command's shell script does."""
    from kfp.dsl.executor_main import executor_main

    os.environ.update(variables)
    logger = logging.getLogger("oncolatent")
    logger.addHandler(logging.StreamHandler())
    logger.addHandler(_ProgressHandler(connection))
    logger.setLevel(logging.INFO)
    logger.propagate = False

    _shell, _shell_flags, _script, component_source, *executor_arguments = command
    with tempfile.TemporaryDirectory() as temporary_directory:
        module_path = Path(temporary_directory, "ephemeral_component.py")
        module_path.write_text(component_source, encoding="utf-8")
        sys.argv[1:] = ["--component_module_path", str(module_path), *executor_arguments]
        executor_main()


def main() -> None:
    os.set_inheritable(CONNECTION_FD, False)
    connection = Connection(CONNECTION_FD)
    # The system libraries of macOS are not fork-safe, so steps are spawned there and preloading would gain nothing.
    can_fork = sys.platform == "linux"
    context = multiprocessing.get_context("fork") if can_fork else multiprocessing.get_context("spawn")
    deferred_modules = iter(DEFERRED_MODULES if can_fork else ())
    for module_name in STARTUP_MODULES if can_fork else ():
        importlib.import_module(module_name)

    while True:
        try:
            command, variables = connection.recv()
        except EOFError:
            return
        # Otherwise the step's garbage collector writes to every shared object, which copies its memory page.
        gc.freeze()
        step = context.Process(target=execute_step, args=(command, variables, connection))
        step.start()
        # The first steps are single-threaded, so these imports use an idle core.
        while step.is_alive() and (deferred_module := next(deferred_modules, None)):
            importlib.import_module(deferred_module)
        step.join()
        connection.send((EXIT_CODE, step.exitcode))


if __name__ == "__main__":
    main()
