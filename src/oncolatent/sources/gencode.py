"""Download of GENCODE's annotation, from which gene lengths are computed."""

import logging
from pathlib import Path

import pandas as pd

from oncolatent.data.genes.lengths import read_gene_lengths
from oncolatent.sources.download import build_file_url, describe_remote_file, download_file
from oncolatent.sources.http_client import HttpClient, SourceError
from oncolatent.sources.manifest import FileEntry

# The GDC quantifies with release 36, so models from both sources have the same lengths.
_GENCODE_URL = "https://ftp.ebi.ac.uk/pub/databases/gencode/Gencode_human/release_36"
GTF_FILE_NAME = "gencode.v36.annotation.gtf.gz"

logger = logging.getLogger(__name__)


def describe_gtf_file(client: HttpClient, mirror: str) -> FileEntry | None:
    """Return the version and size of the GTF file, or None if `mirror` is given and does not serve it."""
    try:
        return describe_remote_file(client, build_file_url(_GENCODE_URL, GTF_FILE_NAME, mirror), GTF_FILE_NAME)
    except SourceError as error:
        if not mirror:
            raise
        logger.warning("%s Without this file there are no gene lengths, and TPM or FPKM cannot be embedded.", error)
        return None


def download_gene_lengths(client: HttpClient, mirror: str, entry: FileEntry, cache_directory: Path) -> pd.DataFrame:
    """Return the `symbol` and `length` of each gene, indexed by Ensembl ID."""
    url = build_file_url(_GENCODE_URL, GTF_FILE_NAME, mirror)
    return download_file(client, url, entry, cache_directory, read_gene_lengths)
