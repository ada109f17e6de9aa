"""Selection of the column of a label table that names the samples, and the keys on which it matches them."""

import re
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from unicodedata import normalize

import pandas as pd

from oncolatent.data.io.tables.header import normalize_column_name
from oncolatent.data.samples.tcga import PATIENT_PREFIX_LENGTH, SAMPLE_PREFIX_LENGTH, VIAL_PREFIX_LENGTH, parse_barcodes
from oncolatent.errors import InputError, format_names

_BARCODE_JOIN_LENGTHS = (None, VIAL_PREFIX_LENGTH, SAMPLE_PREFIX_LENGTH, PATIENT_PREFIX_LENGTH)
# A column that matches fewer samples than this fraction of the best column's is not a candidate for the key.
_MIN_RELATIVE_MATCH_COUNT = 0.5
_INTEGER_PATTERN = r"\d+(\.0)?"

type JoinKeys = list[tuple[pd.Series, pd.Series]]
"""Pairs of sample keys and table keys, the most specific first. An empty key matches nothing."""


class _HeaderRank(IntEnum):
    """How explicitly a column's header says that it names the samples."""

    OTHER = 0
    PATIENT = 1
    IDENTIFIER = 2
    SAMPLE_SYNONYM = 3
    SAMPLE = 4


_ID_SUFFIX = "(id|identifier|name|barcode|code|no|nr|num|number|submitterid)?s?"
_HEADER_PATTERNS = {
    _HeaderRank.SAMPLE: re.compile("samples?"),
    _HeaderRank.SAMPLE_SYNONYM: re.compile(f"(bcr|tumor)?(sample|cell|barcode|aliquot|specimen|library)s?{_ID_SUFFIX}"),
    _HeaderRank.IDENTIFIER: re.compile("|ids?|identifier|names?|index|x|unnamed0|rownames?|run|geoaccession"),
    _HeaderRank.PATIENT: re.compile(f"(bcr)?(patient|case|donor|subject|participant)s?{_ID_SUFFIX}"),
}


@dataclass(frozen=True)
class KeyColumn:
    """A column of a label table, and how it matches the samples."""

    name: str
    values: pd.Series
    join_keys: JoinKeys

    @cached_property
    def row_indices(self) -> pd.Series:
        """For each sample, the index of its first matching row, or NaN."""
        indices = pd.Series(float("nan"), self.join_keys[0][0].index)
        for sample_keys, table_keys in self.join_keys:
            first_rows = pd.Series(range(len(table_keys)), table_keys.to_numpy(), float)
            first_rows = first_rows[~first_rows.index.duplicated() & (first_rows.index != "")]
            indices = indices.fillna(sample_keys.map(first_rows))
        return indices

    @property
    def match_count(self) -> int:
        return int(self.row_indices.count())

    @property
    def specificity(self) -> int:
        """The matches summed over all keys, which is highest for the column with the longest barcodes."""
        return sum(int(find_matched_samples(*keys).sum()) for keys in self.join_keys)

    @cached_property
    def has_integers(self) -> bool:
        return bool(self.values[self.values != ""].str.fullmatch(_INTEGER_PATTERN).all())

    @property
    def has_explicit_header(self) -> bool:
        return self.rank >= _HeaderRank.SAMPLE_SYNONYM

    @cached_property
    def rank(self) -> _HeaderRank:
        header = normalize_column_name(self.name) if self.name.isascii() else "other"
        rank = next(
            (rank for rank, pattern in _HEADER_PATTERNS.items() if pattern.fullmatch(header)), _HeaderRank.OTHER
        )
        row_numbers = ([str(index + start) for index in range(len(self.values))] for start in (0, 1))
        is_row_number = rank == _HeaderRank.IDENTIFIER and self.values.tolist() in row_numbers
        return _HeaderRank.OTHER if is_row_number else rank


