"""The `.npy` format, read and written without a copy and without pickle."""

import io
from functools import lru_cache
from tokenize import TokenError

import numpy as np
from numpy.lib import format as npy_format

from oncolatent.errors import InputError

_MAX_HEADER_BYTES = 4_096


def parse_array(body: memoryview) -> np.ndarray:
    """Return a samples × genes view of `body`, in the dtype in which it was sent."""
    prefix = bytes(body[:_MAX_HEADER_BYTES])
    if not prefix.startswith(npy_format.MAGIC_PREFIX):
        raise InputError("The body is not a .npy file. Send the output of numpy.save.")
    data_offset = prefix.find(b"\n", npy_format.MAGIC_LEN + 2) + 1
    shape, is_fortran_order, dtype = _parse_header(prefix[:data_offset])
    if dtype.kind not in "fiu":
        raise InputError(f"The array must contain numbers, preferably float32, and not {dtype} values.")
    if len(shape) != 2 or min(shape) < 1:
        raise InputError(f"The array must be samples × genes, with at least one of each, but its shape is {shape}.")
    data, expected_size = body[data_offset:], shape[0] * shape[1] * dtype.itemsize
    if len(data) != expected_size:
        raise InputError(f"A {dtype} array of shape {shape} has {expected_size:,} bytes, but {len(data):,} were sent.")
    return np.frombuffer(data, dtype).reshape(shape, order="F" if is_fortran_order else "C")


@lru_cache(maxsize=64)
def build_header(shape: tuple[int, ...]) -> bytes:
    """Return the header of a C-ordered float32 array."""
    file = io.BytesIO()
    npy_format.write_array_header_1_0(file, {"descr": np.dtype(np.float32).str, "fortran_order": False, "shape": shape})
    return file.getvalue()


@lru_cache(maxsize=64)
def _parse_header(header: bytes) -> tuple[tuple[int, ...], bool, np.dtype[np.generic]]:
    file = io.BytesIO(header)
    try:
        is_version_1 = npy_format.read_magic(file) == (1, 0)
        read_header = npy_format.read_array_header_1_0 if is_version_1 else npy_format.read_array_header_2_0
        shape, is_fortran_order, dtype = read_header(file)
    except ValueError, TypeError, SyntaxError, TokenError, RecursionError, MemoryError:
        raise InputError("The header of the .npy file is corrupt. Send the output of numpy.save.") from None
    return tuple(map(int, shape)), is_fortran_order, dtype
