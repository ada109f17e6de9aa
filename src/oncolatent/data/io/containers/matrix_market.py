"""Reader for a Matrix Market file with its gene and barcode files, as 10x, Parse, kb and alevin-fry write them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import scipy.io
from scipy import sparse

from oncolatent.data.io.compression import COMPRESSION_SUFFIX_PATTERN, open_decompressed
from oncolatent.data.io.limits import check_expanded_size, check_matrix_size
from oncolatent.data.io.tables.parser import read_text_table
from oncolatent.errors import InputError, format_names

MATRIX_MARKET_SIGNATURE = b"%%MatrixMarket"

# Each pattern matches the end of a file name. What precedes it is the sample's prefix.
_MATRIX_PATTERN = re.compile(r"((counts?[_.-]?)?matrix|counts?|dge)?\.mtx$", re.IGNORECASE)
_SIDECAR_PATTERNS = {
    "features": re.compile(r"(features|(all_)?genes|gene_?names|(?<=quants_mat_)cols)\.(tsv|csv|txt)$", re.IGNORECASE),
    "barcodes": re.compile(
        r"(barcodes|cells|cell_(names|metadata)|(?<=quants_mat_)rows)\.(tsv|csv|txt)$", re.IGNORECASE
    ),
}
_COLUMN_NAME_PATTERN = re.compile(
    r"(gene|feature|cell|barcode|ensembl)s?[_. ]?(id|name|symbol|barcode)?s?|bc_wells|symbol|x|v1", re.IGNORECASE
)
# These tools write cells × genes, which the shape of a square matrix does not show.
_CELLS_IN_ROWS_PATTERN = re.compile(r"cells_x_|quants_mat|all_genes\.csv")
_BYTES_PER_ENTRY = 16


def has_matrix_market_name(path: Path) -> bool:
    return _get_prefix(path, _MATRIX_PATTERN) is not None


def find_sidecar_files(matrix_path: Path) -> list[Path]:
    """Return the feature file and the barcode file of a Matrix Market file."""
    siblings = sorted(path for path in matrix_path.parent.iterdir() if not path.name.startswith("."))
    return [_find_sidecar_file(matrix_path, siblings, role) for role in _SIDECAR_PATTERNS]


def read_matrix_market(path: Path) -> tuple[sparse.csr_matrix, pd.DataFrame, pd.DataFrame]:
    """Return the cells × features matrix, and the tables of cells and features, whose first columns are the names."""
    with _open_without_seek(path) as stream:
        row_count, column_count, entry_count = scipy.io.mminfo(stream)[:3]
    check_matrix_size(row_count, column_count, entry_count)
    check_expanded_size(_BYTES_PER_ENTRY * entry_count, path.stat().st_size)
    feature_path, barcode_path = find_sidecar_files(path)
    features, cells = _read_sidecar_file(feature_path), _read_sidecar_file(barcode_path)
    if sorted((row_count, column_count)) != sorted((len(features), len(cells))):
        raise InputError(
            f"The matrix is {row_count:,} × {column_count:,}, but {feature_path.name} has {len(features):,} features "
            f"and {barcode_path.name} has {len(cells):,} barcodes. One of the files is truncated or from another run."
        )
    with _open_without_seek(path) as stream:
        matrix = scipy.io.mmread(stream, spmatrix=False)
    has_cells_in_rows = row_count != len(features) or (
        row_count == column_count and _CELLS_IN_ROWS_PATTERN.match(feature_path.name)
    )
    return sparse.csr_matrix(matrix if has_cells_in_rows else matrix.T, dtype=np.float32), cells, features


@contextmanager
def _open_without_seek(path: Path) -> Iterator[SimpleNamespace]:
    # SciPy rewinds a seekable stream in a C++ destructor, where an error aborts the process.
    with open_decompressed(path) as stream:
        yield SimpleNamespace(read=stream.read)


def _get_prefix(path: Path, pattern: re.Pattern[str]) -> str | None:
    """Return the part of the file name before the match of `pattern`, or None if there is no match."""
    match = pattern.search(COMPRESSION_SUFFIX_PATTERN.sub("", path.name))
    return match and match.string[: match.start()].rstrip("_.-")


def _find_sidecar_file(matrix_path: Path, siblings: list[Path], role: str) -> Path:
    """Return the file with the matrix's prefix, or else the only one that belongs to no other matrix."""
    prefix = _get_prefix(matrix_path, _MATRIX_PATTERN) or ""
    other_prefixes = {_get_prefix(path, _MATRIX_PATTERN) for path in siblings if path != matrix_path}
    prefixes = {path: _get_prefix(path, _SIDECAR_PATTERNS[role]) for path in siblings}
    if own_files := [path for path in siblings if prefixes[path] == prefix]:
        return min(own_files, key=lambda path: role not in path.name)
    shared_files = [path for path in siblings if prefixes[path] not in {None, *other_prefixes}]
    if len(shared_files) == 1:
        return shared_files[0]
    found = f", which has {format_names(path.name for path in shared_files)}" if shared_files else ""
    raise InputError(f"{matrix_path.name} needs {prefix + '_' if prefix else ''}{role}.tsv in its directory{found}.")


def _read_sidecar_file(path: Path) -> pd.DataFrame:
    """Read a table whose header is optional. Without one, the column names are integers."""
    table = read_text_table(path, has_header=False)
    if not any(map(_COLUMN_NAME_PATTERN.fullmatch, table.iloc[0])):
        return table.set_axis(range(table.shape[1]), axis=1)
    table = read_text_table(path)
    # R and pandas write the row numbers as an unnamed first column.
    has_row_numbers = table.columns[0] == "" and table.iloc[:, 0].str.isdecimal().all()
    return table.iloc[:, int(has_row_numbers) :]
