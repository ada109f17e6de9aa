"""AnnData as scanpy, Seurat's converters and CELLxGENE write it."""

import gzip
import json
import shutil

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy import sparse

from oncolatent import InputError, read

GENES = [f"ZNF{index}" for index in range(60)]
COUNTS = np.random.default_rng(0).poisson(np.geomspace(0.2, 200, 60), (8, 60)).astype(np.float32)
LN_VALUES = np.log1p(1e4 * COUNTS / COUNTS.sum(1, keepdims=True))
SCALED_VALUES = LN_VALUES - LN_VALUES.mean(0)


def create_anndata(values, raw=None, var=None, **elements):
    obs = pd.DataFrame(index=[f"cell{index}" for index in range(len(COUNTS))])
    data = AnnData(values, obs=obs, var=pd.DataFrame(index=GENES) if var is None else var, **elements)
    if raw is not None:
        data.raw = AnnData(raw, obs=obs, var=data.var)
    return data


@pytest.fixture
def save(tmp_path):
    def save_anndata(data):
        data.write_h5ad(tmp_path / "cells.h5ad")
        return tmp_path / "cells.h5ad"

    return save_anndata


def assert_matrix_equal(data, expected_values, expected_units):
    np.testing.assert_array_equal(data.to_df(), expected_values)
    assert data.uns["units"] == expected_units


