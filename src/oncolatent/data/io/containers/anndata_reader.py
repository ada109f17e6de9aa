"""Reader for AnnData, as an h5ad file or a zarr store."""

import re
from pathlib import Path
from typing import Any

import anndata
import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from oncolatent.data.genes.matching import get_identifier_columns
from oncolatent.data.io.containers.matrix_selection import MAIN_MATRIX, RAW_MATRIX, StoredMatrix, select_matrix
from oncolatent.data.io.containers.source_file import SOURCE_KEY, describe_source
from oncolatent.data.io.containers.stores import Node, measure_node, open_store
from oncolatent.data.io.limits import check_byte_count, check_matrix_size
from oncolatent.data.io.request import ReadRequest
from oncolatent.data.io.summary import add_ignored_note, add_note
from oncolatent.data.io.tables.orientation import NameType, classify_names
from oncolatent.data.unit_evidence import LOG1P_KEY, collect_log_evidence
from oncolatent.data.units import Units, get_leading_samples, infer_units
from oncolatent.errors import InputError, format_names

# The `var` columns in which Seurat's converters and loom store the symbols.
_SYMBOL_COLUMN_PATTERN = re.compile(r"features?|genes?|names?|_index|var_names", re.IGNORECASE)
_ANNOTATION_KEYS = ("obs", "var", "uns", "raw/var")


def read_anndata(request: ReadRequest) -> AnnData:
    """Read one matrix with `obs`, `var` and `uns`. The other elements stay in the file, which `uns` refers to."""
    with open_store(request.path) as root:
        elements = _list_elements(root, request.path)
        matrices = {name: StoredMatrix(node) for name, node in elements.pop("matrices").items()}
        annotations = {key: _load_element(node) for key, node in elements.items()}
        uns = dict(annotations.get("uns") or {})
        main = matrices.get(MAIN_MATRIX)
        if main and _has_outdated_units(uns, main):
            del uns["units"]
        # Recorded units describe X.
        has_units = request.units is None and main is not None and "units" in uns
        name = select_matrix(matrices, request.layer or (MAIN_MATRIX if has_units else None), request.units)
        matrix = matrices[name]
        is_linear = matrix.is_linear
        values = _read_values(matrix)

    var = annotations.get("var")
    if name == RAW_MATRIX and "raw/var" in annotations:
        var = _complete_raw_var(annotations["raw/var"], var)
    data = AnnData(values, obs=annotations.get("obs"), var=var, uns=uns)
    is_transposed = (
        classify_names(data.obs_names) == NameType.GENES and classify_names(data.var_names) == NameType.SAMPLES
    )
    data = data.T if is_transposed else data
    data.var = _resolve_gene_names(data.var)
    if name != MAIN_MATRIX:
        add_note(f"values from {'raw' if name == RAW_MATRIX else f'layer {name!r}'}")
        data.uns.pop("units", None)
        if name != RAW_MATRIX:
            data.uns.pop(LOG1P_KEY, None)
    other_names = [other for other in matrices if other != name]
    add_ignored_note("layer", other_names)
    if request.units is None and "units" not in data.uns and 0 not in data.shape and data.X.dtype.kind in "fiu":
        data.uns["units"] = _infer_layer_units(data, name, is_linear, other_names)
    data.uns[SOURCE_KEY] = describe_source(request.original_path or request.path, name == MAIN_MATRIX, is_transposed)
    return data


def _resolve_gene_names(var: pd.DataFrame) -> pd.DataFrame:
    """Return `var` with its symbols in a column that gene matching uses, and with names instead of row numbers."""
    if not any(re.search("(?i)symbol|name", column) for column in get_identifier_columns(var)):
        for column in filter(_SYMBOL_COLUMN_PATTERN.fullmatch, map(str, var.columns)):
            if var[column].dtype.kind == "O" and (var[column].astype(str) != var.index).any():
                var = var.assign(symbol=var[column])
                break
    is_numbered = any(list(var.index) == list(map(str, range(start, start + len(var)))) for start in (0, 1))
    if is_numbered and (columns := get_identifier_columns(var)):
        column = max(columns, key=lambda name: len(set(columns[name]) - set(var.index)))
        var = var.set_axis(pd.Index(columns[column], dtype=object))
    return var


def _list_elements(root: Node, path: Path) -> dict[str, Any]:
    """Return the annotations by key, and under "matrices" the matrices by name. They may not be loaded yet."""
    if root.attrs.get("encoding-type") == "anndata":
        elements = {key: root[key] for key in _ANNOTATION_KEYS if _has_element(root, key)}
        check_byte_count(sum(map(measure_node, elements.values())), "obs, var and uns")
        matrices = {
            name: root[key] for name, key in ((MAIN_MATRIX, "X"), (RAW_MATRIX, "raw/X")) if _has_element(root, key)
        }
        layers = {name: root["layers"][name] for name in root.get("layers", ())}
    else:
        # Files from SeuratDisk and from anndata before 0.8 can only be read whole.
        check_byte_count(measure_node(root), "the file")
        data = anndata.read_zarr(root) if path.is_dir() else anndata.read_h5ad(path)
        elements = {"obs": data.obs, "var": data.var, "uns": dict(data.uns)}
        matrices = {} if data.X is None else {MAIN_MATRIX: data.X}
        if data.raw is not None:
            elements["raw/var"], matrices[RAW_MATRIX] = data.raw.var, data.raw.X
        layers = {name: layer for name, layer in data.layers.items() if name is not None}
    return elements | {"matrices": matrices | {name: layers[name] for name in layers if name not in matrices}}


def _has_element(root: Node, key: str) -> bool:
    # anndata stores a missing element as an array with the encoding "null".
    group_key = key.partition("/")[0]
    return group_key in root and root[group_key].attrs.get("encoding-type") != "null" and key in root


def _load_element(element: Any) -> Any:
    is_in_memory = isinstance(element, pd.DataFrame | dict | np.ndarray) or sparse.issparse(element)
    return element if is_in_memory else anndata.io.read_elem(element)


def _read_values(matrix: StoredMatrix) -> Any:
    row_count, column_count = matrix.shape
    stored_values = matrix.stored_values
    check_matrix_size(row_count, column_count, None if stored_values is None else stored_values.size)
    values = _load_element(matrix.node)
    if sparse.issparse(values):
        # SciPy does not check the indices of a sparse matrix, and would write out of bounds if they are corrupt.
        values.check_format()
    return values


def _has_outdated_units(uns: dict[str, Any], main: StoredMatrix) -> bool:
    """Return whether scanpy has log-transformed X since its linear units were recorded."""
    return LOG1P_KEY in uns and str(uns.get("units")) in ("counts", "tpm", "fpkm") and not main.is_linear


def _complete_raw_var(raw_var: pd.DataFrame, var: pd.DataFrame | None) -> pd.DataFrame:
    """Add the columns that only `var` has, if it lists the same genes."""
    return raw_var if var is None or not var.index.equals(raw_var.index) else var.assign(**dict(raw_var.items()))


def _infer_layer_units(data: AnnData, name: str, is_linear: bool, other_names: list[str]) -> str:
    if is_linear and name.lower() in ("counts", "tpm", "fpkm"):
        return Units(name.lower()).name
    if not is_linear:
        evidence = collect_log_evidence(get_leading_samples(data), data.uns)
        if evidence.logarithm and evidence.has_counts:
            return f"{evidence.logarithm}-counts"
    try:
        return infer_units(data).name
    except InputError as error:
        if not other_names:
            raise
        raise InputError(f"{error} Or select one of {format_names(other_names, 20)} with --layer (layer=).") from None
