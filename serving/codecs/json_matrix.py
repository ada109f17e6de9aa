"""Parsing a JSON body that contains a matrix.

Parsed as a whole, a matrix would take ten times its size as Python floats, so its rows are extracted from the body and
parsed one at a time. The gene list is extracted too and cached, because clients send the same one repeatedly.
"""

import re
import struct
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import orjson
import pandas as pd
from anndata import AnnData
from starlette.exceptions import HTTPException

from oncolatent.errors import InputError
from oncolatent.models.preprocessing.array_input import ArrayInput, ModelInput
from oncolatent.serving.api.request_schemas import MatrixFields
from oncolatent.serving.codecs.options import validate_document
from oncolatent.serving.settings import MIB, Limits

_MAX_DOCUMENT_BYTES = 16 * MIB
_MAX_CACHED_GENE_LIST_BYTES = 4 * MIB
_VALUES_START = re.compile(rb'"values"\s*:\s*(\[)\s*(?=\[)')
_GENES_START = re.compile(rb'"genes"\s*:\s*(?=\[)')
_ROW_END = re.compile(rb"\]")
_ROW_SEPARATOR = re.compile(rb'\s*(?:,\s*(?=\[)|(?P<matrix_end>\])(?=\s*(?:,\s*"|})))')


def parse_matrix_body[Schema: MatrixFields](
    schema: type[Schema], body: memoryview, limits: Limits
) -> tuple[Schema, ModelInput]:
    """Return the options and the samples of a body."""
    remainder, rows = _extract_rows(body, limits)
    remainder, gene_names = _extract_gene_names(remainder)
    document = parse_json(remainder)
    # Values that could not be extracted are still in the document, and are probably malformed.
    if isinstance(document, dict) and (remaining_rows := document.get("values", [])) != []:
        if not isinstance(remaining_rows, list) or not all(isinstance(row, list) for row in remaining_rows):
            raise InputError("'values' must be a list of rows, one for each sample.")
        limits.check_shape(len(remaining_rows))
        rows = [memoryview(orjson.dumps(row)) for row in remaining_rows]
        document["values"] = []
    options = validate_document(schema, document)
    gene_names = tuple(options.genes) or gene_names
    limits.check_shape(len(rows), len(gene_names))
    if options.samples is not None and len(options.samples) != len(rows):
        raise InputError(f"The request has {len(options.samples):,} sample names for {len(rows):,} rows of values.")
    data = ArrayInput.from_values(_parse_rows(rows, gene_names), gene_names, options.units)
    if options.samples is not None:
        data = replace(data, sample_names=options.samples)
    return options, data if options.lengths is None else _attach_gene_lengths(data, options.lengths)


def parse_json(text: bytes | memoryview, description: str = "The body") -> Any:
    _check_document_size(len(text))
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        excerpt = error.doc[error.pos : error.pos + 20]
        reason = "it contains a NaN or infinite value" if excerpt.lstrip("-").startswith(("NaN", "Inf")) else error.msg
        location = f", at {excerpt!r}" if excerpt else ""
        raise InputError(f"{description} is not valid JSON: {reason}{location}.") from None


def _attach_gene_lengths(data: ArrayInput, lengths: Sequence[float]) -> AnnData:
    if len(lengths) != len(data.gene_names):
        raise InputError(f"The request has {len(lengths):,} lengths for {len(data.gene_names):,} genes.")
    data.validate()
    var = pd.DataFrame({"length": np.where(np.greater(lengths, 0), lengths, np.nan)}, list(data.gene_names))
    return AnnData(data.values, pd.DataFrame(index=data.obs_names), var, {"units": data.units})


def _check_document_size(size: int) -> None:
    if size > _MAX_DOCUMENT_BYTES:
        raise HTTPException(
            413,
            f"The JSON body exceeds the limit of {_MAX_DOCUMENT_BYTES // MIB} MiB, "
            "not counting the well-formed rows of 'values'.",
        )


def _extract_rows(body: memoryview, limits: Limits) -> tuple[bytes, list[memoryview]]:
    """Return the body with `[]` as its values, and their rows. If they are malformed, return the whole body."""
    rows: list[memoryview] = []
    if values_start := _VALUES_START.search(body):
        position = values_start.end()
        while (row_end := _ROW_END.search(body, position)) and (separator := _ROW_SEPARATOR.match(body, row_end.end())):
            rows.append(body[position : row_end.end()])
            limits.check_shape(len(rows))
            position = separator.end()
            if separator["matrix_end"]:
                before, after = body[: values_start.start(1)], body[position:]
                _check_document_size(len(before) + len(after))
                return b"".join((before, b"[]", after)), rows
    _check_document_size(len(body))
    return bytes(body), []


def _extract_gene_names(text: bytes) -> tuple[bytes, tuple[str, ...]]:
    """Return the text with `[]` as its genes, and their names. If they are malformed, return the whole text."""
    if genes_start := _GENES_START.search(text):
        start, end = genes_start.end(), text.find(b"]", genes_start.end()) + 1
        if end - start < _MAX_CACHED_GENE_LIST_BYTES and (gene_names := _parse_gene_names(text[start:end])):
            return b"".join((text[:start], b"[]", text[end:])), gene_names
    return text, ()


@lru_cache(maxsize=8)
def _parse_gene_names(text: bytes) -> tuple[str, ...]:
    try:
        names = orjson.loads(text)
    except orjson.JSONDecodeError:
        return ()
    return tuple(names) if all(isinstance(name, str) for name in names) else ()


def _parse_rows(rows: Sequence[memoryview], gene_names: Sequence[str]) -> np.ndarray:
    matrix = np.empty((len(rows), len(gene_names)), dtype=np.float32)
    row_struct = struct.Struct(f"{len(gene_names)}f")
    for index, text in enumerate(map(bytes, rows)):
        description = f"Row {index + 1}"
        row = parse_json(text, description)
        if len(row) != len(gene_names):
            raise InputError(f"{description} has {len(row):,} values for {len(gene_names):,} genes.")
        try:
            # Packing rejects every non-numeric type except true and false. No number contains these letters.
            if b"t" in text or b"f" in text:
                raise struct.error
            # Three times as fast as NumPy's conversion of a list.
            row_struct.pack_into(matrix.data, index * row_struct.size, *row)
        except OverflowError:
            raise InputError(f"{description} has a value that is infinite as float32.") from None
        except struct.error:
            gene = next(name for name, value in zip(gene_names, row, strict=True) if type(value) not in (int, float))
            raise InputError(f"{description} has a non-numeric value for gene {gene!r}.") from None
    return matrix
