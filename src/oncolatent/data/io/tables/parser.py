"""Parsing of a table into values, label columns and column names, before its orientation and units are known."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from oncolatent.data.io.compression import read_signature
from oncolatent.data.io.limits import STRING_BYTES, check_byte_count, check_matrix_size
from oncolatent.data.io.parquet import read_parquet_frame
from oncolatent.data.io.summary import add_ignored_note
from oncolatent.data.io.tables import workbooks
from oncolatent.data.io.tables.declared_headers import parse_declared_header
from oncolatent.data.io.tables.header import MISSING_VALUE_STRINGS, Header, find_header, is_label_column_name
from oncolatent.data.io.tables.lines import (
    COMMENT_PREFIXES,
    HEAD_LINE_COUNT,
    LineReader,
    create_line_reader,
    open_lines,
)
from oncolatent.data.io.tables.numeric import NumberParser
from oncolatent.data.io.tables.vocabulary import NO_NAMES, NameFilter
from oncolatent.data.io.write import FORMULA_PATTERN
from oncolatent.errors import InputError

_BATCH_CHARACTERS = 2**23
_MAX_ROW_NAME_LENGTH = 1_000


@dataclass(frozen=True)
class ParsedTable:
    """A table with its numeric columns separated from its label columns."""

    labels: pd.DataFrame
    """The label columns, as strings."""
    columns: list[str]
    """The names of the value columns."""
    values: np.ndarray
    """Rows × value columns, as float32."""
    label_indices: list[int]
    """The position of each label column among all columns."""
    annotation_rows: list[list[str]] = field(default_factory=list)
    """The rows of text that describe the columns, with one field for each label column and value column."""
    recorded_units: str | None = None


@dataclass
class _RowBatch:
    """Consecutive data rows. Each list has one entry per row."""

    labels: list[list[str]] = field(default_factory=list)
    value_texts: list[str] = field(default_factory=list)
    """The value fields, separated by newlines."""
    locations: list[str] = field(default_factory=list)
    """The line number and row name, for error messages."""


def parse_table(path: Path, ignore: NameFilter = NO_NAMES) -> ParsedTable:
    """Parse a matrix from a text file, a workbook or a Parquet file. What is in `ignore` need not be numeric."""
    if is_parquet(path):
        return _convert_frame(read_parquet_frame(path), ignore)
    with open_lines(path, ignore, is_matrix=True) as reader:
        header = _read_header(reader, ignore)
        columns = [_clean_field(name) for name in header.select_value_fields(header.column_names)]
        number_parser = NumberParser(columns)
        label_rows: list[list[str]] = []
        # A bytearray grows in place, whereas concatenating the batches would hold the matrix twice.
        value_bytes = bytearray()
        for batch in _iter_row_batches(reader, header, ignore):
            label_rows += batch.labels
            # Extrapolate from the fraction read, so that an oversized file is rejected after its first batch.
            estimated_row_count = max(len(label_rows), int(0.9 * len(label_rows) / reader.get_fraction_read()))
            check_matrix_size(estimated_row_count, len(columns))
            check_byte_count(STRING_BYTES * estimated_row_count * len(header.label_indices), "the row names")
            value_bytes += number_parser.parse(batch.value_texts, batch.locations).tobytes()
        number_parser.check_separators()

    row_count = len(label_rows)
    if not row_count:
        raise InputError("The matrix is empty: there is a header, but no rows.")
    if header.declared_row_count not in (None, row_count) and not ignore:
        raise InputError(
            f"The file declares {header.declared_row_count:,} rows but has {row_count:,}. It may be truncated."
        )
    labels = pd.DataFrame(
        [[_clean_field(text) for text in row] for row in label_rows],
        columns=[_clean_field(header.column_names[index]) for index in header.label_indices],
        dtype=object,
    )
    values = np.frombuffer(value_bytes, np.float32).reshape(row_count, len(columns))
    return ParsedTable(labels, columns, values, header.label_indices, header.annotation_rows)


def is_parquet(path: Path) -> bool:
    """Return whether `path` starts like a Parquet file."""
    return read_signature(path).startswith(b"PAR1")


def read_text_table(path: Path, has_header: bool = True) -> pd.DataFrame:
    """Read a table with every field as a string. In text and workbooks, skip title lines and empty columns."""
    if is_parquet(path):
        return convert_to_strings(read_parquet_frame(path))
    with open_lines(path) as reader:
        return _read_string_rows(reader, has_header)


def read_worksheet_tables(path: Path) -> dict[str, pd.DataFrame]:
    """Read each worksheet of a workbook as `read_text_table` does, by name."""
    return {
        worksheet.name: _read_string_rows(create_line_reader(workbooks.iter_worksheet_lines(worksheet)), True)
        for worksheet in workbooks.load_worksheets(path)
    }


def _read_string_rows(reader: LineReader, has_header: bool) -> pd.DataFrame:
    rows, width = [], 0
    for _, line in reader.iter_lines():
        rows.append([_clean_field(text) for text in reader.split(line)])
        width = max(width, len(rows[-1]))
        if len(rows) % 1_000 == 0:
            check_byte_count(STRING_BYTES * len(rows) * width, "the table")
    # A single comment above the rows is the header, whereas cBioPortal puts four above its header.
    comment_count = next((index for index, row in enumerate(rows) if not row[0].startswith("#")), 0)
    has_descriptions = comment_count > 1 and all(
        sum(map(bool, row)) >= sum(map(bool, rows[comment_count])) for row in rows[:comment_count]
    )
    rows = rows[comment_count if has_descriptions else max(comment_count - 1, 0) :]

    # A title has fewer non-empty fields than a typical row, and does not start with an empty field.
    field_counts = [sum(map(bool, row)) for row in rows[:HEAD_LINE_COUNT]]
    median_count = sorted(field_counts)[len(field_counts) // 2]
    min_count = min(median_count, max(median_count - 1, 2))
    start = next(index for index, row in enumerate(rows) if field_counts[index] >= min_count or not row[0])

    table = pd.DataFrame(rows[start + has_header :], dtype=object).fillna("")
    if has_header and len(table):
        width = table.shape[1]
        names = [rows[start][0].lstrip("# "), *rows[start][1:]]
        # R omits the name of the row-name column.
        if len(names) == width - 1 and table.iloc[:, -1].ne("").all():
            names = ["", *names]
        table.columns = (names + [""] * width)[:width]
    return table.loc[:, table.ne("").any().to_numpy()]


def convert_to_strings(table: pd.DataFrame) -> pd.DataFrame:
    """Return the columns of `table` as strings, preceded by its index unless that is a default RangeIndex."""
    if table.index.name is not None or not isinstance(table.index, pd.RangeIndex):
        table = table.reset_index(allow_duplicates=True)
    return table.convert_dtypes().astype("string").fillna("").astype(object).rename(columns=str)


def _read_header(reader: LineReader, ignore: NameFilter) -> Header:
    rows = {line_number: list(map(str.strip, reader.split(line))) for line_number, line in reader.head}
    return parse_declared_header(rows) or find_header(rows, ignore)


def _iter_row_batches(reader: LineReader, header: Header, ignore: NameFilter) -> Iterator[_RowBatch]:
    split_row = _create_row_splitter(reader, header)
    batch, character_count = _RowBatch(), 0
    ignored_names = []
    for line_number, line in reader.iter_lines(header.last_line_number):
        if line_number in header.skipped_line_numbers:
            continue
        if ignore and ignore.matches(name := reader.split(line[:_MAX_ROW_NAME_LENGTH])[0].strip()):
            ignored_names.append(name)
            continue
        if (row := split_row(line_number, line)) is None:
            continue
        labels, value_text = row
        batch.labels.append(labels)
        batch.value_texts.append(value_text)
        batch.locations.append(f"line {line_number:,}, row {labels[0][:40]!r}")
        character_count += len(line)
        if character_count >= _BATCH_CHARACTERS:
            yield batch
            batch, character_count = _RowBatch(), 0
    add_ignored_note("row", ignored_names)
    if batch.labels:
        yield batch


def _create_row_splitter(reader: LineReader, header: Header) -> Callable[[int, str], tuple[list[str], str] | None]:
    """Return a function that splits a line into its labels and newline-separated values, or None for a comment."""
    delimiter, width, label_count = reader.delimiter, len(header.column_names), len(header.label_indices)
    leading_labels_pattern = re.compile(f'(?:(?:"(?:[^"]|"")*"|[^"{delimiter}]*){delimiter}){{{label_count}}}')
    can_use_fast_path = header.label_indices == list(range(label_count)) and delimiter != " "

    def split_row(line_number: int, line: str) -> tuple[list[str], str] | None:
        # The fast path creates no Python string per value, which would dominate the run time.
        if can_use_fast_path and (match := leading_labels_pattern.match(line)):
            value_text = line[match.end() :]
            if value_text.count(delimiter) == width - label_count - 1 and '"' not in value_text:
                return reader.split(match[0])[:label_count], value_text.replace(delimiter, "\n")
        fields = reader.split(line)
        while len(fields) > width and not fields[-1].strip():
            fields.pop()
        if line.startswith(COMMENT_PREFIXES) and (len(fields) < width or not any(fields[1:])):
            return None
        if len(fields) < width and not any(header.column_names[len(fields) :]):
            fields += [""] * (width - len(fields))
        if len(fields) != width:
            hint = " If the file is truncated, copy it again." if len(fields) < width else ""
            raise InputError(
                f"Line {line_number:,} ({line[:30]!r}) has {len(fields):,} fields, but the header has {width:,}. "
                f"Correct the line.{hint}"
            )
        return [fields[index] for index in header.label_indices], "\n".join(header.select_value_fields(fields))

    return split_row


def _clean_field(text: str) -> str:
    """Strip whitespace, and the apostrophe with which `write_result` escapes text such as `=1+1`."""
    text = text.strip()
    return text[1:] if text.startswith("'") and FORMULA_PATTERN.match(text, 1) else text


def _convert_frame(table: pd.DataFrame, ignore: NameFilter) -> ParsedTable:
    is_value_column = np.array(
        [dtype.kind in "fiu" and not is_label_column_name(str(name)) for name, dtype in table.dtypes.items()],
        dtype=bool,
    )
    labels = convert_to_strings(table.loc[:, ~is_value_column])
    for name in table.columns[~is_value_column]:
        if not (is_label_column_name(str(name)) or ignore.matches(str(name))):
            _check_mostly_text(name, labels[str(name)])
    if not labels.shape[1]:
        raise InputError("The rows have no names. Store them as the index or as the first column.")
    values = table.loc[:, is_value_column].to_numpy(np.float32, na_value=np.nan, copy=True)
    columns = [str(name) for name in table.columns[is_value_column]]
    index_count = labels.shape[1] - int((~is_value_column).sum())
    label_indices = [*range(index_count), *(index_count + np.flatnonzero(~is_value_column)).tolist()]
    return ParsedTable(labels, columns, values, label_indices, recorded_units=table.attrs.get("units"))


def _check_mostly_text(name: object, column: pd.Series) -> None:
    """Raise InputError if the string column `column` is mostly numbers, which would be mistaken for labels."""
    is_text = pd.to_numeric(column, errors="coerce").isna() & ~column.isin(MISSING_VALUE_STRINGS)
    if is_text.mean() < 0.5:
        location = f": {column[is_text].iloc[0]!r} in row {is_text.argmax() + 1:,}" if is_text.any() else ""
        raise InputError(f"Column {name!r} is stored as text{location}. Store it as numbers.")
