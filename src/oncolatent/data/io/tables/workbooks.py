"""Reading of Excel and OpenDocument workbooks as tab-separated lines."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from oncolatent.data.io.compression import OLE_SIGNATURE, ZIP_SIGNATURE, read_signature
from oncolatent.data.io.limits import check_byte_count, check_expanded_size
from oncolatent.data.io.summary import add_ignored_note
from oncolatent.data.io.tables.vocabulary import NO_NAMES, NameFilter
from oncolatent.errors import InputError, format_names

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

_MAX_WORKBOOK_BYTES = 2**31
_DIMENSION_PATTERN = re.compile(rb'<(?:\w+:)?dimension ref="(?:[A-Z]+\d+:)?([A-Z]{1,3})(\d{1,7})"')
_DIMENSION_SEARCH_BYTES = 2**12
# calamine stores every cell of a worksheet's bounding box, including the empty ones.
_BYTES_PER_CELL = 32
_INSPECTED_ROW_COUNT = 40
_MIN_NUMERIC_FRACTION = 0.1
_MIN_AREA_FRACTION = 0.1


def is_workbook(path: Path) -> bool:
    """Return whether `path` starts like a workbook. `read` has extracted any other zip file before."""
    return read_signature(path).startswith((ZIP_SIGNATURE, OLE_SIGNATURE))


def load_worksheets(path: Path) -> "list[CalamineSheet]":
    """Return the non-empty worksheets of the workbook at `path`."""
    from python_calamine import CalamineError, CalamineWorkbook

    if read_signature(path).startswith(ZIP_SIGNATURE):
        _check_workbook_size(path)
    try:
        # Given a path, calamine would take the format from the suffix.
        with path.open("rb") as file:
            workbook = CalamineWorkbook.from_filelike(file)
        worksheets = [workbook.get_sheet_by_name(name, load_merged_cells=True) for name in workbook.sheet_names]
    except CalamineError as error:
        raise InputError(
            f"The workbook is corrupt, truncated or encrypted ({error}). Save or download it again."
        ) from error
    if not (non_empty := [worksheet for worksheet in worksheets if worksheet.height]):
        raise InputError("The file is empty.")
    return non_empty


def select_worksheet(
    worksheets: "list[CalamineSheet]", ignore: NameFilter = NO_NAMES, is_matrix: bool = False
) -> "CalamineSheet":
    """Return the only large worksheet that is not in `ignore`. A matrix's must also contain numbers."""
    candidates = [worksheet for worksheet in worksheets if not ignore.matches(worksheet.name)]
    if not candidates:
        raise InputError("--ignore (ignore=) matches every worksheet. Keep one.")
    if is_matrix:
        candidates = list(filter(_has_numbers, candidates)) or candidates
    # Worksheets with notes or legends are much smaller than the table.
    min_area = _MIN_AREA_FRACTION * max(worksheet.height * worksheet.width for worksheet in candidates)
    candidates = [worksheet for worksheet in candidates if worksheet.height * worksheet.width >= min_area]
    if len(candidates) > 1:
        remedy = "Exclude all but one with --ignore (ignore=)" if is_matrix else "Save the table as a separate file"
        names = format_names(worksheet.name for worksheet in candidates)
        raise InputError(f"The workbook has several tables ({names}). {remedy}.")
    add_ignored_note("worksheet", [worksheet.name for worksheet in worksheets if worksheet is not candidates[0]])
    return candidates[0]


def iter_worksheet_lines(worksheet: "CalamineSheet") -> Iterator[str]:
    """Yield the rows of `worksheet` as tab-separated lines, with each merged cell's value in all of its fields."""
    from python_calamine import MergedCellsNotSupported

    rows = worksheet.to_python(skip_empty_area=False)
    with suppress(MergedCellsNotSupported):
        for first_cell, last_cell in worksheet.merged_cell_ranges:
            _fill_merged_range(rows, first_cell, last_cell)
    for row in rows:
        yield "\t".join(map(_format_value, row))


def _check_workbook_size(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > _MAX_WORKBOOK_BYTES:
            raise InputError("The uncompressed workbook exceeds the limit of 2 GB. Save the worksheet as CSV.")
        cell_count = 0
        for name in archive.namelist():
            with archive.open(name) as member:
                if match := _DIMENSION_PATTERN.search(member.read(_DIMENSION_SEARCH_BYTES)):
                    width = sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(match[1][::-1]))
                    cell_count += width * int(match[2])
    # At one byte per cell, which lets a few columns that are formatted down to the last row pass.
    check_expanded_size(cell_count, path.stat().st_size)
    check_byte_count(_BYTES_PER_CELL * cell_count, "the workbook")


def _has_numbers(worksheet: "CalamineSheet") -> bool:
    values = [value for row in worksheet.to_python(nrows=_INSPECTED_ROW_COUNT) for value in row if value != ""]
    return sum(isinstance(value, (int, float)) for value in values) > _MIN_NUMERIC_FRACTION * len(values)


def _fill_merged_range(rows: list[list[Any]], first_cell: tuple[int, int], last_cell: tuple[int, int]) -> None:
    (top, left), (bottom, right) = first_cell, last_cell
    # A title is the only value in its row, and would resemble a header if it were repeated.
    if top >= len(rows) or left >= len(rows[top]) or (right > left and sum(value != "" for value in rows[top]) == 1):
        return
    for row in rows[top : bottom + 1]:
        row[left : right + 1] = [rows[top][left]] * len(row[left : right + 1])


def _format_value(value: object) -> str:
    if isinstance(value, float):
        # Exponent notation identifies the point as a decimal separator, whereas "1.234" would be ambiguous.
        return str(int(value)) if value.is_integer() else f"{value:.9e}"
    text = " ".join(str(value).split())
    return '"' + text.replace('"', '""') + '"' if '"' in text else text
