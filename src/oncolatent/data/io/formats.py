"""The table of input formats."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from anndata import AnnData

from oncolatent.data.io import tenx
from oncolatent.data.io.containers.anndata_reader import read_anndata
from oncolatent.data.io.containers.loom import LOOM_KEYS, read_loom
from oncolatent.data.io.containers.matrix_market import MATRIX_MARKET_SIGNATURE
from oncolatent.data.io.containers.stores import HDF5_SIGNATURE, is_zarr_store, list_root_keys
from oncolatent.data.io.request import ReadRequest
from oncolatent.data.io.tables.reader import read_tables
from oncolatent.errors import InputError


@dataclass(frozen=True)
class InputFormat:
    """A format that `read` accepts."""

    name: str
    matches: Callable[[ReadRequest], bool]
    """Whether the request's content, such as its `signature`, has this format."""
    read: Callable[[ReadRequest], AnnData]
    """Checks the size before it allocates the matrix, returns samples × genes, and sets `uns["units"]` if the format
    records them. `read` does the rest: error messages, genes, units and labels."""
    options: tuple[str, ...] = ()
    """Those of `layer`, `genes_in` and `ignore` that the format supports. `read` rejects the others."""


def _has_hdf5_keys(keys: set[str]) -> Callable[[ReadRequest], bool]:
    return lambda request: request.signature.startswith(HDF5_SIGNATURE) and keys <= list_root_keys(request.path)


def _has_signature(pattern: bytes) -> Callable[[ReadRequest], bool]:
    return lambda request: bool(re.match(pattern, request.signature))


def _create_unsupported_format(name: str, matches: Callable[[ReadRequest], bool], remedy: str) -> InputFormat:
    def reject_request(request: ReadRequest) -> AnnData:
        raise InputError(f"This is {name}, which is not supported. {remedy}")

    return InputFormat(name, matches, reject_request, ("layer", "genes_in", "ignore"))


_R_REMEDY = "In R, save it as h5ad (with anndataR or zellkonverter), or save the counts as a table."

INPUT_FORMATS = [
    InputFormat("an h5ad file", _has_hdf5_keys({"obs", "var"}), read_anndata, ("layer",)),
    InputFormat("a zarr store", lambda request: is_zarr_store(request.path), read_anndata, ("layer",)),
    InputFormat("a loom file", _has_hdf5_keys(LOOM_KEYS), read_loom, ("layer",)),
    _create_unsupported_format("an h5Seurat file", _has_hdf5_keys({"assays", "cell.names"}), _R_REMEDY),
    InputFormat("a 10x HDF5 file", _has_signature(HDF5_SIGNATURE), tenx.read_samples),
    InputFormat("a Matrix Market file", _has_signature(MATRIX_MARKET_SIGNATURE), tenx.read_samples),
    InputFormat(
        "a 10x directory", lambda request: bool(tenx.find_matrices(request.files)), tenx.read_samples, ("ignore",)
    ),
    _create_unsupported_format("an R data file (rds or RData)", _has_signature(rb"RD[XAB]\d\n|[XB]\n\x00"), _R_REMEDY),
    _create_unsupported_format(
        "a pickle", _has_signature(rb"\x80[\x02-\x05]"), "Loading it could run code. Save it as h5ad or Parquet."
    ),
    _create_unsupported_format("an Arrow or Feather file", _has_signature(rb"ARROW1|FEA1"), "Save it as Parquet."),
    _create_unsupported_format("a NumPy array", _has_signature(rb"\x93NUMPY"), "Save it as h5ad, with its names."),
    InputFormat("a table", lambda request: True, read_tables, ("genes_in", "ignore")),
]
"""The first format that matches applies."""
