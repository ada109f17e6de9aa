"""Adding of results to the AnnData file that a matrix was read from.

`read` loads one matrix and merges its duplicate genes, so its result cannot carry the file's other matrices. It
refers to the file instead, whose elements are loaded only when an h5ad file is written.
"""

import logging
import warnings
from pathlib import Path
from typing import Any

import anndata
import numpy as np
import pandas as pd
from anndata import AnnData

from oncolatent.data.io.compression import unpack_file
from oncolatent.data.io.containers.stores import open_store
from oncolatent.data.io.errors import wrap_read_errors

SOURCE_KEY = "oncolatent_source"
"""The `uns` key of the reference to the file. It is never written to an output."""

logger = logging.getLogger(__name__)


def describe_source(path: Path, is_main_matrix: bool, is_transposed: bool) -> dict[str, Any]:
    """Return the value of `uns[SOURCE_KEY]` for a matrix that was read from `path`."""
    return {
        "path": str(path.absolute()),
        "modified_ns": path.stat().st_mtime_ns,
        "is_main_matrix": is_main_matrix,
        "is_transposed": is_transposed,
    }


def restore_source(data: AnnData) -> AnnData:
    """Return the samples of `data` with all elements of the file that it was read from, and with its own labels.

    The result is a new AnnData, which shares its arrays with `data` if there is no such file.
    """
    restored = _load_source(data)
    if restored is None:
        return copy_shallowly(data)
    new_labels = [
        name
        for name in data.obs
        if name not in restored.obs or not _has_same_values(data.obs[name], restored.obs[name])
    ]
    add_results(restored, data.obs[new_labels], {})
    restored.obsm.update(data.obsm)
    restored.obsp.update(data.obsp)
    if data.uns[SOURCE_KEY]["is_main_matrix"]:
        restored.uns["units"] = data.uns["units"]
    return restored


def add_results(data: AnnData, columns: pd.DataFrame, embeddings: dict[str, np.ndarray]) -> None:
    """Add `columns` to `obs` and `embeddings` to `obsm`. Existing entries of those names get the prefix `given_`."""
    obs = data.obs.copy()
    for name in obs.columns.intersection(columns.columns):
        obs = obs.rename(columns={name: _find_unused_name(name, {*obs.columns, *columns.columns})})
    # A table of neighbors or genes repeats each sample's name, and `join` would multiply its rows.
    data.obs = pd.concat([obs, columns], axis=1)
    for name, embedding in embeddings.items():
        if name in data.obsm:
            data.obsm[_find_unused_name(name, set(data.obsm))] = data.obsm[name]
        data.obsm[name] = embedding


def _find_unused_name(name: str, used_names: set[str]) -> str:
    while name in used_names:
        name = f"given_{name}"
    return name


def _has_same_values(first: pd.Series, second: pd.Series) -> bool:
    return bool(first.astype("string").fillna("").equals(second.astype("string").fillna("")))


def copy_shallowly(data: AnnData) -> AnnData:
    """Return an AnnData with all elements of `data`, whose arrays it shares."""
    raw = None if data.raw is None else {"X": data.raw.X, "var": data.raw.var, "varm": dict(data.raw.varm)}
    mappings = {key: dict(getattr(data, key)) for key in ("uns", "obsm", "varm", "obsp", "varp")}
    layers = {name: layer for name, layer in data.layers.items() if name is not None}
    return AnnData(data.X, obs=data.obs.copy(), var=data.var.copy(), layers=layers, raw=raw, **mappings)


def _load_source(data: AnnData) -> AnnData | None:
    if not (source := data.uns.get(SOURCE_KEY)):
        return None
    path = Path(source["path"])
    if not path.exists() or path.stat().st_mtime_ns != source["modified_ns"]:
        logger.warning("%s has changed since it was read, so the output lacks its other layers.", path)
        return None
    with wrap_read_errors(path), unpack_file(path) as unpacked_path, open_store(unpacked_path) as root:
        original = anndata.read_zarr(root) if unpacked_path.is_dir() else anndata.read_h5ad(unpacked_path)
        original = original.T if source["is_transposed"] else original
    rows = original.obs_names.get_indexer(data.obs_names)
    if (rows < 0).any():
        logger.warning("The samples were renamed after reading, so the output lacks the other layers of %s.", path)
        return None
    with warnings.catch_warnings(action="ignore"):
        return original if original.obs_names.equals(data.obs_names) else original[rows].copy()
