"""Detection of a table's header below any titles and comments, and of its label columns."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress, filterfalse
from statistics import mode

from oncolatent.data.io.tables.lines import COMMENT_PREFIXES, NUMBER_PATTERN
from oncolatent.data.io.tables.quantities import is_quantity_row
from oncolatent.data.io.tables.vocabulary import NO_NAMES, NameFilter, is_gene_attribute, is_sample_attribute
from oncolatent.errors import InputError

MISSING_VALUE_STRINGS = ("", "NA", "na", "N/A", "n/a", "#N/A", "NaN", "nan", "NAN", "null", "NULL", "None")

# These patterns match the result of `normalize_column_name`.
GENE_COLUMN_PATTERN = re.compile(
    r"(hugo|hgnc|external|entrez|ensembl|ncbi|official)?(genes?|features?)?(stable|short)?(id|symbol|name)?s?"
    r"(?<!^id)(?<!^ids)(?<!^name)(?<!^names)(?<!^s)(?<!^)|idref|(probe(set)?|transcript)(id|name)?|(tracking|target)id"
)
SAMPLE_COLUMN_PATTERN = re.compile(
    r"(sample|cell|barcode|aliquot|specimen|library|spot)(id|name|barcode|index|number|no)?s?|(model|depmap|run)id"
)
PATIENT_COLUMN_PATTERN = re.compile(r"(patient|case|subject|donor|participant)(id|name|barcode|number|no)?s?")
ATTRIBUTE_COLUMN_PATTERN = re.compile(
    r"start|end|stop|reference|coverage|batch|cohort|status|(sample|cell|tissue)type|(note|comment)s?|unusablereason"
)
GENERIC_COLUMN_PATTERN = re.compile(r"|id|name|index|x|unnamed0|level0")
_LABEL_COLUMN_PATTERN = re.compile(
    f"{GENE_COLUMN_PATTERN.pattern}|{SAMPLE_COLUMN_PATTERN.pattern}|{PATIENT_COLUMN_PATTERN.pattern}"
    f"|{ATTRIBUTE_COLUMN_PATTERN.pattern}|{GENERIC_COLUMN_PATTERN.pattern}"
)
_ACCESSION_PATTERN = re.compile(r"[A-Z]{3,}\d{6,}(\.\d+)?")

# A field that has a letter and is not a spreadsheet error such as #DIV/0!, or that is a strand or a placeholder.
_TEXT_PATTERN = re.compile(r"(?!#).*[^\W\d_]|[-+.=*]+$")

type Rows = dict[int, list[str]]
"""The fields of the leading lines, by line number."""


class NoMatrixError(InputError):
    """A well-formed table has no expression values. In a directory, such a file is not a sample."""


@dataclass(frozen=True)
class Header:
    """The column layout of a text table."""

    column_names: list[str]
    last_line_number: int
    """The data rows start after this line."""
    label_indices: list[int]
    """The columns that name or describe the rows. All others are value columns."""
    annotation_rows: list[list[str]] = field(default_factory=list)
    """The rows of text that describe the columns, such as Firehose's row of quantities."""
    declared_row_count: int | None = None
    skipped_line_numbers: frozenset[int] = frozenset()
    """The annotation rows among the data rows."""

    def select_value_fields(self, row: list[str]) -> list[str]:
        """Return the fields of `row` that are in value columns."""
        return list(compress(row, self._value_column_mask))

    @cached_property
    def _value_column_mask(self) -> list[bool]:
        label_indices = set(self.label_indices)
        return [index not in label_indices for index in range(len(self.column_names))]


def normalize_column_name(name: str) -> str:
    """Return `name` in lowercase, with only its ASCII letters and digits."""
    return re.sub(r"[^a-z0-9]", "", name.lower())


def is_label_column_name(name: str) -> bool:
    """Return whether `name` is a conventional name of a label column."""
    # A name in a non-Latin script normalizes to "", which would otherwise match as an unnamed index column.
    return name.isascii() and bool(
        _LABEL_COLUMN_PATTERN.fullmatch(normalize_column_name(name)) or is_gene_attribute(name)
    )


