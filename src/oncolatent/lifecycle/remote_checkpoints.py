"""Training checkpoints in the DVC remote, the only file store that outlives a killed step in every deployment."""

import logging
import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dvc.fs import FileSystem

from oncolatent.errors import OncolatentError
from oncolatent.lifecycle.dvc_store import open_remote_file_system
from oncolatent.redaction import redact_credentials

_POLL_INTERVAL_SECONDS = 1.0
_FILE_NAME_PREFIX = "checkpoint"

logger = logging.getLogger(__name__)


@contextmanager
def sync_checkpoint(remote: str, model_name: str) -> Iterator[Path]:
    """Yield a local checkpoint path that holds the state of any unfinished training of `model_name`.

    While the block runs, every change to the checkpoint, and to the files that restarts write beside it, is uploaded
    to `remote`. The remote copies are deleted when the block ends, unless an unexpected exception ends it.
    """
    with open_remote_file_system(remote) as (file_system, root), tempfile.TemporaryDirectory() as local_directory:
        mirror = _CheckpointMirror(
            file_system, file_system.join(root, "checkpoints", model_name), Path(local_directory)
        )
        mirror.start()
        try:
            yield Path(local_directory, _FILE_NAME_PREFIX)
        except BaseException as error:
            # A training that rejected its input or diverged would fail again from the same state.
            mirror.stop(delete_remote=isinstance(error, OncolatentError))
            raise
        mirror.stop(delete_remote=True)


class _CheckpointMirror:
    """Mirrors the checkpoint files of a local directory to a remote directory, from a thread."""

    def __init__(self, file_system: FileSystem, remote_directory: str, local_directory: Path) -> None:
        self._file_system = file_system
        self._remote_directory = remote_directory
        self._local_directory = local_directory
        self._synced_mtimes: dict[Path, int] = {}
        self._stop_event = threading.Event()
        self._thread = threading.Thread(target=self._upload_until_stopped, daemon=True)

    def start(self) -> None:
        """Download the existing checkpoint files, and start uploading changes."""
        if self._file_system.exists(self._remote_directory):
            for remote_path in self._file_system.find(self._remote_directory):
                path = self._local_directory / self._file_system.name(remote_path)
                if path.name.startswith(_FILE_NAME_PREFIX):
                    self._file_system.get_file(remote_path, str(path))
                    self._synced_mtimes[path] = path.stat().st_mtime_ns
        self._thread.start()

    def stop(self, delete_remote: bool) -> None:
        self._stop_event.set()
        self._thread.join()
        if delete_remote and self._file_system.exists(self._remote_directory):
            self._file_system.remove(self._remote_directory, recursive=True)

    def _upload_until_stopped(self) -> None:
        while not self._stop_event.wait(_POLL_INTERVAL_SECONDS):
            for path in self._local_directory.glob(f"{_FILE_NAME_PREFIX}*"):
                try:
                    self._upload_if_changed(path)
                # Each type of remote raises its own exceptions, and none of them justifies stopping the training.
                except Exception as error:
                    cause = redact_credentials(str(error))
                    logger.warning("The checkpoint could not be uploaded (%s). Training continues.", cause)

    def _upload_if_changed(self, path: Path) -> None:
        # An open file keeps its content when training replaces `path`.
        with suppress(FileNotFoundError), path.open("rb") as file:
            mtime = os.fstat(file.fileno()).st_mtime_ns
            if mtime != self._synced_mtimes.get(path):
                self._synced_mtimes[path] = mtime
                self._file_system.put_file(file, self._file_system.join(self._remote_directory, path.name))
