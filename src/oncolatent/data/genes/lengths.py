"""Gene lengths, from a matrix's `var`, a gene table or a GTF file. They convert between counts and TPM."""

import csv
import re
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from oncolatent.data.genes.annotation import extract_gene_annotations
from oncolatent.data.genes.identifiers import NON_GENE_PATTERN
from oncolatent.data.genes.matching import GeneIndex
from oncolatent.data.io.compression import open_decompressed
from oncolatent.data.io.errors import wrap_read_errors
from oncolatent.data.io.tables.parser import read_text_table
from oncolatent.errors import InputError, format_names

GENE_LENGTHS_FILE_NAME = "gene_lengths.tsv"
"""The table of gene lengths in a workspace's annotation directory."""
MIN_LENGTH_COVERAGE = 0.8
"""The fraction of the genes that a source of lengths must cover."""

# The median exonic length of human genes is 1,000 to 6,000 bases, and their median span with introns is over 20,000.
_MIN_MEDIAN_BASES, _MAX_MEDIAN_BASES = 100, 15_000
_GTF_RECORD_PATTERN = re.compile(rb"(?m)^(?:[^\t\n]*\t){3}\d+\t\d+\t(?:[^\t\n]*\t){3}[^\t\n]*gene_id ")
_GTF_SEARCH_BYTES = 2**16
_GTF_COLUMNS = {0: "sequence", 2: "feature", 3: "start", 4: "end", 8: "attributes"}
_GTF_CHUNK_ROWS = 200_000


def parse_lengths(column: pd.Series) -> np.ndarray:
    """Return `column` as float32, with NaN for each entry that is not a positive number."""
    lengths = pd.to_numeric(column, errors="coerce").to_numpy(np.float32, na_value=np.nan)
    return np.where(np.isfinite(lengths) & (lengths > 0), lengths, np.nan)


def describe_invalid_lengths(lengths: np.ndarray) -> str:
    """Return why `lengths` (in bases, NaN if unknown) cannot convert units, or "" if they can."""
    known_lengths = lengths[~np.isnan(lengths)]
    if len(known_lengths) < max(MIN_LENGTH_COVERAGE * len(lengths), 1):
        return (
            f"only {len(known_lengths):,} of {len(lengths):,} genes have a length (minimum {MIN_LENGTH_COVERAGE:.0%})"
        )
    median = np.median(known_lengths)
    if not _MIN_MEDIAN_BASES <= median <= _MAX_MEDIAN_BASES:
        return (
            f"the median length is {median:,.5g} (expected {_MIN_MEDIAN_BASES:,} to {_MAX_MEDIAN_BASES:,}); lengths "
            "must be in bases, without introns"
        )
    return ""


def read_gene_lengths(path: str | PathLike[str]) -> pd.DataFrame:
    """Return the identifiers and the `length` in bases of each gene of a GTF file or a gene table."""
    with wrap_read_errors(path) as expanded_path:
        with open_decompressed(expanded_path) as file:
            is_gtf = _GTF_RECORD_PATTERN.search(file.read(_GTF_SEARCH_BYTES))
        if is_gtf:
            return _read_gtf_lengths(expanded_path)
        table = read_text_table(expanded_path)
        annotations = extract_gene_annotations(table)
        if "length" not in annotations:
            raise InputError(f"The gene table needs a 'length' column, but has only {format_names(table.columns)}.")
        return annotations.assign(length=parse_lengths(annotations["length"]))


def match_gene_lengths(genes: GeneIndex, table: pd.DataFrame) -> np.ndarray:
    """Return the length in `table` (as from `read_gene_lengths`) of each of `genes`, or NaN."""
    table = table[table["length"].notna()]
    row_indices = genes.match(table).column_indices
    # The index -1, of an absent gene, selects the appended NaN.
    lengths: np.ndarray = np.append(table["length"].to_numpy(np.float32), np.float32("nan"))[row_indices]
    return lengths


def _read_gtf_lengths(path: Path) -> pd.DataFrame:
    """Return the length of the union of each gene's exons, which the GDC and featureCounts use too."""
    exons = _read_gtf_exons(path).sort_values(["gene_id", "sequence", "start"], ignore_index=True)
    if exons.empty:
        raise InputError("The GTF file has no 'exon' records with a gene_id. Use a complete annotation.")
    keys = [exons["gene_id"], exons["sequence"]]
    covered_end = exons["end"].groupby(keys).cummax().groupby(keys).shift(fill_value=0)
    exons["length"] = (exons["end"] - np.maximum(exons["start"] - 1, covered_end)).clip(lower=0)
    # A gene can have copies on several sequences, such as X and Y, which are not parts of one transcript.
    copies = exons.groupby(["gene_id", "sequence"]).agg(symbol=("symbol", "first"), length=("length", "sum"))
    genes = copies.groupby("gene_id").agg(symbol=("symbol", "first"), length=("length", "max"))
    is_gene = [not NON_GENE_PATTERN.fullmatch(name) for name in genes.index]
    return genes[is_gene].fillna({"symbol": ""}).rename_axis(None)


def _read_gtf_exons(path: Path) -> pd.DataFrame:
    exon_chunks = []
    with open_decompressed(path) as file:
        options = {"names": range(9), "comment": "#", "quoting": csv.QUOTE_NONE, "dtype": str}
        for chunk in pd.read_table(file, chunksize=_GTF_CHUNK_ROWS, **options):
            records = chunk[list(_GTF_COLUMNS)].rename(columns=_GTF_COLUMNS)
            exons = records[records["feature"] == "exon"].astype({"start": int, "end": int})
            attributes = exons.pop("attributes")
            exons["gene_id"] = attributes.str.extract(r'\bgene_id "([^"]+)"', expand=False)
            exons["symbol"] = attributes.str.extract(r'\bgene_name "([^"]+)"', expand=False)
            exon_chunks.append(exons.drop(columns="feature").dropna(subset="gene_id"))
    return pd.concat(exon_chunks)
