"""Download of the PanCanAtlas matrix and labels from UCSC Xena, with the HGNC gene table and gene lengths."""

import logging
import shutil
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from oncolatent.data.genes.annotation import annotate_genes, deduplicate_genes
from oncolatent.data.genes.lengths import match_gene_lengths
from oncolatent.data.genes.matching import GeneIndex
from oncolatent.data.io.tables.parser import parse_table, read_text_table
from oncolatent.sources.download import build_file_url, check_file_prefix, describe_remote_file, download_file
from oncolatent.sources.gencode import describe_gtf_file, download_gene_lengths
from oncolatent.sources.http_client import HttpClient
from oncolatent.sources.manifest import MANIFEST_PATH, Manifest, read_file_entries
from oncolatent.sources.release_matrix import load_matrix, save_matrix

_XENA_URL = "https://tcga-pancan-atlas-hub.s3.us-east-1.amazonaws.com/download"
_HGNC_URL = "https://storage.googleapis.com/public-download-files/hgnc/tsv/tsv"

EXPRESSION_FILE_NAME = "EB++AdjustPANCAN_IlluminaHiSeq_RNASeqV2.geneExp.xena.gz"
LABELS_FILE_NAME = "TCGA_phenotype_denseDataOnlyDownload.tsv.gz"
GENE_TABLE_FILE_NAME = "hgnc_complete_set.txt"

MATRIX_PATH = "bulk/pancanatlas.h5ad"
_LABELS_PATH = f"labels/{LABELS_FILE_NAME}"
_GENE_TABLE_PATH = f"gene-table/{GENE_TABLE_FILE_NAME}"
RELEASE_PATHS = (MATRIX_PATH, _LABELS_PATH, _GENE_TABLE_PATH)

logger = logging.getLogger(__name__)


def list_files(client: HttpClient, mirror: str) -> Manifest:
    """List the matrix and the labels. Omit the HGNC table, whose weekly updates should not trigger retraining."""
    entries = [
        describe_remote_file(client, build_file_url(_XENA_URL, name, mirror), name)
        for name in (EXPRESSION_FILE_NAME, LABELS_FILE_NAME)
    ]
    return Manifest(source="xena", title="Xena", files=entries)


def build_release(
    client: HttpClient,
    mirror: str,
    manifest: Manifest,
    previous_directory: Path,
    cache_directory: Path,
    output_directory: Path,
) -> None:
    """Write the release to `output_directory`, reusing the matrix in `previous_directory` if it is unchanged."""
    expression_entry, labels_entry = manifest.files
    labels_url = build_file_url(_XENA_URL, labels_entry.name, mirror)
    gene_table_url = build_file_url(_HGNC_URL, GENE_TABLE_FILE_NAME, mirror)
    gene_table_entry = describe_remote_file(client, gene_table_url, GENE_TABLE_FILE_NAME)
    for url, entry, expected_prefix, output_path in (
        (labels_url, labels_entry, b"sample\t", output_directory / _LABELS_PATH),
        (gene_table_url, gene_table_entry, b"hgnc_id\t", output_directory / _GENE_TABLE_PATH),
    ):
        output_path.parent.mkdir(parents=True)
        check_prefix = partial(check_file_prefix, expected_prefix=expected_prefix)
        shutil.copyfile(download_file(client, url, entry, cache_directory, check_prefix), output_path)

    is_unchanged = expression_entry in read_file_entries(previous_directory / MANIFEST_PATH)
    matrix = load_matrix(previous_directory / MATRIX_PATH) if is_unchanged else None
    if matrix is None:
        expression_url = build_file_url(_XENA_URL, EXPRESSION_FILE_NAME, mirror)
        matrix = download_file(client, expression_url, expression_entry, cache_directory, _read_expression)
    if "length" not in matrix.var and (gtf_entry := describe_gtf_file(client, mirror)):
        # Many of Xena's symbols are outdated, so they are matched through HGNC's Ensembl IDs.
        genes = GeneIndex.from_table(annotate_genes(matrix.var, read_text_table(output_directory / _GENE_TABLE_PATH)))
        length_table = download_gene_lengths(client, mirror, gtf_entry, cache_directory)
        matrix.var["length"] = match_gene_lengths(genes, length_table)
    save_matrix(matrix, output_directory / MATRIX_PATH)


def _read_expression(path: Path) -> AnnData:
    table = parse_table(path)
    # Xena truncates barcodes, so a sample with two aliquots has two columns of the same name.
    sample_names = pd.Index(table.columns, dtype=object)
    sample_mask = ~sample_names.duplicated()
    # The batch correction left some genes missing in entire cohorts, which leaves no data to impute them from.
    gene_mask = ~np.isnan(table.values).any(1)
    logger.info("Dropped %d of Xena's %d genes, which have missing values.", (~gene_mask).sum(), len(gene_mask))
    values = table.values.T[np.ix_(sample_mask, gene_mask)]
    # It also made the values of some unexpressed genes negative.
    np.maximum(values, 0, out=values)
    obs = pd.DataFrame(index=sample_names[sample_mask])
    var = pd.DataFrame(index=table.labels.iloc[gene_mask, 0].tolist())
    # anndata warns about the one duplicate symbol, which `deduplicate_genes` merges.
    with warnings.catch_warnings(action="ignore"):
        return deduplicate_genes(AnnData(values, obs, var, uns={"units": "log2-counts"}))
