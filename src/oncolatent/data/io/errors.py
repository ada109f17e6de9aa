"""Conversion of the exceptions that reading a file can raise into InputError."""

import csv
import lzma
import tarfile
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from oncolatent.errors import InputError

_CORRUPT_FILE_ERRORS = (
    *(OSError, EOFError, ValueError, KeyError, csv.Error),
    *(zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, NotImplementedError),
)


@contextmanager
def wrap_read_errors(path: str | PathLike[str], display_name: str | None = None) -> Iterator[Path]:
    """Yield the expanded `path`, and re-raise any read error as an InputError that starts with the file's name."""
    expanded_path = Path(path).expanduser()
    name = display_name or expanded_path
    if not expanded_path.exists():
        raise InputError(f"{name}: no such file or directory.")
    try:
        # anndata warns about duplicate names, which are rejected or merged later.
        with warnings.catch_warnings(action="ignore"):
            yield expanded_path
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except UnicodeDecodeError as error:
        raise InputError(f"{name}: not text in one encoding, or truncated. Save it as 'CSV UTF-8'.") from error
    except PermissionError as error:
        raise InputError(f"{name}: read permission denied.") from error
    except _CORRUPT_FILE_ERRORS as error:
        raise InputError(f"{name}: the file is truncated or corrupt ({error}). Copy or download it again.") from error
