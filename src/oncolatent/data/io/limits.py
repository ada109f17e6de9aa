"""Size limits for the matrices that are read or generated."""

import os
from functools import lru_cache

from oncolatent.errors import InputError
from oncolatent.settings import get_variable_name, read_settings

STRING_BYTES = 64
"""The approximate memory use of one short string."""

_MAX_AXIS_LENGTH = 20_000_000
_BYTES_PER_VALUE = 4
# Deflate cannot exceed a ratio of 1,032, and expression data stays far below it with any codec.
_MAX_EXPANSION_RATIO = 1_000
_ALWAYS_ALLOWED_BYTES = 2**25
_LIMIT_VARIABLE = get_variable_name("max_read_values")


def check_matrix_size(row_count: int, column_count: int, nonzero_count: int | None = None) -> None:
    """Raise InputError if a matrix of this shape is too large. Pass `nonzero_count` for a sparse matrix."""
    value_count = int(row_count) * int(column_count) if nonzero_count is None else nonzero_count
    max_value_count = _read_max_value_count(os.environ.get(_LIMIT_VARIABLE))
    if value_count > max_value_count:
        raise InputError(
            f"The matrix has about {value_count:,} values, which exceeds the limit of {max_value_count:,}. "
            f"Split it by samples, or raise {_LIMIT_VARIABLE} if enough memory is available."
        )
    if max(row_count, column_count) > _MAX_AXIS_LENGTH:
        raise InputError(
            f"The matrix is {row_count:,} × {column_count:,}, which exceeds the limit of {_MAX_AXIS_LENGTH:,} "
            "per axis. Split it."
        )


def check_byte_count(byte_count: int, description: str) -> None:
    """Raise InputError if `byte_count` exceeds the memory use of the largest allowed matrix."""
    max_value_count = _read_max_value_count(os.environ.get(_LIMIT_VARIABLE))
    max_bytes = max(_BYTES_PER_VALUE * max_value_count, _ALWAYS_ALLOWED_BYTES)
    if byte_count > max_bytes:
        raise InputError(
            f"Reading {description} takes about {byte_count:,} bytes, which exceeds the limit of {max_bytes:,}. "
            f"Reduce the file, or raise {_LIMIT_VARIABLE} if enough memory is available."
        )


def check_expanded_size(byte_count: int, file_size: int) -> None:
    """Raise InputError if a file of `file_size` bytes declares more content than it can plausibly store."""
    max_bytes = max(_MAX_EXPANSION_RATIO * file_size, _ALWAYS_ALLOWED_BYTES)
    if byte_count > max_bytes:
        raise InputError(
            f"The file has {file_size:,} bytes but expands to about {byte_count:,}, which exceeds the limit of "
            f"{max_bytes:,} (the larger of {_MAX_EXPANSION_RATIO:,} times its size and "
            f"{_ALWAYS_ALLOWED_BYTES // 2**20} MiB). Save it again without its empty or constant arrays."
        )


@lru_cache(maxsize=1)
def _read_max_value_count(cache_key: str | None) -> int:
    """Read the limit from the settings, which takes about 1 ms: too long for every request and batch.

    `cache_key` is the variable's raw value, so that a change to it takes effect within a running process.
    """
    return read_settings().max_read_values
