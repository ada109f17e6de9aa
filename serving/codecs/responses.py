"""Encoding results and errors as responses. A large response is encoded in chunks, as the client receives them."""

import asyncio
import base64
import json
import logging
import tempfile
import traceback
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import orjson
import pandas as pd
from anndata import AnnData
from starlette.exceptions import HTTPException
from starlette.responses import Response, StreamingResponse

from oncolatent.data.io.write import write_result
from oncolatent.errors import InputError
from oncolatent.serving.api.request_schemas import FILE_MEDIA_TYPES
from oncolatent.serving.codecs import npy
from oncolatent.serving.settings import MIB

JSON_MEDIA_TYPE = "application/json"
BINARY_MEDIA_TYPE = "application/octet-stream"
MODEL_HEADER = "Oncolatent-Model"
UNUSABLE_HEADER = "Oncolatent-Unusable"

_CHUNK_BYTES = MIB
# Proxies reject a response whose headers exceed 4 KiB.
_MAX_HEADER_REASONS = 8

_dump_json = partial(orjson.dumps, option=orjson.OPT_SERIALIZE_NUMPY)
logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Base64Rows:
    """A matrix that is encoded in JSON as one base64 string per row."""

    values: np.ndarray


class ChunkedResponse(StreamingResponse):
    def __init__(self, chunks: Iterable[bytes | memoryview], retained_bytes: int, headers: Mapping[str, str]) -> None:
        """`retained_bytes` is the memory or temporary storage that stays in use until the last chunk is sent."""
        super().__init__(_iter_cooperatively(chunks), headers=headers)
        self.retained_bytes = retained_bytes


def encode_json(fields: Mapping[str, Any]) -> Response:
    large_fields = {
        name: value
        for name, value in fields.items()
        if isinstance(value, Base64Rows) or _get_size(value) > _CHUNK_BYTES
    }
    small_json = _dump_json({name: value for name, value in fields.items() if name not in large_fields})
    if not large_fields:
        return Response(small_json, media_type=JSON_MEDIA_TYPE)

    def iter_chunks() -> Iterator[bytes]:
        yield small_json.removesuffix(b"}")
        for name, value in large_fields.items():
            yield b"," + _dump_json(name) + b":"
            yield from _iter_json_chunks(value)
        yield b"}"

    return ChunkedResponse(iter_chunks(), sum(map(_get_size, large_fields.values())), {"Content-Type": JSON_MEDIA_TYPE})


def encode_npy(array: np.ndarray) -> Response:
    header = npy.build_header(array.shape)
    data = np.ascontiguousarray(array, dtype=np.float32).data.cast("B")
    if len(data) <= _CHUNK_BYTES:
        return Response(header + data, media_type=BINARY_MEDIA_TYPE)
    chunks = [memoryview(header), *(data[start : start + _CHUNK_BYTES] for start in range(0, len(data), _CHUNK_BYTES))]
    headers = {"Content-Type": BINARY_MEDIA_TYPE, "Content-Length": str(len(header) + len(data))}
    return ChunkedResponse(chunks, len(data), headers)


def format_unusable_header(reasons: Sequence[str]) -> str:
    """Return ASCII JSON with the number of unusable rows of a `.npy` response, and the first reasons by row index."""
    rows = [row for row, reason in enumerate(reasons) if reason]
    return json.dumps({"count": len(rows), "reasons": {row: reasons[row] for row in rows[:_MAX_HEADER_REASONS]}})


def encode_file(table: AnnData | pd.DataFrame, file_stem: str, file_format: str) -> Response:
    with tempfile.TemporaryDirectory(prefix="oncolatent-") as temporary_directory:
        path = Path(temporary_directory, f"{file_stem}.{file_format}")
        write_result(table, path)
        # An open file stays readable after its directory is deleted.
        size, file = path.stat().st_size, path.open("rb")
    headers = {
        "Content-Type": FILE_MEDIA_TYPES[file_format],
        "Content-Length": str(size),
        "Content-Disposition": f'attachment; filename="{path.name}"',
    }
    return ChunkedResponse(_iter_file_chunks(file), size, headers)


def encode_error(error: Exception, model_label: str | None = None) -> Response:
    """Return the response for an exception. Log an unexpected one, and hide its message from the client."""
    if isinstance(error, InputError):
        error = HTTPException(422, str(error))
    elif not isinstance(error, HTTPException):
        # The exception's message is not logged, because it can quote a user's data.
        logger.error("%s in a request:\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
        error = HTTPException(500, "Internal error. The service's log has the traceback.")
    fields, headers = {"error": error.detail}, dict(error.headers or {})
    if model_label:
        fields["model"] = headers[MODEL_HEADER] = model_label
    return Response(_dump_json(fields), error.status_code, headers, JSON_MEDIA_TYPE)


def _get_size(value: object) -> int:
    value = value.values if isinstance(value, Base64Rows) else value
    return value.nbytes if isinstance(value, np.ndarray) else 0


async def _iter_cooperatively(chunks: Iterable[bytes | memoryview]) -> AsyncIterator[bytes | memoryview]:
    for chunk in chunks:
        yield chunk
        # Sending to a fast client never suspends, which would starve the other requests.
        await asyncio.sleep(0)


def _iter_json_chunks(value: np.ndarray | Base64Rows) -> Iterator[bytes]:
    yield b"["
    if isinstance(value, Base64Rows):
        for index, row in enumerate(value.values):
            yield b'%s"%s"' % (b"," if index else b"", base64.b64encode(row.astype("<f4").tobytes()))
    elif value.ndim > 2:
        for index, matrix in enumerate(value):
            yield b"," if index else b""
            yield from _iter_json_chunks(matrix)
    else:
        rows_per_chunk = max(_CHUNK_BYTES // 4 // value[0].nbytes, 1)
        for start in range(0, len(value), rows_per_chunk):
            yield (b"," if start else b"") + _dump_json(value[start : start + rows_per_chunk])[1:-1]
    yield b"]"


def _iter_file_chunks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        yield from iter(partial(file.read, _CHUNK_BYTES), b"")
