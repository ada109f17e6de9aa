"""Reader for loom, an HDF5 file of genes × cells."""

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from oncolatent.data.chunks import iter_row_slices
from oncolatent.data.io.containers.matrix_selection import MAIN_MATRIX, StoredMatrix, select_matrix
from oncolatent.data.io.containers.stores import measure_node, open_store
from oncolatent.data.io.limits import check_byte_count, check_matrix_size
from oncolatent.data.io.request import ReadRequest
from oncolatent.data.io.summary import add_note
from oncolatent.errors import InputError, format_names

LOOM_KEYS = {"matrix", "row_attrs", "col_attrs"}


def read_loom(request: ReadRequest) -> AnnData:
    """Read one matrix as a sparse cells × genes matrix, with the one-dimensional attributes of both axes."""
    with open_store(request.path) as file:
        nodes = {**file.get("layers", {}), MAIN_MATRIX: file["matrix"]}
        name = select_matrix({key: StoredMatrix(node) for key, node in nodes.items()}, request.layer, request.units)
        gene_count, cell_count = nodes[name].shape
        check_matrix_size(gene_count, cell_count)
        obs = _read_attributes(file, "col_attrs", ("CellID", "obs_names", "cell_names"))
        var = _read_attributes(file, "row_attrs", ("Accession", "Gene", "var_names", "gene_names"))
        chunks = [
            sparse.csr_matrix(nodes[name][:, cells].T, dtype=np.float32)
            for cells in iter_row_slices(cell_count, gene_count)
        ]
    if name != MAIN_MATRIX:
        add_note(f"values from layer {name!r}")
    return AnnData(sparse.vstack(chunks, "csr"), obs=obs, var=var.rename(columns={"Gene": "symbol"}))


def _read_attributes(file: h5py.File, group_name: str, index_names: tuple[str, ...]) -> pd.DataFrame:
    group = file[group_name]
    check_byte_count(measure_node(group), group_name)
    columns = {
        name: (array.asstr("utf-8") if h5py.check_string_dtype(array.dtype) else array)[:]
        for name, array in group.items()
        if array.ndim == 1 and array.dtype.names is None
    }
    index_name = next((name for name in index_names if name in columns), None)
    if index_name is None:
        raise InputError(
            f"The loom file's {group_name} has none of the attributes {format_names(index_names)}, which hold the "
            "names. Convert it to h5ad."
        )
    index = pd.Index(columns.pop(index_name).astype(str), dtype=object)
    return pd.DataFrame(columns, index=index)
