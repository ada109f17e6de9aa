"""Parallel, incremental download of STAR count files from the GDC's `/data` endpoint."""

import hashlib
import io
import logging
import tarfile
import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from itertools import batched
from pathlib import Path

from oncolatent.progress import track_progress
from oncolatent.sources.gdc.file_query import API_URL
from oncolatent.sources.gdc.star_counts import CountsCache, index_rows_by_checksum
from oncolatent.sources.http_client import HttpClient, RetryableError, resolve_base_url
from oncolatent.sources.manifest import FileEntry, Manifest
from oncolatent.sources.release_matrix import load_matrix, save_matrix

MATRIX_PATH = "bulk/gdc_star_counts.h5ad"
RELEASE_PATHS = (MATRIX_PATH,)

# Requests of about a gigabyte are known to fail, and requests of 50 files are known to succeed.
_FILES_PER_REQUEST = 25
_WORKER_COUNT = 4
_MAX_ARCHIVE_OVERHEAD_BYTES = 2**20

logger = logging.getLogger(__name__)


def build_release(
    client: HttpClient,
    mirror: str,
    manifest: Manifest,
    previous_directory: Path,
    cache_directory: Path,
    output_directory: Path,
) -> None:
    """Write the release to `output_directory`, downloading only files absent from the previous release and cache."""
    previous_matrix = load_matrix(previous_directory / MATRIX_PATH)
    previous_checksums = index_rows_by_checksum(previous_matrix).keys()
    cache = CountsCache(cache_directory)
    missing_entries = [
        entry for entry in manifest.files if entry.version not in previous_checksums and entry not in cache
    ]
    logger.info(
        "%s: %d samples, %d files to download, %d files removed since the previous release",
        manifest.title,
        len(manifest.files),
        len(missing_entries),
        len(previous_checksums - {entry.version for entry in manifest.files}),
    )
    _download_in_parallel(client, f"{resolve_base_url(mirror, API_URL)}/data", missing_entries, cache)
    save_matrix(cache.build_matrix(manifest.files, previous_matrix), output_directory / MATRIX_PATH)


def _download_in_parallel(client: HttpClient, url: str, entries: Sequence[FileEntry], cache: CountsCache) -> None:
    completed_count = 0
    with track_progress("Downloading") as on_progress, ThreadPoolExecutor(_WORKER_COUNT) as executor:
        try:
            batches = batched(entries, _FILES_PER_REQUEST, strict=False)
            futures = [executor.submit(_download_batch, client, url, batch, cache) for batch in batches]
            for future in as_completed(futures):
                completed_count += future.result()
                on_progress(completed_count, len(entries))
        except BaseException:
            executor.shutdown(wait=False, cancel_futures=True)
            client.close()
            raise


def _download_batch(client: HttpClient, url: str, batch: Sequence[FileEntry], cache: CountsCache) -> int:
    """Add the files of `batch` to `cache`, and return their count."""
    pending_by_id = {entry.id: entry for entry in batch}

    def request_pending_files() -> None:
        requested_entries = list(pending_by_id.values())
        max_body_bytes = sum(entry.size or 0 for entry in requested_entries) + _MAX_ARCHIVE_OVERHEAD_BYTES
        body = io.BytesIO()
        request_error = None
        try:
            with client.stream_response("POST", url, json={"ids": list(pending_by_id)}) as response:
                for chunk in response.iter_bytes():
                    body.write(chunk)
                    if body.tell() > max_body_bytes:
                        raise RetryableError(f"the response exceeds the expected maximum of {max_body_bytes:,} bytes")
        except RetryableError as error:
            request_error = error
        # Keep the complete files of an interrupted response, so that a retry requests only the rest.
        for entry, content in _extract_files(body, requested_entries):
            if hashlib.md5(content, usedforsecurity=False).hexdigest() == entry.version:
                cache.add(entry, content)
                pending_by_id.pop(entry.id, None)
        if pending_by_id:
            raise request_error or RetryableError(f"file {min(pending_by_id)} is missing or has the wrong checksum")

    client.call_with_retries(url, request_pending_files, get_progress=lambda: len(batch) - len(pending_by_id))
    return len(batch)


def _extract_files(body: io.BytesIO, entries: Sequence[FileEntry]) -> Iterator[tuple[FileEntry, bytes]]:
    """Yield the files of a response: the body itself for one entry, or the `UUID/NAME` members of a tar archive.

    Members are read into memory, so their names are never used as paths.
    """
    if len(entries) == 1:
        yield entries[0], body.getvalue()
        return
    entries_by_member_name = {f"{entry.id}/{entry.name}": entry for entry in entries}
    body.seek(0)
    with suppress(tarfile.TarError, EOFError, zlib.error), tarfile.open(fileobj=body, mode="r|*") as archive:
        for member in archive:
            entry = entries_by_member_name.get(member.name)
            if entry and member.isfile() and member.size == entry.size and (file := archive.extractfile(member)):
                yield entry, file.read()
