"""Ports, startup and termination of servers that run as child processes."""

import ipaddress
import socket
import subprocess
import sys
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import httpx
import psutil

from oncolatent import watchdog
from oncolatent.errors import InputError, OncolatentError

LOOPBACK = "127.0.0.1"
_STARTUP_TIMEOUT_SECONDS = 180


def claim_port(host: str, port: int) -> int:
    """Return `port`, or any free port if it is 0. Raise InputError if it cannot be bound."""
    try:
        address_family = socket.AF_INET6 if ipaddress.ip_address(host).version == 6 else socket.AF_INET
        with socket.create_server((host, port), family=address_family) as probe:
            return int(probe.getsockname()[1])
    except (ValueError, OverflowError, OSError) as error:
        raise InputError(f"Cannot listen on {host} port {port} ({error}). Choose another address or port.") from error


def format_base_url(host: str, port: int) -> str:
    address = ipaddress.ip_address(host)
    if address.version == 6:
        return f"http://[{'::1' if address.is_unspecified else host}]:{port}"
    return f"http://{LOOPBACK if address.is_unspecified else host}:{port}"


@contextmanager
def run_server(
    module: Sequence[str],
    ready_url: str,
    environment: Mapping[str, str],
    working_directory: Path,
    output: IO[bytes] | None = None,
    is_temporary_directory: bool = False,
) -> Iterator[subprocess.Popen[bytes]]:
    """Start `python -m *module`, and yield the process once `ready_url` responds.

    The server and its descendants are terminated after the block, or when this process is killed.
    `working_directory` is then deleted if `is_temporary_directory` is true.
    """
    with _run_watchdog([working_directory] if is_temporary_directory else []) as server_id:
        process = subprocess.Popen(
            [sys.executable, "-m", *module],
            env={**environment, watchdog.SERVER_ID_VARIABLE: server_id},
            cwd=working_directory,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
        try:
            deadline = time.monotonic() + _STARTUP_TIMEOUT_SECONDS
            # Requests to a local address must bypass a proxy from the environment.
            with httpx.Client(trust_env=False) as client:
                while not _is_ready(client, ready_url):
                    if process.poll() is not None or time.monotonic() > deadline:
                        raise OncolatentError(f"The {module[0]} server did not start. See its output for the cause.")
                    time.sleep(0.1)
            yield process
        finally:
            if process.poll() is None:
                terminate_process_tree(process.pid)
            process.wait()


def terminate_process_tree(pid: int) -> None:
    """Terminate process `pid` and its descendants, and kill those that outlast the timeout."""
    try:
        parent = psutil.Process(pid)
        descendants = parent.children(recursive=True)
    except psutil.NoSuchProcess:
        return
    # Terminate the parent first, since a supervisor would restart its workers.
    watchdog.terminate_processes([parent])
    watchdog.terminate_processes(descendants)


@contextmanager
def _run_watchdog(temporary_directories: Sequence[Path]) -> Iterator[str]:
    """Yield a new server ID. The processes that have it are terminated when the block or this process exits."""
    server_id = uuid.uuid4().hex
    # -P, because the working directory could shadow a module.
    command = [sys.executable, "-P", "-m", watchdog.__name__, server_id, *map(str, temporary_directories)]
    # In its own session, so that it survives a signal to this process group.
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True)
    try:
        yield server_id
    finally:
        # Closing the pipe would not suffice, because a fork of this process could keep it open.
        process.communicate(b"\n")


def _is_ready(client: httpx.Client, url: str) -> bool:
    try:
        return client.get(url).is_success
    except httpx.TransportError:
        return False
