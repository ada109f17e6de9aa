"""Writing of results, with one row per sample, in the format that the file's suffix selects.

The CLI imports this module for its help text, so each writer imports the libraries that it needs.
"""

import csv
import gzip
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from oncolatent.atomic_write import check_writable, write_atomically
from oncolatent.errors import InputError, format_names

if TYPE_CHECKING:
    import pandas as pd
    from anndata import AnnData

type Result = AnnData | pd.DataFrame

FORMULA_PATTERN = re.compile(r"'*\s*[=+\-@]")
"""The start of text that a spreadsheet would evaluate as a formula, or that is already escaped."""
UNUSABLE_REASON_COLUMN = "unusable_reason"
"""The column that says why a sample has no values."""


@dataclass(frozen=True)
class OutputFormat:
    """An entry of OUTPUT_FORMATS."""

    writer: Callable[[Result, Path, str], None]
    """Called with the result, the path, and the column name for the row names."""
    media_type: str = "application/octet-stream"
    is_gzipped: bool = False
    """Whether this is the gzip variant of another format. The service does not offer those."""


def write_result(result: Result, path: Path, index_label: str = "sample", source: "AnnData | None" = None) -> None:
    """Write `result` atomically. `index_label` is the column name for the row names, in formats that need one.

    `source` is the data that `result` was computed from. If it was read from an AnnData file, an h5ad output keeps
    that file's elements.
    """
    check_output_path(path)
    if source is not None and path.suffix.lower() == ".h5ad":
        from oncolatent.data.io.containers.h5ad_writer import merge_with_source

        result = merge_with_source(result, source)
    with write_atomically(path) as temporary_path:
        _get_output_format(path).writer(result, temporary_path, index_label)


def check_output_path(path: Path) -> None:
    """Raise InputError unless `write_result` can write to `path`."""
    _get_output_format(path)
    if path.is_dir():
        raise InputError(f"{path} is a directory. Specify a file.")
    check_writable(path)


def describe_output_formats() -> str:
    """Return the supported suffixes as a phrase for help texts."""
    suffixes = [suffix for suffix, output_format in OUTPUT_FORMATS.items() if not output_format.is_gzipped]
    compressible = [suffix for suffix in suffixes if f"{suffix}.gz" in OUTPUT_FORMATS]
    *others, last = (suffix for suffix in suffixes if suffix not in compressible)
    return ", ".join([f"{' or '.join(compressible)} (each also .gz)", *others]) + f" or {last}"


def write_h5ad(data: "AnnData", path: Path) -> None:
    """Write all elements of `data` directly to `path`."""
    _write_result_as_h5ad(data, path, "")


def _get_output_format(path: Path) -> OutputFormat:
    for suffix, output_format in OUTPUT_FORMATS.items():
        if path.name.lower().endswith(suffix):
            return output_format
    suffixes = format_names(OUTPUT_FORMATS, len(OUTPUT_FORMATS))
    raise InputError(f"{path}: the file name must end in one of {suffixes}, which selects the format.")


def _write_result_as_h5ad(result: Result, path: Path, index_label: str) -> None:
    from oncolatent.data.io.containers import h5ad_writer

    h5ad_writer.write_result(result, path)


def _get_unusable_reasons(data: "AnnData") -> "pd.Series | None":
    """Return why each sample has no values, or None if all samples have values."""
    if UNUSABLE_REASON_COLUMN not in data.obs:
        return None
    reasons = data.obs[UNUSABLE_REASON_COLUMN].astype("string").fillna("")
    return reasons if (reasons != "").any() else None


def _write_parquet(result: Result, path: Path, index_label: str) -> None:
    from anndata import AnnData

    table = result
    if isinstance(result, AnnData):
        table = result.to_df()
        if (reasons := _get_unusable_reasons(result)) is not None:
            table[UNUSABLE_REASON_COLUMN] = reasons
        table.attrs["units"] = result.uns["units"]
    table.rename_axis(index_label).to_parquet(path)


def _write_delimited(result: Result, path: Path, index_label: str, *, delimiter: str, compress: bool = False) -> None:
    import pandas as pd

    open_file: Any = partial(gzip.open, compresslevel=1) if compress else open
    with open_file(path, "wt", encoding="utf-8", newline="") as file:
        if isinstance(result, pd.DataFrame):
            _write_delimited_table(result, file, delimiter, index_label)
        else:
            _write_delimited_matrix(result, file, delimiter, index_label)


def _write_delimited_table(table: "pd.DataFrame", file: IO[str], delimiter: str, index_label: str) -> None:
    table = table.rename(index=_escape_formula, columns=_escape_formula)
    for name in table.columns[[dtype.kind == "O" for dtype in table.dtypes]]:
        table[name] = table[name].astype(object).map(_escape_formula, na_action="ignore")
    table.to_csv(file, sep=delimiter, index_label=index_label, lineterminator="\n")


def _write_delimited_matrix(data: "AnnData", file: IO[str], delimiter: str, index_label: str) -> None:
    import orjson

    def format_text(text: object) -> str:
        field = _escape_formula(text)
        return '"' + field.replace('"', '""') + '"' if set(field) & {delimiter, '"', "\r", "\n"} else field

    reasons = _get_unusable_reasons(data)
    header = [index_label, *map(_escape_formula, data.var_names), *([] if reasons is None else [reasons.name])]
    csv.writer(file, delimiter=delimiter, lineterminator="\n").writerow(header)
    for index, (sample_name, values) in enumerate(zip(data.obs_names, data.X, strict=True)):
        # orjson formats floats about 20 times as fast as pandas. It writes NaN as null.
        value_fields = orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].decode().replace("null", "")
        reason_field = "" if reasons is None else delimiter + format_text(reasons.iloc[index])
        file.write(f"{format_text(sample_name)}{delimiter}{value_fields.replace(',', delimiter)}{reason_field}\n")


def _escape_formula(text: object) -> str:
    """Prefix text such as `=1+1` with an apostrophe, so that a spreadsheet displays it instead of evaluating it."""
    return f"'{text}" if FORMULA_PATTERN.match(str(text)) else str(text)


OUTPUT_FORMATS = {
    ".csv": OutputFormat(partial(_write_delimited, delimiter=","), "text/csv"),
    ".tsv": OutputFormat(partial(_write_delimited, delimiter="\t"), "text/tab-separated-values"),
    ".csv.gz": OutputFormat(
        partial(_write_delimited, delimiter=",", compress=True), "application/gzip", is_gzipped=True
    ),
    ".tsv.gz": OutputFormat(
        partial(_write_delimited, delimiter="\t", compress=True), "application/gzip", is_gzipped=True
    ),
    ".parquet": OutputFormat(_write_parquet),
    ".h5ad": OutputFormat(_write_result_as_h5ad),
}
"""The output formats by lowercase suffix. The CLI's help text and the service's `format` option derive from it."""
