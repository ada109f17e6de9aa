"""Resumable downloads of files at fixed URLs, and the locked directory that caches partial downloads."""

import gzip
import hashlib
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

import httpx
from filelock import FileLock, Timeout

from oncolatent.errors import InputError
from oncolatent.progress import track_progress
from oncolatent.sources.http_client import HttpClient, RetryableError, SourceError, resolve_base_url
from oncolatent.sources.manifest import FileEntry

# Content-Length and Range must refer to the bytes of the file, not to a compressed transfer.
_IDENTITY_ENCODING = {"Accept-Encoding": "identity"}


@contextmanager
def lock_download_cache(output_directory: Path) -> Iterator[Path]:
    """Lock `output_directory`, and yield a sibling cache directory that is deleted only if the block succeeds."""
    cache_directory = output_directory.with_name(f".{output_directory.name}-downloads")
    output_directory.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(output_directory.with_name(f".{output_directory.name}-lock")).acquire(blocking=False)
    except Timeout:
        raise InputError(f"{output_directory} is locked by another download. Retry after it finishes.") from None
    with lock:
        cache_directory.mkdir(exist_ok=True)
        yield cache_directory
        shutil.rmtree(cache_directory)


def build_file_url(base_url: str, file_name: str, mirror: str) -> str:
    """Return the URL of `file_name` under `mirror`, which serves all files from one directory, or under `base_url`."""
    return f"{resolve_base_url(mirror, base_url)}/{quote(file_name)}"


def describe_remote_file(client: HttpClient, url: str, file_name: str) -> FileEntry:
    """Return the version and size of the file at `url` without downloading it."""

    def request_headers() -> FileEntry:
        # Some servers do not support HEAD, so send a GET and leave the body unread.
        with client.stream_response("GET", url, headers=_IDENTITY_ENCODING) as response:
            size = response.headers.get("Content-Length", "")
            if not (version := _get_version(response)):
                raise SourceError(
                    f"{url} has neither an ETag nor a Last-Modified header, so changes cannot be detected. "
                    "Use a server that sends one."
                )
            return FileEntry(name=file_name, version=version, size=int(size) if size.isdecimal() else None)

    return client.call_with_retries(url, request_headers)


def download_file[Result](
    client: HttpClient, url: str, entry: FileEntry, cache_directory: Path, process_file: Callable[[Path], Result]
) -> Result:
    """Download `url` and return `process_file(path)`. Download it again if `process_file` finds it corrupt."""
    cache_key = hashlib.sha256(entry.model_dump_json().encode()).hexdigest()[:16]
    path = cache_directory / cache_key / entry.name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()

    def download_and_process() -> Result:
        if path.stat().st_size != entry.size:
            _download_remaining_bytes(client, url, entry, path)
        try:
            return process_file(path)
        except (InputError, UnicodeDecodeError, EOFError, gzip.BadGzipFile, zlib.error) as error:
            path.write_bytes(b"")
            raise RetryableError(f"the downloaded file is corrupt ({str(error).rstrip('.')})") from error

    return client.call_with_retries(url, download_and_process, get_progress=lambda: path.stat().st_size)


def check_file_prefix(path: Path, expected_prefix: bytes) -> Path:
    """Return `path` if the small file decompresses and starts with `expected_prefix`, unlike a gateway's error page."""
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    if not content.startswith(expected_prefix):
        raise InputError(f"it does not start with {expected_prefix.decode()!r}")
    return path


def _download_remaining_bytes(client: HttpClient, url: str, entry: FileEntry, path: Path) -> None:
    offset = path.stat().st_size
    range_header = {"Range": f"bytes={offset}-"} if 0 < offset < (entry.size or 0) else {}
    with client.stream_response("GET", url, headers=_IDENTITY_ENCODING | range_header) as response:
        if _get_version(response) != entry.version:
            raise SourceError(f"{url} changed during the download. Run the command again.")
        with (
            path.open("ab" if response.status_code == httpx.codes.PARTIAL_CONTENT else "wb") as file,
            track_progress(f"Downloading {entry.name}") as on_progress,
        ):
            for chunk in response.iter_raw():
                file.write(chunk)
                if entry.size:
                    on_progress(file.tell(), entry.size)
    if entry.size not in (None, path.stat().st_size):
        raise RetryableError(f"received {path.stat().st_size:,} bytes (expected {entry.size:,})")


def _get_version(response: httpx.Response) -> str:
    return str(response.headers.get("ETag") or response.headers.get("Last-Modified", ""))