def find_header(rows: Rows, ignore: NameFilter = NO_NAMES) -> Header:
    """Detect the header among the leading `rows` of a table. The columns in `ignore` count as label columns."""
    content_rows = {number: row for number, row in rows.items() if not row[0].startswith(COMMENT_PREFIXES)}
    # A long table can have its only numbers in the first column.
    numeric_rows = {number: row for number, row in content_rows.items() if _has_number(row)} or {
        number: row for number, row in content_rows.items() if len(row) > 2 and NUMBER_PATTERN.fullmatch(row[0])
    }
    if not numeric_rows:
        # A header without values is a sample whose job failed, whereas a list of genes is no sample at all.
        first_row, *other_rows = rows.values()
        is_blank = len(first_row) > 1 and all(map(_is_mostly_missing, other_rows))
        raise (InputError if is_blank else NoMatrixError)("The matrix is empty: no row has a name followed by numbers.")
    width = mode(len(row) for row in reversed(numeric_rows.values()))
    min_non_empty = max(_count_non_empty(row) for row in numeric_rows.values() if len(row) == width) // 2 + 1
    # A title can contain a number, but it does not span the width of the table.
    full_width_lines = (
        number
        for number, row in numeric_rows.items()
        if abs(len(row) - width) <= 1 and _count_non_empty(row) >= min_non_empty
    )
    first_numeric_line = next(full_width_lines, next(iter(numeric_rows)))
    first_numeric_row = rows[first_numeric_line]
    header_lines: list[int] = []
    for number, row in rows.items():
        if number >= first_numeric_line or (header_lines and _is_data_row(row, rows[header_lines[-1]])):
            break
        if _is_header_row(row, width, min_non_empty):
            header_lines.append(number)

    annotation_rows: list[list[str]] = []
    if header_lines:
        last_line_number = header_lines[-1]
        names, annotation_rows = _split_header_rows({number: rows[number] for number in header_lines}, width)
    elif _is_sample_file_row(first_numeric_row, width):
        # HTSeq output has no header. The caller names the sample after the file.
        names = ["gene", "symbol", ""] if width == 3 else ["gene", ""]
        return Header(names, first_numeric_line - 1, list(range(width - 1)))
    elif (
        is_label_column_name(first_numeric_row[0]) or len(first_numeric_row) < width or _has_text(first_numeric_row[1:])
    ):
        names, last_line_number = first_numeric_row, first_numeric_line
    else:
        raise InputError(
            f"Line {first_numeric_line:,} contains values, but there is no header above it. Add a row of column names."
        )

    data_rows = {number: row for number, row in rows.items() if number > last_line_number and len(row) == width}
    names = _fit_names_to_width(names, width, list(data_rows.values()))
    if len(names) != width:
        raise InputError(
            f"The header on line {last_line_number:,} has {len(names):,} fields, but the rows have {width:,}."
        )
    text_lines = [
        number
        for number, row in data_rows.items()
        if _is_sample_annotation(row[0]) and not (_has_number(row) or _is_mostly_missing(row))
    ]
    annotation_rows += [data_rows.pop(number) for number in text_lines]
    label_indices = _find_label_indices(names, list(data_rows.values()), ignore)
    return Header(names, last_line_number, label_indices, annotation_rows, None, frozenset(text_lines))


def _is_sample_file_row(row: list[str], width: int) -> bool:
    """Return whether `row` is a gene, optionally its symbol, and one value, rather than a header."""
    if len(row) != width or is_label_column_name(row[0]):
        return False
    return width == 2 or (width == 3 and bool(_ACCESSION_PATTERN.fullmatch(row[0])) and not _has_number(row[:2]))


def _is_data_row(row: list[str], header_row: list[str]) -> bool:
    """Return whether `row`, which has no numbers, is a gene or sample rather than more of the header."""
    if not is_label_column_name(header_row[0]) or _is_mostly_missing(header_row) or is_label_column_name(row[0]):
        return False
    return _is_mostly_missing(row) or (row[0].isupper() and not _is_sample_annotation(row[0]))


def _is_mostly_missing(row: list[str]) -> bool:
    return sum(text in MISSING_VALUE_STRINGS for text in row[1:]) >= (len(row) - 1) / 2


def _is_sample_annotation(row_name: str) -> bool:
    return is_sample_attribute(row_name) and not SAMPLE_COLUMN_PATTERN.fullmatch(normalize_column_name(row_name))


