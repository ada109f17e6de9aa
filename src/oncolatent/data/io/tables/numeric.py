"""Parsing of the numeric fields of a text table, in batches of rows."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow
import pyarrow.csv

from oncolatent.data.io.tables.header import MISSING_VALUE_STRINGS
from oncolatent.errors import InputError

_SEPARATORS = ".,"
# Each matches a separator that cannot be a thousands separator as in 1,234, and so must be the decimal separator.
_DECIMAL_SEPARATOR_PATTERNS = {
    separator: re.compile(rf"(?m)[{separator}](?!\d{{3}}\s*$)|(?:^\s*[-+]?0?|\d{{4}})[{separator}]")
    for separator in _SEPARATORS
}
_INTEGER_LINE_PATTERN = re.compile(r"(?m)^\s*\d+\s*$")


class NumberParser:
    """Parses numbers with decimal points or decimal commas. Call `check_separators` after the last batch."""

    def __init__(self, column_names: Sequence[str]) -> None:
        self._column_names = column_names
        self._first_occurrences: dict[str, str] = {}
        """For each separator that occurred, a description of the first field that contains it."""
        self._decimal_separators: set[str] = set()
        self._has_integers = False

    def parse(self, rows: Sequence[str], row_locations: Sequence[str]) -> np.ndarray:
        """Parse `rows`, each a string of newline-separated fields. `row_locations` is used in error messages."""
        if not self._column_names:
            return np.empty((len(rows), 0), dtype=np.float32)
        text = "\n".join([*rows, ""])
        self._record_separators(text, row_locations)
        text_with_points = text.replace(",", ".") if "," in self._first_occurrences else text
        try:
            return _parse_float_lines(text_with_points).reshape(len(rows), len(self._column_names))
        except pyarrow.ArrowInvalid:
            field_index = _find_first_invalid_field(text_with_points.split("\n")[:-1])
            raise InputError(
                f"{self._describe_field(text, field_index, row_locations)} is not a valid number. "
                "Correct it or leave it empty, and use no thousands separators. If its row or column is not data, "
                "exclude that with --ignore (ignore=)."
            ) from None

    def check_separators(self) -> None:
        """Raise InputError if the parsed batches mix separators, or if theirs could be a thousands separator."""
        occurrences = self._first_occurrences
        if len(occurrences) > 1:
            raise InputError(
                f"{occurrences[',']} has a comma, and {occurrences['.']} has a point. "
                "Save the file with one decimal separator and no thousands separators."
            )
        if occurrences and not self._decimal_separators and (self._has_integers or "," in occurrences):
            raise InputError(
                f"{next(iter(occurrences.values()))} could have a decimal separator or a thousands separator. "
                "Save the file without thousands separators, or with more decimal places."
            )

    def _record_separators(self, text: str, row_locations: Sequence[str]) -> None:
        for separator in _SEPARATORS:
            if separator not in self._decimal_separators and (offset := text.find(separator)) >= 0:
                description = self._describe_field(text, text.count("\n", 0, offset), row_locations)
                self._first_occurrences.setdefault(separator, description)
                if _DECIMAL_SEPARATOR_PATTERNS[separator].search(text):
                    self._decimal_separators.add(separator)
        if not self._decimal_separators and not self._has_integers:
            self._has_integers = bool(_INTEGER_LINE_PATTERN.search(text))

    def _describe_field(self, text: str, field_index: int, row_locations: Sequence[str]) -> str:
        row_index, column_index = divmod(field_index, len(self._column_names))
        field = text.split("\n", field_index + 1)[field_index]
        return f"{field[:40]!r} ({row_locations[row_index]}, column {self._column_names[column_index]!r})"


def _parse_float_lines(text: str, use_threads: bool = True) -> np.ndarray:
    """Parse one float32 from each line of `text`."""
    # Arrow parses one long column many times faster than 20,000 short ones, with a fraction of the memory.
    null_values = [*MISSING_VALUE_STRINGS, *(f" {string}" for string in MISSING_VALUE_STRINGS)]
    table = pyarrow.csv.read_csv(
        pyarrow.py_buffer(f"value\n{text}".encode()),
        pyarrow.csv.ReadOptions(use_threads=use_threads),
        pyarrow.csv.ParseOptions(delimiter="\x1f", quote_char=False, ignore_empty_lines=False),
        pyarrow.csv.ConvertOptions(column_types={"value": pyarrow.float32()}, null_values=null_values),
    )
    values: np.ndarray = table.column(0).to_numpy()
    return values


def _find_first_invalid_field(fields: list[str]) -> int:
    """Bisect `fields` with Arrow's parser, so that the error message cannot disagree with it."""
    start, stop = 0, len(fields)
    while stop - start > 1:
        middle = (start + stop) // 2
        try:
            _parse_float_lines("\n".join([*fields[start:middle], ""]), use_threads=False)
            start = middle
        except pyarrow.ArrowInvalid:
            stop = middle
    return start
