"""Conversion of the GDC's STAR files to one count matrix of protein-coding genes.

The files total 48 GB, and a model of all 60,000 genes would reject the typical input table of 20,000 genes.
"""

import hashlib
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import orjson
import pandas as pd
import pyarrow
import pyarrow.compute
import pyarrow.csv
from anndata import AnnData

from oncolatent.atomic_write import write_atomically
from oncolatent.errors import InputError
from oncolatent.sources.manifest import FileEntry

_COLUMN_TYPES = {
    "gene_id": pyarrow.string(),
    "gene_name": pyarrow.string(),
    "gene_type": pyarrow.string(),
    "unstranded": pyarrow.float64(),
    "fpkm_unstranded": pyarrow.float64(),
}


class CountsCache:
    """The parsed counts of downloaded files, stored as one `.npz` per file so that a download can resume."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def __contains__(self, entry: FileEntry) -> bool:
        try:
            with zipfile.ZipFile(self._get_path(entry)) as archive:
                return archive.testzip() is None
        except FileNotFoundError, zipfile.BadZipFile:
            return False

    def add(self, entry: FileEntry, content: bytes) -> None:
        """Parse and store the STAR file `content`. Files with the same genes share one stored gene table."""
        gene_table, counts, lengths = _parse_star_file(entry, content)
        gene_table_path = self._directory / _hash_gene_table(gene_table)
        if not gene_table_path.exists():
            with write_atomically(gene_table_path) as temporary_path:
                temporary_path.write_bytes(gene_table)
        with write_atomically(self._get_path(entry)) as temporary_path:
            np.savez(temporary_path, genes=gene_table_path.name, counts=counts, lengths=lengths)

    def build_matrix(self, entries: Sequence[FileEntry], previous_matrix: AnnData | None) -> AnnData:
        """Return a matrix with one row per entry, copied from `previous_matrix` if present, else from the cache."""
        previous_rows = index_rows_by_checksum(previous_matrix)
        reference_entry = next((entry for entry in entries if entry.version in previous_rows), entries[0])
        if previous_matrix and reference_entry.version in previous_rows:
            genes = previous_matrix.var.copy()
        else:
            genes = self._load_genes(reference_entry)
        expected_hash = _hash_gene_table(_serialize_gene_table(genes.index.tolist(), genes["symbol"].tolist()))

        counts = np.empty((len(entries), len(genes)), dtype=np.float32)
        lengths, max_counts = np.full(len(genes), np.nan), np.zeros(len(genes))
        for row, entry in enumerate(entries):
            if previous_matrix and entry.version in previous_rows:
                counts[row] = previous_matrix.X[previous_rows[entry.version]]
                continue
            with np.load(self._get_path(entry)) as arrays:
                if arrays["genes"] != expected_hash:
                    raise InputError(
                        f"The GDC files for {entry.sample} ({len(arrays['counts']):,} protein-coding genes) and "
                        f"{reference_entry.sample} ({len(genes):,}) list different genes. Either one is truncated on "
                        "the server, or they were quantified with different annotations."
                    )
                counts[row], sample_lengths = arrays["counts"], arrays["lengths"]
            # FPKM is rounded, so the sample with the highest count gives the most precise gene length.
            is_more_precise = (counts[row] > max_counts) & (sample_lengths > 0)
            lengths[is_more_precise] = sample_lengths[is_more_precise]
            max_counts[is_more_precise] = counts[row, is_more_precise]
        genes["length"] = np.where(genes["length"] > 0, genes["length"], lengths)
        obs = pd.DataFrame(
            {"cohort": [entry.cohort for entry in entries], "md5": [entry.version for entry in entries]},
            index=[entry.sample for entry in entries],
        )
        return AnnData(counts, obs, genes, uns={"units": "counts"})

    def _load_genes(self, entry: FileEntry) -> pd.DataFrame:
        with np.load(self._get_path(entry)) as arrays:
            gene_ids, symbols = orjson.loads((self._directory / str(arrays["genes"])).read_bytes())
        return pd.DataFrame({"symbol": symbols, "length": np.nan}, index=gene_ids)

    def _get_path(self, entry: FileEntry) -> Path:
        # Hash the checksum, so that no string from the server is used as a path.
        return self._directory / f"{hashlib.sha256(entry.version.encode()).hexdigest()}.npz"


def index_rows_by_checksum(matrix: AnnData | None) -> dict[str, int]:
    """Map the MD5 checksum of each sample's STAR file to its row index in `matrix`."""
    return {} if matrix is None else {md5: row for row, md5 in enumerate(matrix.obs["md5"])}


def _parse_star_file(entry: FileEntry, content: bytes) -> tuple[bytes, np.ndarray, np.ndarray]:
    """Return the serialized gene table, counts and gene lengths. This is faster than `read`, which detects formats."""
    try:
        table = pyarrow.csv.read_csv(
            pyarrow.py_buffer(content),
            pyarrow.csv.ReadOptions(skip_rows=content.startswith(b"#"), use_threads=False),
            pyarrow.csv.ParseOptions(delimiter="\t"),
            pyarrow.csv.ConvertOptions(column_types=_COLUMN_TYPES, include_columns=list(_COLUMN_TYPES)),
        )
    except pyarrow.ArrowException as error:
        raise InputError(
            f"The GDC file for {entry.sample} ({entry.id}) matches its checksum but is not a STAR counts table: "
            f"{str(error)[:200]}."
        ) from error
    is_protein_coding = pyarrow.compute.field("gene_type") == "protein_coding"
    is_y_chromosome_copy = pyarrow.compute.ends_with(pyarrow.compute.field("gene_id"), "_PAR_Y")
    coding_genes = table.filter(is_protein_coding & ~is_y_chromosome_copy)
    if not len(coding_genes):
        raise InputError(f"The GDC file for {entry.sample} ({entry.id}) has no protein-coding genes.")
    counts, fpkm = coding_genes["unstranded"].to_numpy(), coding_genes["fpkm_unstranded"].to_numpy()
    # The GDC defines FPKM as reads per kilobase per million reads on protein-coding genes.
    lengths = np.divide(1e9 * counts, fpkm * counts.sum(), out=np.full(len(counts), np.nan), where=fpkm > 0)
    gene_table = _serialize_gene_table(coding_genes["gene_id"].to_pylist(), coding_genes["gene_name"].to_pylist())
    return gene_table, counts.astype(np.float32), lengths.astype(np.float32)


def _serialize_gene_table(gene_ids: list[str], symbols: list[str]) -> bytes:
    return orjson.dumps([gene_ids, symbols])


def _hash_gene_table(gene_table: bytes) -> str:
    return hashlib.sha256(gene_table).hexdigest()
