"""Running the tasks of `kfp.local` through the fork server."""

import multiprocessing
import subprocess
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from kfp.local import subprocess_task_handler
from kfp.local.status import Status

from oncolatent.pipelines.local import fork_server
from oncolatent.processes import terminate_process_tree

type MessageCallback = Callable[[str], None]
type StepRunner = Callable[[Sequence[str], Mapping[str, str]], bool]
"""Takes a step's compiled command line and environment variables, and returns whether the step succeeded."""

# The background job reads standard input until the runner exits, even by SIGKILL. It then terminates the process
# group, because a running step would continue without the workspace lock. Standard output is the runner's socket,
# which moves to CONNECTION_FD; standard error is the log file.
_WATCHDOG_SCRIPT = (
    f'exec 9<&0 </dev/null; (cat <&9; kill 0) >/dev/null 2>&1 & exec "$@" {fork_server.CONNECTION_FD}>&1 >&2'
)


@contextmanager
def replace_task_handler(run_step: StepRunner) -> Iterator[None]:
    """Make `kfp.local` execute its tasks with `run_step` for the duration of the block.

    kfp's handler repeats all imports in each task, rewrites "python3" inside the user's paths, fails on an interpreter
    path that contains a space, leaves the task running after an interrupt, and trains the second model after the first
    has failed. kfp has no public way to register another handler, so this replaces the class that it looks up.
    """
    original_handler = subprocess_task_handler.SubprocessTaskHandler
    has_failed = False

    class TaskHandler(subprocess_task_handler.SubprocessTaskHandler):
        def validate_image(self, image: str) -> None:
            """Accept any image, since a local run uses none."""

        def run(self) -> Status:
            nonlocal has_failed
            has_failed = has_failed or not run_step(self.full_command, self.env_vars)
            return Status.FAILURE if has_failed else Status.SUCCESS

    subprocess_task_handler.SubprocessTaskHandler = TaskHandler
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*have no effect in the current local runner")
            yield
    finally:
        subprocess_task_handler.SubprocessTaskHandler = original_handler


@contextmanager
def start_fork_server(
    environment: Mapping[str, str], temporary_directory: Path, log_file: IO[str], on_progress: MessageCallback
) -> Iterator[StepRunner]:
    """Yield a function that runs one step. Leaving the block terminates the server and any running step."""
    connection, server_connection = multiprocessing.Pipe()

    def run_step(command: Sequence[str], variables: Mapping[str, str]) -> bool:
        # A closed connection means that the server has exited. The log file has the cause.
        with suppress(EOFError, ConnectionError):
            connection.send((list(command), dict(variables)))
            while True:
                event_type, value = connection.recv()
                if event_type == fork_server.EXIT_CODE:
                    return bool(value == 0)
                on_progress(value)
        return False

    with (
        connection,
        subprocess.Popen(
            ["sh", "-c", _WATCHDOG_SCRIPT, "sh", sys.executable, "-m", fork_server.__name__],
            env={**environment, "TMPDIR": str(temporary_directory), "_KFP_RUNTIME": "true"},
            # `python -m` imports from the working directory, where a user's file could shadow a module.
            cwd=temporary_directory,
            # A new process group limits the watchdog's `kill 0` to the server and its steps.
            process_group=0,
            stdin=subprocess.PIPE,
            stdout=server_connection.fileno(),
            stderr=log_file,
        ) as server,
    ):
        server_connection.close()
        try:
            yield run_step
        finally:
            terminate_process_tree(server.pid)
