"""Reading uploaded files in a child process.

A malicious or corrupt file can crash the libraries that parse it, or make them exhaust the memory.
"""

import os
import select
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import anndata
import orjson
import psutil
from anndata import AnnData
from starlette.exceptions import HTTPException

import oncolatent
from oncolatent.errors import InputError
from oncolatent.serving.settings import MIB, TOKEN_VARIABLE, Limits
from oncolatent.serving.uploads.multipart import save_form_files
from oncolatent.serving.uploads.temporary_directories import UploadDirectories
from oncolatent.settings import get_variable_name

RESULT_FILE_NAME = "result.h5ad"

_WORKER_ARGUMENTS = ["-P", "-m", "oncolatent.serving.uploads.worker"]
_MAX_IDLE_MEMORY_BYTES = 400 * MIB
# A busy worker may use this many additional bytes of memory for each byte of the body limit.
_MEMORY_PER_BODY_BYTE = 6
_POLL_INTERVAL_SECONDS = 0.05


class UploadReader:
    """Reads one upload at a time. The worker process starts with the first upload, and is reused."""

    def __init__(self, limits: Limits) -> None:
        self._limits, self._lock = limits, threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._directories = UploadDirectories()

    def read_form(self, content_type: str, body: memoryview, units: str | None, **read_options: Any) -> AnnData:
        """Return the matrix in a multipart form. `read_options` are `layer`, `genes_in` and `ignore` of `read`."""
        with self._directories.create_directory() as directory:
            save_form_files(content_type, body, directory)
            options = {"units": units, **read_options}
            with self._lock:
                error = self._run_job({"directory": str(directory), "options": options, "limits": asdict(self._limits)})
            if error:
                raise HTTPException(error["status_code"], error["message"])
            return anndata.read_h5ad(directory / RESULT_FILE_NAME)

    def close(self) -> None:
        # A running request holds the lock until its worker exits.
        if process := self._process:
            process.kill()
        with self._lock:
            self._stop_worker()
            self._directories.close()

    def _stop_worker(self) -> None:
        if self._process:
            self._process.kill()
            self._process.communicate()
            self._process = None

    def _run_job(self, job: dict[str, Any]) -> Any:
        """Send `job` to the worker and return its error, or None. Kill a worker that exceeds a limit."""
        if self._process is None or self._process.poll() is not None:
            self._stop_worker()
            self._process = self._start_worker()
        process, deadline = self._process, time.monotonic() + self._limits.timeout_seconds
        assert process.stdin and process.stdout
        process.stdin.write(orjson.dumps(job) + b"\n")
        process.stdin.flush()
        max_memory_bytes = _MAX_IDLE_MEMORY_BYTES + _MEMORY_PER_BODY_BYTE * self._limits.max_body_bytes
        while not select.select([process.stdout], [], [], _POLL_INTERVAL_SECONDS)[0]:
            if _get_resident_bytes(process) > max_memory_bytes or time.monotonic() > deadline:
                self._stop_worker()
                raise HTTPException(
                    413,
                    f"Reading the files exceeds the limit of {max_memory_bytes // MIB:,} MiB of memory or "
                    f"{self._limits.timeout_seconds} seconds. Split them into smaller requests.",
                )
        line = process.stdout.readline()
        if not line or _get_resident_bytes(process) > _MAX_IDLE_MEMORY_BYTES:
            self._stop_worker()
        if not line:
            raise InputError("The files crashed the reader, and are probably corrupt. Save or download them again.")
        return orjson.loads(line)

    def _start_worker(self) -> subprocess.Popen[bytes]:
        environment = {name: value for name, value in os.environ.items() if name != TOKEN_VARIABLE}
        # In a bento, the package is not installed.
        environment["PYTHONPATH"] = str(Path(oncolatent.__file__).parents[1])
        environment[get_variable_name("max_read_values")] = str(self._limits.max_values)
        return subprocess.Popen(
            [sys.executable, *_WORKER_ARGUMENTS],
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            # A library's warning can quote a file, and must not reach the log.
            stderr=subprocess.DEVNULL,
            # The cleanup waits for the worker, which could otherwise write files after it.
            pass_fds=[self._directories.start_cleanup_process()],
        )


def _get_resident_bytes(process: subprocess.Popen[bytes]) -> int:
    with suppress(psutil.Error):
        return int(psutil.Process(process.pid).memory_info().rss)
    return 0