def select_key_column(sample_names: pd.Index, table: pd.DataFrame) -> KeyColumn | None:
    """Return the column of `table` that names the samples, or None if none matches.

    A header that names samples outranks the number of matches, because numbered samples also match row numbers,
    patient numbers and ages. Raises InputError if two columns of one rank assign different rows.
    """
    matcher = _SampleMatcher(sample_names)
    columns = [KeyColumn(str(name), values, [(sample_names.to_series(), values)]) for name, values in table.items()]
    # Normalizing the names is slow on a large table of cells, so it is limited to the columns that can be the key.
    is_key_evident = any(column.match_count > len(sample_names) / 2 and not column.has_integers for column in columns)
    columns = [
        replace(column, join_keys=matcher.build_join_keys(column.values))
        for column in columns
        if not is_key_evident or column.match_count or column.has_explicit_header
    ]
    named_columns = [column for column in columns if column.has_explicit_header]
    candidates = [column for column in named_columns if column.match_count] or [
        column for column in columns if column.match_count and not (named_columns and _has_unnamed_numbers(column))
    ]
    if not candidates:
        return None
    max_count = max(column.match_count for column in candidates)
    candidates = [
        column
        for column in candidates
        if column.match_count >= _MIN_RELATIVE_MATCH_COUNT * max_count
        or (column.rank == _HeaderRank.SAMPLE and column.has_integers)
    ]
    if matcher.has_barcodes:
        return max(candidates, key=lambda column: (column.rank == _HeaderRank.SAMPLE, column.specificity, column.rank))

    best = max(candidates, key=lambda column: (column.rank, column.match_count))
    for other in candidates:
        is_rival = other.rank == best.rank and (other.values.is_unique or not best.values.is_unique)
        if is_rival and ((other.row_indices - best.row_indices).abs() > 0).any():
            raise InputError(
                f"The columns {format_names([best.name, other.name])} of the labels both match the sample names, but "
                "in different rows. Name the right one 'sample'."
            )
    return best


def find_matched_samples(sample_keys: pd.Series, table_keys: pd.Series) -> pd.Series:
    return sample_keys.isin(table_keys) & (sample_keys != "")


def _has_unnamed_numbers(column: KeyColumn) -> bool:
    return column.has_integers and column.rank == _HeaderRank.OTHER


class _SampleMatcher:
    """Builds the join keys of the same samples for each column of a table."""

    def __init__(self, sample_names: pd.Index) -> None:
        self._names = sample_names.to_series().astype(object)
        self._barcodes = parse_barcodes(sample_names)
        self.has_barcodes = bool((self._barcodes != "").any())

    @cached_property
    def _normalized_names(self) -> pd.Series:
        return _normalize_names(self._names)

    def build_join_keys(self, table_names: pd.Series) -> JoinKeys:
        join_keys = [(self._names, table_names)]
        if self.has_barcodes and ((table_barcodes := parse_barcodes(table_names)) != "").any():
            join_keys += [(self._barcodes.str[:size], table_barcodes.str[:size]) for size in _BARCODE_JOIN_LENGTHS]
        elif not self._names.isin(table_names).all():
            join_keys.append((self._normalized_names, _normalize_names(table_names)))
        return join_keys


def _normalize_names(names: pd.Series) -> pd.Series:
    """Return keys that are invariant to case, Unicode form, R's `make.names`, and the loss of leading zeros.

    The key of names that differ only in those ways, such as `CD4+` and `CD4-`, is empty.
    """
    keys = {name: _normalize_name(name) for name in names.unique()}
    distinct_keys = pd.Series(keys, dtype=object)
    return names.map(distinct_keys.mask(distinct_keys.duplicated(keep=False), "")).astype(object)


def _normalize_name(name: str) -> str:
    name = re.sub(r"^X(?=\d)", "", normalize("NFKC", name).strip())
    if re.fullmatch(_INTEGER_PATTERN, name):
        return name.removesuffix(".0").lstrip("0") or "0"
    # R keeps underscores, but people retype separators.
    return re.sub(r"[\W_]", ".", name.casefold())
