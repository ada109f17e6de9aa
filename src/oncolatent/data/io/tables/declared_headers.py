"""The headers of the formats that identify themselves: GCT, a GEO series matrix, and STAR's gene counts."""

from collections.abc import Iterable

from oncolatent.data.io.tables.header import Header, NoMatrixError, Rows
from oncolatent.errors import InputError

_STAR_COLUMN_NAMES = ["gene", "unstranded", "stranded_first", "stranded_second"]
_SERIES_TABLE_MARKER = "!series_matrix_table_begin"
_CHARACTERISTICS_PREFIX = "!Sample_characteristics"
_COPIED_FIELDS = {"!Sample_title": "title", "!Sample_source_name_ch1": "source_name"}


def parse_declared_header(rows: Rows) -> Header | None:
    """Return the header of a table with the leading `rows` if it has one of these formats, and otherwise None."""
    first_row = next(iter(rows.values()))
    if first_row[0] in ("#1.2", "#1.3"):
        return _parse_gct_header(rows)
    if any(row[0] == _SERIES_TABLE_MARKER for row in rows.values()):
        return _parse_series_matrix_header(rows)
    if first_row[0] == "N_unmapped" and len(first_row) == len(_STAR_COLUMN_NAMES):
        return Header(_STAR_COLUMN_NAMES, 0, [0])
    return None


def _parse_gct_header(rows: Rows) -> Header:
    """Parse a GCT header, whose line 2 counts the rows, the columns and, from version 1.3, the annotations of each."""
    line_numbers = list(rows)
    try:
        gene_count, _, *annotation_counts = (int(text) for text in rows[line_numbers[1]] if text)
        gene_annotation_count, sample_annotation_count = annotation_counts or (1, 0)
        names = rows[line_numbers[2]]
        last_line_number = line_numbers[2 + sample_annotation_count]
    except (IndexError, ValueError) as error:
        raise InputError(
            "The second line of a GCT file must contain the row and column counts, and the header must follow it."
        ) from error
    label_indices = list(range(1 + gene_annotation_count))
    annotation_lines = line_numbers[3 : 3 + sample_annotation_count]
    annotation_rows = [rows[number] for number in annotation_lines if len(rows[number]) == len(names)]
    return Header(["gene", *names[1:]], last_line_number, label_indices, annotation_rows, gene_count)


def _parse_series_matrix_header(rows: Rows) -> Header:
    """Parse the header of a GEO series matrix, whose table follows its metadata lines."""
    marker_line = next(number for number, row in rows.items() if row[0] == _SERIES_TABLE_MARKER)
    table_lines = [number for number, row in rows.items() if number > marker_line and not row[0].startswith("!")]
    if len(table_lines) < 2:
        raise NoMatrixError(
            "The GEO series matrix has no values, as is usual for sequencing data. Read the supplementary files of the "
            "series instead."
        )
    names = rows[table_lines[0]]
    return Header(names, table_lines[0], [0], _extract_sample_annotations(rows.values(), len(names)))


def _extract_sample_annotations(rows: Iterable[list[str]], width: int) -> list[list[str]]:
    """Return the titles, sources and characteristics of the samples, as named rows of `width` fields."""
    annotations: dict[str, list[str]] = {}
    for name, *fields in (row for row in rows if len(row) == width):
        if name in _COPIED_FIELDS:
            annotations[_COPIED_FIELDS[name]] = fields
        elif name.startswith(_CHARACTERISTICS_PREFIX):
            # One line can hold a different characteristic for each sample.
            for index, (key, separator, value) in enumerate(text.partition(":") for text in fields):
                if separator:
                    annotations.setdefault(key.strip(), [""] * len(fields))[index] = value.strip()
    return [[name, *fields] for name, fields in annotations.items()]
