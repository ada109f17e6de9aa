"""Helpers that run loopback servers, and containers with no files but those of their image."""

import os
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import httpx

from oncolatent import processes

REPOSITORY_ROOT = Path(__file__).parents[2]
MLFLOW_HOST = "mlflow.oncolatent.svc.cluster.local"
"""The hostname in the manifests. Each container's /etc/hosts maps it, and `mlflow`, to loopback."""


def get_tool_path(name):
    return str(Path(os.environ["CLUSTER_CACHE"], "servers", "bin", name))


def check_output(*command, **options):
    """Run `command`, assert that it succeeds, and return its standard output."""
    result = subprocess.run([*map(str, command)], capture_output=True, text=True, timeout=3_600, **options)
    assert result.returncode == 0, (result.stdout + result.stderr)[-5_000:]
    return result.stdout.strip()


def find_free_port():
    return processes.claim_port(processes.LOOPBACK, 0)


def wait_until(condition, timeout_seconds=240):
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"The condition is still false after {timeout_seconds} s."
        time.sleep(0.5)
    return result


def get_status(url, **options):
    """Return the HTTP status code of a GET request, or None if the connection fails."""
    try:
        return httpx.get(url, trust_env=False, **options).status_code
    except httpx.TransportError:
        return None


@contextmanager
def run_server(command, log_path, is_ready, **options):
    """Start `command`, wait until `is_ready()`, and terminate the process after the block."""
    with log_path.open("wb") as log_file:
        process = subprocess.Popen(
            [*map(str, command)], stdin=subprocess.DEVNULL, stdout=log_file, stderr=log_file, **options
        )
    try:
        wait_until(lambda: process.poll() is not None or is_ready())
        assert process.poll() is None, log_path.read_text()[-5_000:]
        yield process
    finally:
        processes.terminate_process_tree(process.pid)
        process.wait()


@contextmanager
def create_container(image, environment):
    """Yield the prefix that runs a command in a new container as the image's user, and its root directory."""
    host_options = [f"--add-host={hostname}:127.0.0.1" for hostname in (MLFLOW_HOST, "mlflow")]
    container_name = check_output("buildah", "from", "--pull-never", *host_options, image)
    try:
        environment_options = [f"--env={name}={value}" for name, value in environment.items()]
        command_prefix = ["buildah", "run", "--isolation=chroot", *environment_options, container_name, "--"]
        assert f"127.0.0.1 {MLFLOW_HOST}" in " ".join(check_output(*command_prefix, "cat", "/etc/hosts").split())
        yield command_prefix, Path(check_output("buildah", "mount", container_name))
    finally:
        check_output("buildah", "rm", container_name)
