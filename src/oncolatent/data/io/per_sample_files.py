"""The role of each file in a directory of tables: a sample, another version of one, or no expression data."""

import csv
import re
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from oncolatent.data.io.tables.file_names import derive_sample_name, get_file_quantity, get_file_stem
from oncolatent.data.io.tables.lines import COMMENT_PREFIXES, NUMBER_PATTERN, open_lines
from oncolatent.data.io.tables.orientation import NameType, classify_names
from oncolatent.data.io.tables.parser import is_parquet
from oncolatent.data.io.tables.quantities import select_quantity
from oncolatent.data.units import Units
from oncolatent.errors import InputError, format_names

_COMPRESSION = r"(\.(gz|bgz|bz2|xz|zst))?"
SAMPLE_SHEET_PATTERN = re.compile(rf".*sample[_. -]?sheet.*\.(tsv|csv|txt){_COMPRESSION}", re.IGNORECASE)
TX2GENE_PATTERN = re.compile(
    rf".*(tx2gene|t2g|transcripts?[_-]?to[_-]?genes?).*\.(tsv|csv|txt){_COMPRESSION}", re.IGNORECASE
)
# In order of preference, because a tool writes several tables for each sample.
_TOOL_FILE_PATTERNS = [
    re.compile(rf"(?:{pattern}){_COMPRESSION}", re.IGNORECASE)
    for pattern in (
        r".*star_gene_counts\.tsv",
        r".*\.genes\.results",
        r".*\.genes\.normalized_results",
        r".*genes\.sf",
        r".*\.sf",
        r"(.*[._-])?abundance\.tsv",
        r".*ReadsPerGene\.out\.tab",
        r".*genes\.fpkm_tracking",
    )
]
_TABLE_NAME_PATTERN = re.compile(
    rf".*\.(txt|tsv|csv|tab|counts?|xlsx?|gct|parquet|sf|results){_COMPRESSION}", re.IGNORECASE
)
# These can list genes, but are never gene-level expression.
_AUXILIARY_NAME_PATTERN = re.compile(
    rf".*\.(log|summary|json|html?|md|pdf|png|svg|jpe?g|bam|bai|sam|cram|fa|fasta|fastq|fq|gtf|gff3?|bed|bw|vcf|py|r|sh)"
    rf"{_COMPRESSION}|.*(isoforms\.(results|normalized_results|fpkm_tracking)|SJ\.out\.tab|\.parcel){_COMPRESSION}"
    r"|~\$.*|(readme|manifest|annotations)(\..*)?|(.*[._])?(gene_?)?lengths?\..*",
    re.IGNORECASE,
)
_INSPECTED_FIELD_COUNT = 200


def list_files(directory: Path) -> list[Path]:
    """Return the sorted files under `directory`, except hidden ones such as the `._` files in macOS archives."""
    files = (path for path in directory.rglob("*") if path.is_file())
    return sorted(path for path in files if not any(part.startswith(".") for part in path.relative_to(directory).parts))


def find_single_file(files: list[Path], pattern: re.Pattern[str]) -> Path | None:
    """Return the file whose name matches `pattern`, or None. Raise InputError if several match."""
    matches = [path for path in files if pattern.fullmatch(path.name)]
    if len(matches) > 1:
        raise InputError(
            f"The directory contains several files of one type ({format_names((path.name for path in matches), 3)}). "
            "Keep one, or pass its path explicitly."
        )
    return matches[0] if matches else None


def is_tool_output(path: Path) -> bool:
    """Return whether `path` has the name that a quantifier gives to one sample's table."""
    return _get_rank(path) < len(_TOOL_FILE_PATTERNS)


def is_companion_table(path: Path) -> bool:
    """Return whether `path` is a sample sheet or a tx2gene table, which `read` uses beside the samples."""
    return bool(SAMPLE_SHEET_PATTERN.fullmatch(path.name) or TX2GENE_PATTERN.fullmatch(path.name))


def has_table_name(path: Path) -> bool:
    """Return whether the suffix of `path` is that of a table."""
    return bool(_TABLE_NAME_PATTERN.fullmatch(path.name))


def list_candidate_files(files: list[Path]) -> list[Path]:
    """Return the `files` that may contain samples. Of a quantifier's tables of a sample, one is kept."""
    candidates = [
        path for path in files if not (is_companion_table(path) or _AUXILIARY_NAME_PATTERN.fullmatch(path.name))
    ]
    best_ranks: dict[str, int] = {}
    sample_directories = set()
    for path in filter(is_tool_output, candidates):
        name = derive_sample_name(path)
        best_ranks[name] = min(_get_rank(path), best_ranks.get(name, len(_TOOL_FILE_PATTERNS)))
        if name != get_file_stem(path):
            sample_directories.add(path.parent)
    return [
        path
        for path in candidates
        if _get_rank(path) <= best_ranks.get(derive_sample_name(path), len(_TOOL_FILE_PATTERNS))
        and (is_tool_output(path) or sample_directories.isdisjoint(path.parents))
    ]


def select_one_quantity(files: list[Path], units: Units | None) -> list[Path]:
    """Of files such as S1.counts.txt and S1.fpkm.txt, keep the one in `units`, or else the counts."""
    quantities_by_name = defaultdict(set)
    keys = [(derive_sample_name(path), get_file_quantity(path)) for path in files]
    for name, quantity in keys:
        quantities_by_name[name].add(quantity)
    selected = {name: select_quantity(quantities, units) for name, quantities in quantities_by_name.items()}
    stated = {
        quantity: path.name for path, (name, quantity) in zip(files, keys, strict=True) if quantity == selected[name]
    }
    if len(stated.keys() - {""}) > 1:
        raise InputError(
            f"The names of the files state different units ({format_names(stated[key] for key in stated if key)}). "
            "Exclude the files of all but one with --ignore (ignore=)."
        )
    return [path for path, (name, quantity) in zip(files, keys, strict=True) if quantity == selected[name]]


def read_leading_names(path: Path) -> list[list[str]]:
    """Return the start of the first column of `path`, and of its second column and first row without their numbers."""
    try:
        with open_lines(path, is_matrix=True) as reader:
            rows = [reader.split(line) for _, line in reader.head if not line.startswith(COMMENT_PREFIXES)]
    except (InputError, UnicodeDecodeError, csv.Error):
        rows = []
    first_column = [row[0].strip() for row in rows]
    other_axes = [[row[1] for row in rows if len(row) > 1], rows[0][:_INSPECTED_FIELD_COUNT]] if rows else []
    return [
        first_column,
        *([name.strip() for name in axis if not NUMBER_PATTERN.fullmatch(name)] for axis in other_axes),
    ]


def has_gene_names(path: Path, leading_names: list[list[str]]) -> bool:
    """Return whether `path` may be a table of genes, judging by its `leading_names`."""
    return is_parquet(path) or any(classify_names(axis) == NameType.GENES for axis in leading_names)


def has_shared_genes(leading_names: list[list[str]], genes: Collection[str]) -> bool:
    """Return whether over half of one axis of `leading_names` is among `genes`."""
    return any(sum(name in genes for name in axis) > len(axis) / 2 for axis in leading_names)


def _get_rank(path: Path) -> int:
    ranks = (rank for rank, pattern in enumerate(_TOOL_FILE_PATTERNS) if pattern.fullmatch(path.name))
    return next(ranks, len(_TOOL_FILE_PATTERNS))