def _split_header_rows(header_rows: Rows, width: int) -> tuple[list[str], list[list[str]]]:
    """Return the column names, and the rows above or below them that describe every column."""

    if len(header_rows) == 1:
        return next(iter(header_rows.values())), []

    def score_row(number: int) -> tuple[bool, int]:
        name, *fields = header_rows[number]
        # A row of units or groups has no more distinct values than the column names do.
        return not (_is_sample_annotation(name) and len(fields) > 1), len(set(fields) - {""})

    def is_complete(row: list[str]) -> bool:
        return len(row) == width and not row[0].startswith(COMMENT_PREFIXES) and _count_non_empty(row) > width / 2

    # Firehose repeats each sample's name above its quantities.
    sample_lines = [number for number, row in header_rows.items() if is_complete(row) and not is_quantity_row(row[1:])]
    has_quantities = any(is_quantity_row(row[1:]) for row in header_rows.values())
    names_line = max(reversed(sample_lines if has_quantities and sample_lines else header_rows), key=score_row)
    names = header_rows[names_line]
    other_rows = [row for number, row in header_rows.items() if number != names_line and is_complete(row)]
    for row in other_rows:
        # The names of the label columns can be in any row of the header.
        if len(names) == width:
            names = [
                text if GENE_COLUMN_PATTERN.fullmatch(normalize_column_name(text)) else name
                for name, text in zip(names, row, strict=True)
            ]
    return names, other_rows


def _fit_names_to_width(names: list[str], width: int, data_rows: list[list[str]]) -> list[str]:
    """Strip a leading comment marker, and add or drop unnamed columns to get `width` names where possible."""
    names = [names[0].lstrip("# "), *names[1:]]
    if len(names) == width - 1:
        # Either R omitted the name of the row-name column, or every row but the header has a trailing delimiter.
        names = ["", *names] if any(row[-1] for row in data_rows) else [*names, ""]
    while len(names) > width and not names[-1]:
        names.pop()
    return names


def _has_number(row: list[str]) -> bool:
    """Return whether any field after the first is a number."""
    return any(NUMBER_PATTERN.fullmatch(text) for text in row[1:])


def _has_text(fields: list[str]) -> bool:
    """Return whether any field is neither a number nor a missing value."""
    return any(text not in MISSING_VALUE_STRINGS and not NUMBER_PATTERN.fullmatch(text) for text in fields)


def _count_non_empty(row: list[str]) -> int:
    return sum(map(bool, row))


def _is_header_row(row: list[str], width: int, min_non_empty: int) -> bool:
    if not _has_text(row[1:]):
        # R's header for a table with one value column is a single field.
        return len(row) == 1 and width == 2 and " " not in row[0] and not row[0].startswith("#")
    return len(row) >= width - 1 or _count_non_empty(row) >= min_non_empty


def _find_label_indices(names: list[str], data_rows: list[list[str]], ignore: NameFilter) -> list[int]:
    """Return the columns that have a label column's name or no numbers. Other text is left for the parser to reject."""
    missing_values = frozenset(MISSING_VALUE_STRINGS)
    columns = [list(filterfalse(missing_values.__contains__, column)) for column in zip(*data_rows, strict=True)]
    columns = columns or [[] for _ in names]
    label_indices = [
        index for index, name in enumerate(names) if _is_label_column(name, columns[index]) or ignore.matches(name)
    ]
    if 0 in label_indices:
        return label_indices
    # The first column names the rows, unless it has a name and only numbers.
    if not names[0] or _has_text(columns[0]):
        return [0, *label_indices]
    if not any(columns[index] for index in label_indices):
        raise InputError(
            f"The rows have no names: column {names[0]!r} contains numbers. Add a column of genes or samples or, "
            "if those numbers are the names, rename the column to 'gene' or 'sample'."
        )
    return label_indices


def _is_label_column(name: str, fields: list[str]) -> bool:
    """Classify a column by its name and its non-missing `fields`."""
    if len(fields) > 1 and not any(map(NUMBER_PATTERN.fullmatch, fields)) and any(map(_TEXT_PATTERN.match, fields)):
        return True
    return is_label_column_name(name) if name else not fields
