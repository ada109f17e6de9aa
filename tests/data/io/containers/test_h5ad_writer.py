import gzip

import anndata
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy import sparse

import oncolatent
from oncolatent import InputError
from oncolatent.data.io.write import write_result
from oncolatent.reports.cells import write_report


@pytest.fixture
def original(cells):
    """Cells after scanpy's workflow: scaled variable genes in X, and all counts in `raw`."""
    counts = sparse.csr_matrix(cells.X, dtype=np.float32)
    data = AnnData(np.log1p(counts.toarray()) - 0.5, obs=cells.obs.assign(cluster="a"), var=cells.var)
    data.raw = AnnData(counts, var=cells.var)
    data.layers["spliced"], data.obsp["distances"] = counts, sparse.eye(data.n_obs, format="csr")
    data.obsm["X_oncolatent"], data.varm["loadings"] = np.ones((data.n_obs, 2)), np.ones((data.n_vars, 2))
    data.obs["Cancer Type"] = "gbm"
    return data[:, :100].copy()


def assert_elements_are_kept(path, original):
    saved = anndata.read_h5ad(path)
    np.testing.assert_array_equal(saved.X, original.X)
    assert (saved.raw.X != original.raw.X).nnz == 0
    assert (saved.layers["spliced"] != original.layers["spliced"]).nnz == 0
    assert (saved.obsp["distances"] != original.obsp["distances"]).nnz == 0
    assert saved.varm.keys() == {"loadings"}
    np.testing.assert_array_equal(saved.obsm["given_X_oncolatent"], original.obsm["X_oncolatent"])
    assert set(saved.obs["Cancer Type"]) == {"gbm"}
    assert str(path.parent).encode() not in path.read_bytes()
    return saved


@pytest.mark.parametrize("suffix", [".h5ad", ".h5ad.gz"])
def test_embedding_of_a_subset_is_added_to_the_source_file(vae, original, tmp_path, suffix):
    original.write_h5ad(path := tmp_path / f"cells{suffix}")
    if suffix.endswith(".gz"):
        path.write_bytes(gzip.compress(path.read_bytes(), 1))
    data = oncolatent.subset(oncolatent.read(path), "population=P2")
    write_result(latent := vae.embed(data), tmp_path / "out.h5ad", source=data)
    saved = assert_elements_are_kept(tmp_path / "out.h5ad", original[data.obs_names])
    np.testing.assert_array_equal(saved.obsm["X_oncolatent"], latent)
    np.testing.assert_array_equal(oncolatent.read(tmp_path / "out.h5ad").to_df(), data.to_df())


def test_cell_report_keeps_the_elements_of_the_source_file(vae, original, tmp_path):
    original.write_h5ad(tmp_path / "cells.h5ad")
    write_report(vae, oncolatent.analyze_cells(vae, oncolatent.read(tmp_path / "cells.h5ad")), tmp_path / "report")
    saved = assert_elements_are_kept(tmp_path / "report" / "cells.h5ad", original)
    assert set(saved.obs["given_cluster"]) == {"a"}


def test_anndata_in_memory_is_written_whole(original, tmp_path):
    original.obsm["given_X_oncolatent"] = original.obsm["X_oncolatent"]
    write_result(original, tmp_path / "out.h5ad")
    assert_elements_are_kept(tmp_path / "out.h5ad", original)


def test_generated_profiles_keep_the_elements_of_their_source(ufdn, held_out, tmp_path):
    held_out.raw, held_out.layers["doubled"] = held_out, 2 * held_out.X
    held_out.obsm["X_pca"], held_out.obsp["distances"] = held_out.X[:, :2], np.eye(held_out.n_obs)
    held_out.write_h5ad(tmp_path / "bulk.h5ad")
    data = oncolatent.read(tmp_path / "bulk.h5ad")
    write_result(result := ufdn.interpolate(data, "GBM"), tmp_path / "out.h5ad", source=data)
    saved = anndata.read_h5ad(tmp_path / "out.h5ad")
    np.testing.assert_array_equal(saved.X, result.X)
    np.testing.assert_array_equal(saved.raw.X, held_out.X)
    np.testing.assert_array_equal(saved.layers["doubled"], 2 * held_out[:, saved.var_names].X)
    assert {*held_out.obs, *result.obs} <= set(saved.obs) and "X_pca" in saved.obsm and "distances" in saved.obsp


def test_changed_source_file_is_not_merged(original, tmp_path, caplog):
    original.write_h5ad(tmp_path / "cells.h5ad")
    data = oncolatent.read(tmp_path / "cells.h5ad")
    (tmp_path / "cells.h5ad").unlink()
    write_result(data.obs[["population"]], tmp_path / "out.h5ad", source=data)
    assert anndata.read_h5ad(tmp_path / "out.h5ad").shape == data.shape
    assert "has changed since it was read" in caplog.text


def test_nul_character_is_rejected(tmp_path):
    with pytest.raises(InputError, match=r"NUL character in 'a\\x00b'"):
        write_result(pd.DataFrame({"cohort": ["GBM"]}, index=["a\0b"]), tmp_path / "out.h5ad")
    assert not list(tmp_path.iterdir())
