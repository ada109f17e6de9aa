"""The temporary directories of uploads, which are removed even if the service is killed."""

import fcntl
import os
import secrets
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_NAME_PREFIX = "oncolatent-upload-"
# The subshell is orphaned in its own session, so killing the service's process group or tree does not reach it.
# Its `read` returns when all processes that hold the pipe have exited.
_CLEANUP_SCRIPT = 'trap "" HUP INT TERM; exec 3<&0; (read -r _ <&3; rm -rf -- "$1"*) &'


class UploadDirectories:
    """Creates a directory for each upload, which is removed by the first of three mechanisms.

    The request removes it when it ends. A cleanup process removes it when the service exits. If that process was
    killed too, as when a container stops, the next service to start removes it.
    """

    def __init__(self) -> None:
        self._parent_directory = Path(tempfile.gettempdir())
        self._prefix = f"{_NAME_PREFIX}{secrets.token_hex(8)}-"
        self._pipe_descriptor: int | None = None
        self._lock = threading.Lock()
        for directory in self._parent_directory.glob(f"{_NAME_PREFIX}*"):
            # A running request locks its directory before it writes to it.
            with suppress(OSError):
                if any(directory.iterdir()):
                    with _lock_directory(directory, fcntl.LOCK_NB):
                        shutil.rmtree(directory)

    def start_cleanup_process(self) -> int:
        """Start the process unless it runs, and return the pipe that a process holds open to delay the cleanup."""
        with self._lock:
            if self._pipe_descriptor is None:
                self._pipe_descriptor = _spawn_cleanup_process(self._parent_directory / self._prefix)
            return self._pipe_descriptor

    @contextmanager
    def create_directory(self) -> Iterator[Path]:
        """Yield a new directory that only this user can read."""
        self.start_cleanup_process()
        directory = Path(tempfile.mkdtemp(prefix=self._prefix, dir=self._parent_directory))
        try:
            with _lock_directory(directory):
                yield directory
        finally:
            shutil.rmtree(directory, ignore_errors=True)

    def close(self) -> None:
        """Remove the directories of the requests that are still running, and let the cleanup process exit."""
        for directory in self._parent_directory.glob(f"{self._prefix}*"):
            shutil.rmtree(directory, ignore_errors=True)
        if self._pipe_descriptor is not None:
            os.close(self._pipe_descriptor)
            self._pipe_descriptor = None


def _spawn_cleanup_process(path_prefix: Path) -> int:
    read_descriptor, write_descriptor = os.pipe()
    with os.fdopen(read_descriptor) as pipe:
        subprocess.run(
            ["/bin/sh", "-c", _CLEANUP_SCRIPT, "sh", str(path_prefix)],
            stdin=pipe,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={"PATH": os.defpath},
            start_new_session=True,
            check=True,
        )
    return write_descriptor


@contextmanager
def _lock_directory(directory: Path, flags: int = 0) -> Iterator[None]:
    descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | flags)
        yield
    finally:
        os.close(descriptor)
