"""Download of the Gene Ontology, the NCBI tables that map human genes to its terms, and gene lengths."""

import gzip
import logging
import re
import shutil
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

from oncolatent.atomic_write import write_atomically
from oncolatent.data.genes.lengths import GENE_LENGTHS_FILE_NAME
from oncolatent.errors import InputError
from oncolatent.sources.download import (
    build_file_url,
    check_file_prefix,
    describe_remote_file,
    download_file,
    lock_download_cache,
)
from oncolatent.sources.gencode import describe_gtf_file, download_gene_lengths
from oncolatent.sources.http_client import HttpClient
from oncolatent.sources.manifest import FileEntry, Manifest, read_file_entries

_GENE_ONTOLOGY_URL = "https://current.geneontology.org/ontology"
_NCBI_URL = "https://ftp.ncbi.nlm.nih.gov/gene/DATA"
_NCBI_HEADER_PREFIX = b"#tax_id\t"
_HUMAN_ROW_PATTERN = re.compile(rb"(?m)^9606\t.*\n")
_MAX_HEADER_BYTES = 2**10
_CHUNK_BYTES = 2**24

logger = logging.getLogger(__name__)


def _copy_checked_file(expected_prefix: bytes, output_path: Path, input_path: Path) -> None:
    shutil.copyfile(check_file_prefix(input_path, expected_prefix), output_path)


def _copy_human_rows(output_path: Path, input_path: Path) -> None:
    with gzip.open(input_path) as table, gzip.GzipFile(output_path, "wb", compresslevel=6, mtime=0) as output:
        header = table.readline(_MAX_HEADER_BYTES)
        output.write(header)
        while header.startswith(_NCBI_HEADER_PREFIX) and (chunk := table.read(_CHUNK_BYTES) + table.readline()):
            # The table is gigabytes of mostly other species, which a substring search skips faster than the regex.
            if chunk.startswith(b"9606\t") or b"\n9606\t" in chunk:
                output.write(b"".join(_HUMAN_ROW_PATTERN.findall(chunk)))
        if output.tell() == len(header):
            raise InputError("it has no human rows (tax_id 9606)")


# By file name: the base URL, and the function `(output_path, input_path)` that validates and copies the download.
_ANNOTATION_FILES: dict[str, tuple[str, Callable[[Path, Path], None]]] = {
    "go-basic.obo": (_GENE_ONTOLOGY_URL, partial(_copy_checked_file, b"format-version")),
    "Homo_sapiens.gene_info.gz": (f"{_NCBI_URL}/GENE_INFO/Mammalia", partial(_copy_checked_file, _NCBI_HEADER_PREFIX)),
    "gene2go.gz": (_NCBI_URL, _copy_human_rows),
}


def fetch_annotation(output_directory: Path, mirror: str = "") -> None:
    """Update the annotation files in `output_directory`. Replace each atomically, and only if it has changed."""
    manifest_path = output_directory / ".manifest.json"
    with lock_download_cache(output_directory) as cache_directory, closing(HttpClient()) as client:
        local_entries = {entry.name: entry for entry in read_file_entries(manifest_path)}

        def update_file(name: str, entry: FileEntry, write_file: Callable[[Path], object]) -> None:
            if entry == local_entries.get(entry.name) and (output_directory / name).exists():
                logger.info("%s is up to date.", name)
                return
            write_file(cache_directory / name)
            with write_atomically(output_directory / name) as temporary_path:
                shutil.move(cache_directory / name, temporary_path)
            local_entries[entry.name] = entry
            manifest = Manifest(source="annotation", title="GO and NCBI Gene", files=[*local_entries.values()])
            with write_atomically(manifest_path) as temporary_path:
                manifest.save(temporary_path)

        def write_annotation(url: str, entry: FileEntry, output_path: Path) -> None:
            _, copy_file = _ANNOTATION_FILES[entry.name]
            download_file(client, url, entry, cache_directory, partial(copy_file, output_path))

        def write_gene_lengths(entry: FileEntry, output_path: Path) -> None:
            lengths = download_gene_lengths(client, mirror, entry, cache_directory)
            lengths.to_csv(output_path, sep="\t", index_label="ensembl")

        for name, (base_url, _) in _ANNOTATION_FILES.items():
            url = build_file_url(base_url, name, mirror)
            remote_entry = describe_remote_file(client, url, name)
            update_file(name, remote_entry, partial(write_annotation, url, remote_entry))
        if gtf_entry := describe_gtf_file(client, mirror):
            update_file(GENE_LENGTHS_FILE_NAME, gtf_entry, partial(write_gene_lengths, gtf_entry))
