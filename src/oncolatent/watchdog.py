"""A process that terminates a server when the process that started the server exits, even through SIGKILL.

Usage: python -m oncolatent.watchdog SERVER_ID [TEMPORARY_DIRECTORY]. It acts when its standard input becomes readable.
"""

import shutil
import sys
import time
from collections.abc import Sequence
from contextlib import suppress

import psutil

SERVER_ID_VARIABLE = "_ONCOLATENT_SERVER_ID"
"""Identifies a server's processes, which can leave its process group and be reparented, but keep its environment."""

_TERMINATION_TIMEOUT_SECONDS = 10


def terminate_processes(processes: Sequence[psutil.Process]) -> None:
    """Terminate `processes`, and kill those that outlast the timeout."""
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.terminate()
    deadline = time.monotonic() + _TERMINATION_TIMEOUT_SECONDS
    while any(map(_is_alive, processes)) and time.monotonic() < deadline:
        time.sleep(0.02)
    for process in filter(_is_alive, processes):
        with suppress(psutil.NoSuchProcess):
            process.kill()


def _is_alive(process: psutil.Process) -> bool:
    try:
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False


def _find_server_processes(server_id: str) -> list[psutil.Process]:
    """Return the processes whose environment has `server_id`. That of a zombie or of another user is unreadable."""
    return [
        process
        for process in psutil.process_iter(["environ"], ad_value={})
        if process.info["environ"].get(SERVER_ID_VARIABLE) == server_id
    ]


def main() -> None:
    server_id, *temporary_directories = sys.argv[1:]
    # The kernel closes the pipe when the parent exits, whatever the cause.
    sys.stdin.buffer.read(1)
    # Repeated, because a supervisor can start a worker while it is being terminated.
    while processes := _find_server_processes(server_id):
        terminate_processes(processes)
    for directory in temporary_directories:
        shutil.rmtree(directory, ignore_errors=True)


if __name__ == "__main__":
    main()