@pytest.mark.parametrize(
    ("elements", "expected_values", "expected_units"),
    [
        ({"values": LN_VALUES, "layers": {"counts": sparse.csc_matrix(COUNTS)}}, COUNTS, "counts"),
        ({"values": LN_VALUES, "raw": sparse.csr_matrix(COUNTS)}, COUNTS, "counts"),
        ({"values": None, "layers": {"counts": COUNTS, "logcounts": LN_VALUES}}, COUNTS, "counts"),
        ({"values": SCALED_VALUES, "raw": LN_VALUES, "layers": {"raw_counts": COUNTS}}, COUNTS, "counts"),
        ({"values": COUNTS, "layers": {"counts": COUNTS + 1}}, COUNTS, "counts"),
        ({"values": SCALED_VALUES, "raw": LN_VALUES}, LN_VALUES, "ln-counts"),
        ({"values": sparse.csr_matrix(LN_VALUES), "layers": {"spliced": COUNTS // 2}}, LN_VALUES, "ln-counts"),
        ({"values": LN_VALUES, "uns": {"units": "counts", "log1p": {}}}, LN_VALUES, "ln-counts"),
        ({"values": SCALED_VALUES, "raw": COUNTS, "uns": {"units": "relative"}}, SCALED_VALUES, "relative"),
    ],
)
def test_matrix_and_units_are_selected_from_evidence(save, elements, expected_values, expected_units):
    assert_matrix_equal(read(save(create_anndata(**elements))), expected_values, expected_units)


def test_raw_is_read_with_its_own_genes(save):
    data = create_anndata(SCALED_VALUES, COUNTS, layers={"counts": COUNTS})[:, :20].copy()
    restored = read(save(data))
    assert restored.var_names.tolist() == GENES
    assert_matrix_equal(restored, COUNTS, "counts")


def test_layer_and_units_options_select_the_matrix(save):
    tpm = COUNTS * np.linspace(1.1, 9.3, len(GENES), dtype=np.float32)
    path = save(create_anndata(LN_VALUES, COUNTS, layers={"tpm": tpm, "spliced": COUNTS // 2}))
    assert_matrix_equal(read(path, layer="spliced"), COUNTS // 2, "counts")
    assert_matrix_equal(read(path, layer="raw"), COUNTS, "counts")
    assert_matrix_equal(read(path, layer="X"), LN_VALUES, "ln-counts")
    assert_matrix_equal(read(path, layer="tpm"), tpm, "tpm")
    assert_matrix_equal(read(path, "tpm"), tpm, "tpm")
    assert_matrix_equal(read(path, "ln-counts"), LN_VALUES, "ln-counts")
    with pytest.raises(InputError, match=r"no layer 'other'.*'X', 'raw', 'spliced', 'tpm'"):
        read(path, layer="other")


@pytest.mark.parametrize(
    ("elements", "message"),
    [
        ({"values": LN_VALUES, "layers": {"umi": COUNTS, "raw_counts": COUNTS}}, "Several layers hold counts"),
        ({"values": SCALED_VALUES, "layers": {"data": LN_VALUES}}, "select one of 'data' with --layer"),
        ({"values": None, "layers": {"data": LN_VALUES}}, "no X. Set --layer"),
        ({"values": None}, "matrix is empty"),
    ],
)
def test_ambiguous_matrix_is_rejected_with_the_choices(save, elements, message):
    with pytest.raises(InputError, match=message):
        read(save(create_anndata(**elements)))


@pytest.mark.parametrize("column", ["features", "feature_name", "gene_symbols", "Gene"])
def test_numbered_genes_take_their_names_from_var(save, column):
    var = pd.DataFrame({column: pd.Categorical(GENES)}, index=list(map(str, range(len(GENES)))))
    assert read(save(create_anndata(COUNTS, var=var))).var_names.tolist() == GENES


def test_file_from_seurat_disk_is_read(save):
    with h5py.File(path := save(create_anndata(SCALED_VALUES, sparse.csr_matrix(COUNTS))), "r+") as file:
        del file.attrs["encoding-type"], file.attrs["encoding-version"]
    assert_matrix_equal(read(path), COUNTS, "counts")


def test_format_is_recognized_by_content(save, tmp_path):
    content = save(create_anndata(LN_VALUES, COUNTS)).read_bytes()
    for name, file_content in (("cells.h5", content), ("cells.h5ad.gz", gzip.compress(content))):
        (tmp_path / name).write_bytes(file_content)
        assert_matrix_equal(read(tmp_path / name), COUNTS, "counts")


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_zarr_store_is_read_as_directory_and_archive(tmp_path, zarr_format):
    import zarr

    root = zarr.open_group(path := tmp_path / "cells.zarr", mode="w", zarr_format=zarr_format)
    anndata.io.write_elem(root, "/", create_anndata(LN_VALUES, layers={"counts": sparse.csr_matrix(COUNTS)}))
    assert_matrix_equal(read(path), COUNTS, "counts")
    assert_matrix_equal(read(shutil.make_archive(str(path), "zip", path), layer="X"), LN_VALUES, "ln-counts")


def test_zarr_store_with_pickle_codec_is_rejected(tmp_path):
    (tmp_path / "X").mkdir()
    (tmp_path / ".zgroup").write_text('{"zarr_format": 2}')
    (tmp_path / "X" / ".zarray").write_text(json.dumps({"filters": [{"id": "pickle"}]}))
    with pytest.raises(InputError, match="unsupported codec 'pickle'"):
        read(tmp_path)


def test_loom_file_is_read(tmp_path):
    with h5py.File(path := tmp_path / "cells.loom", "w") as file:
        file["matrix"], file["layers/counts"], file["row_attrs/Gene"] = LN_VALUES.T, COUNTS.T, GENES
        file["col_attrs/CellID"], file["col_attrs/plate"] = np.array(list("abcdefgh"), "S"), np.arange(8)
    data = read(path)
    assert_matrix_equal(data, COUNTS, "counts")
    assert (data.obs_names[0], data.obs["plate"].iloc[-1], data.var_names.tolist()) == ("a", 7, GENES)


@pytest.mark.parametrize(
    ("content", "message"),
    [(gzip.compress(b"X\n\x00\x00\x00\x03"), "R data file.*h5ad"), (b"\x80\x04K\x01.", "pickle"), (b"ARROW1", "Arrow")],
)
def test_unsupported_format_is_named(tmp_path, content, message):
    (tmp_path / "matrix").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "matrix")
