"""Reading of a Parquet file, after checking how much memory its content takes."""

from pathlib import Path

import pandas as pd
import pyarrow
import pyarrow.compute
import pyarrow.parquet

from oncolatent.data.io.limits import STRING_BYTES, check_byte_count, check_expanded_size, check_matrix_size

_NUMBER_BYTES = 4


def read_parquet_frame(path: Path) -> pd.DataFrame:
    """Return the table in `path` with its index and `attrs`, or raise InputError if it exceeds a size limit."""
    metadata = pyarrow.parquet.read_metadata(path)
    check_matrix_size(metadata.num_rows, metadata.num_columns)
    file_size = path.stat().st_size
    columns = [metadata.schema.column(index) for index in range(metadata.num_columns)]
    value_sizes = [
        STRING_BYTES + max(column.length, 0) if "BYTE_ARRAY" in column.physical_type else _NUMBER_BYTES
        for column in columns
    ]
    # Every row gets a name, even if the file stores none.
    name_bytes, value_bytes = STRING_BYTES * metadata.num_rows, 0
    for group_index in range(metadata.num_row_groups):
        row_group = metadata.row_group(group_index)
        for index, value_size in enumerate(value_sizes):
            chunk = row_group.column(index)
            value_bytes += max(chunk.num_values * value_size, chunk.total_uncompressed_size // 2)
    check_expanded_size(name_bytes + value_bytes, file_size)
    check_byte_count(value_bytes, "the table")

    text_bytes = _measure_text(path, [column.path for column in columns if column.physical_type == "BYTE_ARRAY"])
    check_expanded_size(text_bytes, file_size)
    check_byte_count(text_bytes, "the table's text")
    return pd.read_parquet(path)


def _measure_text(path: Path, column_paths: list[str]) -> int:
    """Return the decoded size of the text columns. The file stores a repeated string once, however long it is."""
    with pyarrow.parquet.ParquetFile(path, read_dictionary=column_paths) as file:
        table = file.read(column_paths)
    return sum(_measure_array(chunk) for column in table.columns for chunk in column.chunks)


def _measure_array(array: pyarrow.Array) -> int:
    if isinstance(array, pyarrow.DictionaryArray):
        return int(pyarrow.compute.binary_length(array.dictionary).take(array.indices).sum().as_py() or 0)
    if isinstance(array, pyarrow.StructArray):
        return sum(map(_measure_array, array.flatten()))
    return _measure_array(array.values) if pyarrow.types.is_nested(array.type) else int(array.nbytes)
