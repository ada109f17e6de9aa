"""Reading of a text file or worksheet as numbered lines, with detection of the delimiter."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

import charset_normalizer

from oncolatent.data.io.compression import decompress_stream, open_decompressed
from oncolatent.data.io.tables import workbooks
from oncolatent.data.io.tables.vocabulary import NO_NAMES, NameFilter
from oncolatent.errors import InputError

NUMBER_PATTERN = re.compile(r"\s*[-+]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?\s*")
HEAD_LINE_COUNT = 40
"""The count of leading lines, other than comments, from which the delimiter and the header are detected."""
COMMENT_PREFIXES = ("#", "!")
"""GEO starts its metadata lines with an exclamation mark."""

_BLANK_LINE_PATTERN = re.compile(r'[\s,;"]*')
_EXCEL_SEP_DIRECTIVE_PATTERN = re.compile(r'"?sep=.\W*')
_DELIMITER_DETECTION_CHARACTERS = 2_000
_MAX_LINE_LENGTH = 2**28
_MAX_HEAD_COMMENT_COUNT = 10_000
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_ENCODING_SAMPLE_BYTES = 2**24

type _NumberedLines = Iterator[tuple[int, str]]


@dataclass(frozen=True)
class LineReader:
    """The non-blank lines of a file, as (line number, text) pairs. Those after `head` can be iterated only once."""

    head: list[tuple[int, str]]
    """The first HEAD_LINE_COUNT lines that are not comments, and the comments among them."""
    remaining: _NumberedLines
    delimiter: str
    """A tab, comma or semicolon, or a space for any run of whitespace."""
    get_fraction_read: Callable[[], float]

    def split(self, line: str) -> list[str]:
        """Split `line` into unquoted fields."""
        if '"' not in line:
            return line.split(None if self.delimiter == " " else self.delimiter)
        line = line.strip() if self.delimiter == " " else line
        return next(csv.reader([line], delimiter=self.delimiter, skipinitialspace=True))

    def iter_lines(self, after_line_number: int = 0) -> _NumberedLines:
        """Yield the lines after `after_line_number`, which must not be beyond `head`."""
        return chain((entry for entry in self.head if entry[0] > after_line_number), self.remaining)


@contextmanager
def open_lines(path: Path, ignore: NameFilter = NO_NAMES, is_matrix: bool = False) -> Iterator[LineReader]:
    """Open a text file, which may be compressed, or the worksheet of a workbook that `select_worksheet` returns."""
    if workbooks.is_workbook(path):
        worksheet = workbooks.select_worksheet(workbooks.load_worksheets(path), ignore, is_matrix)
        yield create_line_reader(workbooks.iter_worksheet_lines(worksheet))
        return
    file_size = path.stat().st_size
    with path.open("rb") as file, io.TextIOWrapper(decompress_stream(file), detect_encoding(path)) as text_file:
        lines = iter(partial(text_file.readline, _MAX_LINE_LENGTH), "")
        yield create_line_reader(lines, lambda: file.tell() / file_size)


def detect_encoding(path: Path) -> str:
    """Return the encoding of the text file `path`: UTF-8, UTF-16 or Windows-1252."""
    with open_decompressed(path) as stream:
        sample = stream.read(_ENCODING_SAMPLE_BYTES)
    if len(sample) == _ENCODING_SAMPLE_BYTES:
        # End the sample between two characters of either UTF-8 or UTF-16.
        sample = sample[: len(sample.rstrip(bytes(range(128, 256)))) // 2 * 2]
    # The library's scores suit prose and misrank tables. With these arguments, only valid decoding counts.
    match = charset_normalizer.from_bytes(
        sample, steps=1, chunk_size=1, threshold=float("inf"), cp_isolation=_ENCODINGS, preemptive_behaviour=False
    ).best()
    if match is None:
        raise InputError("The file is not text in UTF-8, UTF-16 or Windows-1252. Save it as 'CSV UTF-8'.")
    return match.encoding


def create_line_reader(lines: Iterator[str], get_fraction_read: Callable[[], float] = lambda: 1.0) -> LineReader:
    """Detect the delimiter of `lines`, and return them without the blank ones and without quoted line breaks."""
    numbered_lines = _iter_numbered_lines(lines)
    head = _take_head(numbered_lines)
    delimiter = _detect_delimiter(
        [line[:_DELIMITER_DETECTION_CHARACTERS] for _, line in head if not line.startswith("#") and _has_content(line)]
    )
    records = _join_quoted_lines(chain(head, numbered_lines), delimiter)
    non_blank_records = (record for record in records if _has_content(record[1]))
    if not (record_head := _take_head(non_blank_records)):
        raise InputError("The file is empty.")
    return LineReader(record_head, non_blank_records, delimiter, get_fraction_read)


def _has_content(line: str) -> bool:
    return not _BLANK_LINE_PATTERN.fullmatch(line)


def _take_head(lines: _NumberedLines) -> list[tuple[int, str]]:
    head, content_line_count = [], 0
    for entry in lines:
        head.append(entry)
        content_line_count += _has_content(entry[1]) and not entry[1].startswith(COMMENT_PREFIXES)
        if content_line_count == HEAD_LINE_COUNT or len(head) - content_line_count == _MAX_HEAD_COMMENT_COUNT:
            break
    return head


def _iter_numbered_lines(lines: Iterator[str]) -> _NumberedLines:
    for line_number, line in enumerate(lines, 1):
        if len(line) >= _MAX_LINE_LENGTH:
            raise InputError(f"Line {line_number:,} exceeds the limit of {_MAX_LINE_LENGTH:,} characters.")
        if line_number == 1:
            line = line.removeprefix("\N{BYTE ORDER MARK}")
            if "\0" in line:
                raise InputError("The file is binary, in a format that is not supported. Save it as CSV or h5ad.")
            if _EXCEL_SEP_DIRECTIVE_PATTERN.fullmatch(line):
                continue
        yield line_number, line.rstrip("\n")


def _join_quoted_lines(lines: _NumberedLines, delimiter: str) -> _NumberedLines:
    """Yield `lines`, with a space in place of each line break within a quoted field."""
    for line_number, line in lines:
        if '"' in line and line.count('"') % 2 and not line.startswith(COMMENT_PREFIXES):
            line = _read_record(line_number, line, lines, delimiter)
        yield line_number, line


def _read_record(line_number: int, first_line: str, lines: _NumberedLines, delimiter: str) -> str:
    """Return `first_line` joined to as many of `lines` as the csv module consumes for one record."""
    consumed_lines = [first_line]

    def iter_record_lines() -> Iterator[str]:
        yield first_line
        for _, line in lines:
            consumed_lines.append(line)
            yield line

    try:
        next(csv.reader(iter_record_lines(), delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error as error:
        raise InputError(
            f"Line {line_number:,} has an unmatched quotation mark. Remove it or, if the file is truncated, copy it "
            "again."
        ) from error
    return " ".join(filter(None, consumed_lines))


def _detect_delimiter(lines: list[str]) -> str:
    """Prefer a tab, then the delimiter that yields the most numeric fields, then the one with the most fields."""
    min_line_count = len(lines) / 4
    if sum("\t" in line.strip() for line in lines) > min_line_count:
        return "\t"

    def score_delimiter(delimiter: str) -> tuple[int, int]:
        rows = [next(csv.reader([line], delimiter=delimiter), []) for line in lines]
        numeric_count = sum(bool(NUMBER_PATTERN.fullmatch(field)) for row in rows for field in row[1:])
        return numeric_count, sum(map(len, rows))

    # Names can contain spaces, so whitespace is the delimiter only if there is no other candidate.
    candidates = [delimiter for delimiter in ";," if sum(delimiter in line for line in lines) > min_line_count]
    return max(candidates, key=score_delimiter, default=" ")
