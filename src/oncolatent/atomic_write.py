"""Atomic replacement of files and directories, so that a failure leaves no partial output."""

import fcntl
import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from oncolatent.errors import InputError

SIGNATURE_SEARCH_BYTES = 4_096
_MAX_LOCK_DELAY_SECONDS = 60
_TEMPORARY_PREFIX = ".partial-"


def check_writable(target: Path) -> None:
    """Raise InputError if `target` cannot be created. Long jobs call this before they start."""
    parent = next(directory for directory in target.resolve().parents if directory.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise InputError(f"{target} cannot be written, because {parent} is not a writable directory.")


def check_replaceable(directory: Path, owned_names: Collection[str], marker_name: str, signature: bytes = b"") -> None:
    """Raise InputError unless `directory` is absent, empty or an earlier output, since it is replaced as a whole.

    An earlier output contains no file outside `owned_names`, and the file `marker_name`. That file has `signature` in
    its first SIGNATURE_SEARCH_BYTES, which distinguishes it from another tool's file of the same name.
    """
    check_writable(directory)
    if directory.is_file():
        raise InputError(f"{directory} is a file. Specify a directory.")
    paths = (path for path in directory.rglob("*") if path.is_symlink() or not path.is_dir())
    replaceable_names = owned_names if _has_signature(directory / marker_name, signature) else ()
    for name in (path.relative_to(directory).as_posix() for path in paths):
        if name not in replaceable_names and not name.endswith(".DS_Store"):
            raise InputError(f"{directory} contains other files, such as {name!r}. Specify a new or empty directory.")


def check_file_replaceable(path: Path, signature: bytes) -> None:
    """Raise InputError unless `path` is absent, empty, or an earlier output, which has `signature` near its start."""
    check_writable(path)
    if path.is_dir():
        raise InputError(f"{path} is a directory. Specify a file.")
    if path.exists() and path.stat().st_size and not _has_signature(path, signature):
        raise InputError(f"{path} exists, and is not an earlier output of this command. Specify another path.")


@contextmanager
def write_atomically(target: Path) -> Iterator[Path]:
    """Yield a temporary path for a file or directory, which replaces `target` only if the block succeeds.

    It then removes the temporary directories that killed processes left while writing the same target.
    """
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    prefix = f"{_TEMPORARY_PREFIX}{hashlib.sha256(os.fsencode(target.name)).hexdigest()[:8]}-"
    # In the target's directory, because a rename is atomic only within one file system.
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=prefix) as directory, _lock_directory(Path(directory)):
        temporary_path = Path(directory, target.name)
        yield temporary_path
        _replace_target(temporary_path, target)
    remove_abandoned_writes(target.parent, prefix)


def remove_abandoned_writes(parent: Path, prefix: str = _TEMPORARY_PREFIX) -> None:
    """Remove the temporary directories of killed writers from `parent`, restoring a target that one had moved."""
    for directory in parent.glob(f"{prefix}*"):
        with suppress(OSError):
            # A running writer locks its directory after creating it, and before writing to it.
            if not any(directory.iterdir()) and time.time() - directory.stat().st_mtime < _MAX_LOCK_DELAY_SECONDS:
                continue
            with _lock_directory(directory) as is_locked:
                if not is_locked:
                    continue
                for backup in directory.glob("*.previous"):
                    if not (parent / backup.stem).exists():
                        backup.rename(parent / backup.stem)
                shutil.rmtree(directory)


def _replace_target(temporary_path: Path, target: Path) -> None:
    if not (temporary_path.is_dir() and target.is_dir()):
        temporary_path.replace(target)
        return
    backup = temporary_path.with_name(f"{target.name}.previous")
    try:
        target.rename(backup)
        temporary_path.rename(target)
    finally:
        if not target.exists():
            backup.rename(target)


@contextmanager
def _lock_directory(directory: Path) -> Iterator[bool]:
    """Yield whether the lock was acquired. It is not if another writer holds it, or the file system has no locks."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        is_locked = False
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_locked = True
        yield is_locked
    finally:
        os.close(descriptor)


def _has_signature(path: Path, signature: bytes) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return signature in file.read(SIGNATURE_SEARCH_BYTES)
