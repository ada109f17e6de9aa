import os
import signal
import subprocess
import sys
import time

import httpx
import pytest

from oncolatent.processes import LOOPBACK, claim_port, format_base_url

# Like BentoML's supervisor, it starts its worker in a new session.
SUPERVISOR_SOURCE = f"""
import subprocess, sys
command = [sys.executable, "-m", "http.server", "--bind", "{LOOPBACK}", sys.argv[1]]
subprocess.run(command, stdout=subprocess.DEVNULL, start_new_session=True)
"""
LAUNCHER_SOURCE = """
import os, pathlib, sys
from oncolatent.processes import run_server
port, url, directory = sys.argv[1:]
with run_server(["supervisor", port], url, os.environ, pathlib.Path(directory), is_temporary_directory=True) as server:
    print(server.pid, flush=True)
    server.wait()
"""


@pytest.mark.parametrize("killed_process", ["launcher", "supervisor"])
def test_sigkill_leaves_no_worker_and_no_temporary_directory(killed_process, tmp_path):
    (directory := tmp_path / "server").mkdir()
    (directory / "supervisor.py").write_text(SUPERVISOR_SOURCE)
    port = claim_port(LOOPBACK, 0)
    url = format_base_url(LOOPBACK, port)
    command = [sys.executable, "-c", LAUNCHER_SOURCE, str(port), url, directory]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as launcher:
        supervisor_pid = int(launcher.stdout.readline())
        os.kill(launcher.pid if killed_process == "launcher" else supervisor_pid, signal.SIGKILL)
    deadline = time.monotonic() + 30
    while directory.exists():
        assert time.monotonic() < deadline
        time.sleep(0.02)
    with pytest.raises(httpx.ConnectError):
        httpx.get(url, trust_env=False)
