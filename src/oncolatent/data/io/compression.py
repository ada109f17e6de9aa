"""Opening of compressed files and archives, which are recognized by their leading bytes."""

import bz2
import gzip
import io
import lzma
import re
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import IO, Any

import pyarrow

from oncolatent.data.io.limits import check_expanded_size
from oncolatent.errors import InputError
from oncolatent.settings import get_variable_name, read_settings

COMPRESSION_SUFFIX_PATTERN = re.compile(r"\.(gz|bgz|bz2|xz|zst)$", re.IGNORECASE)
ZIP_SIGNATURE = b"PK\x03\x04"
OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"
"""The container of xls files."""

_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY&SY": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
    # The standard library has Zstandard only from Python 3.14.
    rb"\x28\xb5\x2f\xfd": lambda file: io.BufferedReader(pyarrow.CompressedInputStream(file, "zstd")),
}
# The libraries for HDF5, Parquet, zip and xls need random access, which a decompressed stream lacks.
_RANDOM_ACCESS_SIGNATURES = (b"\x89HDF", b"PAR1", ZIP_SIGNATURE, OLE_SIGNATURE)
_TAR_SIGNATURE_PATTERN = re.compile(rb"(?s).{257}ustar[\x00 ]")
_WORKBOOK_MEMBER_NAMES = {"[Content_Types].xml", "mimetype"}
_SIGNATURE_BYTES = 512
_COPY_CHUNK_BYTES = 2**20
_MAX_BYTES_PER_VALUE = 16
_MIN_EXTRACTION_LIMIT_BYTES = 2**24
_MAX_MEMBER_COUNT = 200_000


def decompress_stream(file: IO[bytes]) -> IO[bytes]:
    """Return a stream of the decompressed bytes of `file`, or `file` itself if it is not compressed."""
    signature = file.read(_SIGNATURE_BYTES)
    file.seek(0)
    return next(
        (open_file(file) for pattern, open_file in _DECOMPRESSORS.items() if re.match(pattern, signature)), file
    )


@contextmanager
def open_decompressed(path: Path) -> Iterator[IO[bytes]]:
    """Open `path` for reading its decompressed bytes."""
    with path.open("rb") as file, decompress_stream(file) as stream:
        yield stream


def read_signature(path: Path) -> bytes:
    """Return the leading decompressed bytes of `path`."""
    with open_decompressed(path) as stream:
        return stream.read(_SIGNATURE_BYTES)


def is_archive(path: Path) -> bool:
    """Return whether `path` is a tar archive, or a zip archive other than a workbook."""
    signature = read_signature(path)
    if signature.startswith(ZIP_SIGNATURE) and not _is_compressed(path):
        with zipfile.ZipFile(path) as archive:
            return _WORKBOOK_MEMBER_NAMES.isdisjoint(archive.namelist())
    return bool(_TAR_SIGNATURE_PATTERN.match(signature))


@contextmanager
def unpack_file(path: Path) -> Iterator[Path]:
    """Yield the content of an archive or a compressed binary file from a temporary directory, or else `path` itself.

    The content of an archive is its only file or directory, or else a directory with the archive's stem as its name.
    """
    if not path.is_file() or not (_is_compressed_binary_file(path) or is_archive(path)):
        yield path
        return
    with TemporaryDirectory(prefix="oncolatent-") as temporary_directory:
        if _is_compressed_binary_file(path):
            path = _decompress_file(path, Path(temporary_directory, "file"))
        if is_archive(path):
            stem = re.sub(r"(?i)(?<=[^.])\.(zip|tar|tgz)$", "", COMPRESSION_SUFFIX_PATTERN.sub("", path.name))
            directory = Path(temporary_directory, "archive", stem)
            _write_files(_iter_members(path), directory, path.stat().st_size)
            entries = list(directory.iterdir())
            path = entries[0] if len(entries) == 1 else directory
            if path.is_file() and _is_compressed_binary_file(path):
                path = _decompress_file(path, Path(temporary_directory, "member"))
        yield path


def _is_compressed(path: Path) -> bool:
    with path.open("rb") as file, decompress_stream(file) as stream:
        return stream is not file


def _is_compressed_binary_file(path: Path) -> bool:
    return _is_compressed(path) and read_signature(path).startswith(_RANDOM_ACCESS_SIGNATURES)


def _decompress_file(path: Path, directory: Path) -> Path:
    name = COMPRESSION_SUFFIX_PATTERN.sub("", path.name)
    with open_decompressed(path) as stream:
        _write_files(iter([(name, stream)]), directory, path.stat().st_size)
    return directory / name


def _iter_members(path: Path) -> Iterator[tuple[str, IO[bytes]]]:
    """Yield the name and content of each regular file of an archive. Links and devices are skipped."""
    if read_signature(path).startswith(ZIP_SIGNATURE):
        with zipfile.ZipFile(path) as zip_archive:
            for zip_member in zip_archive.infolist():
                if zip_member.flag_bits & 1:
                    raise InputError("The archive is encrypted. Extract it first.")
                if not zip_member.is_dir():
                    with zip_archive.open(zip_member) as content:
                        yield zip_member.filename, content
    else:
        with open_decompressed(path) as stream, tarfile.open(fileobj=stream, mode="r|") as tar_archive:
            for member in tar_archive:
                if member.isfile() and (member_content := tar_archive.extractfile(member)):
                    yield member.name, member_content


def _write_files(members: Iterator[tuple[str, IO[bytes]]], directory: Path, file_size: int) -> None:
    """Write `members` under `directory`, counting the bytes, because a compressed file's declared size can be false."""
    max_bytes = max(_MAX_BYTES_PER_VALUE * read_settings().max_read_values, _MIN_EXTRACTION_LIMIT_BYTES)
    byte_count = 0
    directory.mkdir(parents=True)
    for member_count, (name, content) in enumerate(members, 1):
        parts = PurePosixPath(name.replace("\\", "/").lstrip("/")).parts
        if ".." in parts:
            raise InputError(f"The archive's member {name!r} is outside the archive. Create the archive again.")
        if member_count > _MAX_MEMBER_COUNT:
            raise InputError(f"The archive exceeds the limit of {_MAX_MEMBER_COUNT:,} files. Split it.")
        # macOS adds these beside the files that it archives.
        if not parts or parts[0] == "__MACOSX" or parts[-1].startswith(("._", ".DS_Store")):
            continue
        destination = directory.joinpath(*parts)
        destination.parent.mkdir(parents=True, exist_ok=True)
        with destination.open("wb") as file:
            for chunk in iter(partial(content.read, _COPY_CHUNK_BYTES), b""):
                byte_count += file.write(chunk)
                check_expanded_size(byte_count, file_size)
                if byte_count > max_bytes:
                    raise InputError(
                        f"The decompressed content exceeds the limit of {max_bytes:,} bytes. Split it by samples, or "
                        f"raise {get_variable_name('max_read_values')} if enough memory is available."
                    )
