"""Selection of the label column that names a table's rows."""

import re
from dataclasses import dataclass

import pandas as pd

from oncolatent.data.io.tables.header import (
    ATTRIBUTE_COLUMN_PATTERN,
    GENE_COLUMN_PATTERN,
    GENERIC_COLUMN_PATTERN,
    PATIENT_COLUMN_PATTERN,
    SAMPLE_COLUMN_PATTERN,
    normalize_column_name,
)
from oncolatent.data.io.tables.lines import NUMBER_PATTERN
from oncolatent.data.io.tables.orientation import NameType, classify_names
from oncolatent.data.io.tables.vocabulary import is_gene_attribute

_INSPECTED_ROW_COUNT = 100


@dataclass(frozen=True)
class RowNames:
    """The names of a table's rows, and the evidence of its header."""

    names: list[str]
    used_indices: list[int]
    """The label columns that provide the names or only number the rows."""
    header_type: NameType


def find_row_names(labels: pd.DataFrame, column_names: list[str]) -> RowNames:
    """Return the first label column that identifies the rows. A header such as "sample" outranks position."""
    columns = [column for _, column in labels.items()]
    headers = [normalize_column_name(str(name)) for name in labels.columns]
    types = [classify_header(str(name)) for name in labels.columns]
    candidates = [index for index, column in enumerate(columns) if types[index] or not _is_attribute(column)]
    placeholders = []
    # pandas and R number the rows, with gaps after filtering, and do so again whenever the table is saved.
    while candidates and GENERIC_COLUMN_PATTERN.fullmatch(headers[candidates[0]]):
        column = columns[candidates[0]]
        has_named_column = any(
            types[index] == NameType.GENES or (types[index] and not is_numeric_column(columns[index]))
            for index in candidates
        )
        if not (is_numeric_column(column) and (has_named_column or _is_row_counter(column))):
            break
        placeholders.append(candidates.pop(0))

    if not candidates:
        # Copy-number callers identify a bin only by its coordinates.
        indices = {re.sub("^chrom.*", "chr", header): index for index, header in enumerate(headers)}
        if indices.keys() >= {"chr", "start", "end"}:
            chromosome, start, end = (columns[indices[header]] for header in ("chr", "start", "end"))
            return RowNames((chromosome + ":" + start + "-" + end).tolist(), list(range(len(columns))), NameType.GENES)
        name_index = placeholders[0] if placeholders else 0
        return RowNames(columns[name_index].tolist(), [name_index, *placeholders], NameType.UNKNOWN)

    name_index = candidates[0]
    first_column = columns[name_index]
    # A column of patients or groups can precede the one that is headed as the samples or the genes.
    if PATIENT_COLUMN_PATTERN.fullmatch(headers[name_index]) or first_column.nunique() <= len(first_column) / 2:
        keys = (index for index in candidates if types[index] and not PATIENT_COLUMN_PATTERN.fullmatch(headers[index]))
        name_index = next((index for index in keys if columns[index].nunique() > len(first_column) / 2), name_index)
    elif not types[name_index] and (headers[name_index] or not first_column.is_unique):
        keys = (index for index in candidates if SAMPLE_COLUMN_PATTERN.fullmatch(headers[index]))
        key = next((index for index in keys if columns[index].is_unique), None)
        # Unless the other columns are genes, the numbers under the header "sample" are a sample's values.
        if key is not None and (not is_numeric_column(columns[key]) or classify_names(column_names) == NameType.GENES):
            name_index = key
    text_types = (types[index] for index in candidates if not is_numeric_column(columns[index]))
    header_type = types[name_index] or next(filter(None, text_types), NameType.UNKNOWN)
    return RowNames(columns[name_index].tolist(), [name_index, *placeholders], header_type)


def classify_header(name: str) -> NameType:
    """Return what a label column lists, according to its `name`."""
    normalized_name = normalize_column_name(name)
    if GENE_COLUMN_PATTERN.fullmatch(normalized_name):
        return NameType.GENES
    is_sample = SAMPLE_COLUMN_PATTERN.fullmatch(normalized_name) or PATIENT_COLUMN_PATTERN.fullmatch(normalized_name)
    return NameType.SAMPLES if is_sample else NameType.UNKNOWN


def is_numeric_column(column: pd.Series) -> bool:
    """Return whether most of the leading non-empty strings of `column` are numbers."""
    fields = column.iloc[:_INSPECTED_ROW_COUNT].tolist()
    return sum(bool(NUMBER_PATTERN.fullmatch(text)) for text in fields) > sum(map(bool, fields)) / 2


def _is_attribute(column: pd.Series) -> bool:
    """Return whether `column` is empty, or is named as a property of its rows."""
    name = str(column.name)
    return bool(
        ATTRIBUTE_COLUMN_PATTERN.fullmatch(normalize_column_name(name)) or is_gene_attribute(name) or not any(column)
    )


def _is_row_counter(column: pd.Series) -> bool:
    numbers = pd.to_numeric(column, errors="coerce")
    return bool(numbers.iloc[0] in (0, 1) and (numbers.diff().iloc[1:] == 1).all())
