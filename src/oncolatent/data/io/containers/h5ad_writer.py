"""Writing of results as h5ad."""

from pathlib import Path

import anndata
import pandas as pd
from anndata import AnnData

from oncolatent.data.io.containers.source_file import SOURCE_KEY, add_results, copy_shallowly, restore_source
from oncolatent.data.io.write import UNUSABLE_REASON_COLUMN, Result
from oncolatent.errors import InputError

EMBEDDING_KEY = "X_oncolatent"


def write_result(result: Result, path: Path) -> None:
    """Write all elements of an AnnData, or a table as the `obs` and `obsm` of an AnnData without genes."""
    if isinstance(result, AnnData):
        data = copy_shallowly(result)
    else:
        data = AnnData(obs=result[[]])
        _add_table(data, result)
    data.uns.pop(SOURCE_KEY, None)
    data.obs, data.var = _make_storable(data.obs), _make_storable(data.var)
    if data.raw is not None:
        data.raw = AnnData(data.raw.X, var=_make_storable(data.raw.var), varm=dict(data.raw.varm))
    with anndata.settings.override(allow_write_nullable_strings=True):
        data.write_h5ad(path)


def merge_with_source(result: Result, source: AnnData) -> Result:
    """Return `result` with the elements of the AnnData file that `source` was read from, if there is one."""
    if SOURCE_KEY not in source.uns:
        return result
    original = restore_source(source)
    # The reasons of an earlier command do not describe this result.
    original.obs = original.obs.drop(columns=UNUSABLE_REASON_COLUMN, errors="ignore")
    if not isinstance(result, AnnData):
        _add_table(original, result)
        return original
    if not result.obs_names.equals(original.obs_names):
        return result
    # Generated profiles have the model's genes, so a layer can be kept only on those.
    merged = copy_shallowly(result)
    merged.obs, merged.obsm, merged.obsp = original.obs, dict(original.obsm), dict(original.obsp)
    new_columns = [
        name
        for name in result.obs
        if name == UNUSABLE_REASON_COLUMN or not result.obs[name].equals(source.obs.get(name))
    ]
    add_results(merged, result.obs[new_columns], {})
    if original.raw is not None:
        merged.raw = original.raw.to_adata()
    if original.var_names.is_unique and result.var_names.isin(original.var_names).all():
        columns = original.var_names.get_indexer(result.var_names)
        merged.layers.update({name: layer[:, columns] for name, layer in original.layers.items() if name is not None})
    return merged


def _add_table(data: AnnData, table: pd.DataFrame) -> None:
    # A table of floats is an embedding, which scanpy expects in `obsm`. Any other table holds sample labels.
    values = table.drop(columns=UNUSABLE_REASON_COLUMN, errors="ignore")
    if all(dtype.kind == "f" for dtype in values.dtypes):
        add_results(data, table.drop(columns=values.columns), {EMBEDDING_KEY: values.to_numpy()})
    else:
        add_results(data, table, {})


def _make_storable(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with column names that h5ad can store, or raise InputError if it cannot store a value."""
    text_columns = (column for _, column in table.items() if column.dtype.kind == "O")
    for texts in (table.index, table.columns, *text_columns):
        if invalid_text := next((text for text in texts.unique() if isinstance(text, str) and "\0" in text), None):
            raise InputError(f"h5ad cannot store the NUL character in {invalid_text[:50]!r}. Remove it.")
    # HDF5 would interpret a slash as a path separator, and anndata reserves `_index`, which Seurat writes.
    table = table.rename(columns=lambda name: "index" if name == "_index" else str(name).replace("/", "_"))
    return table.rename_axis(None)
