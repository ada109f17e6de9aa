"""At inference, a sample with impossible values gets a reason, unless the fault is the whole matrix's."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy import sparse

import oncolatent
from oncolatent import InputError
from oncolatent.data import chunks
from oncolatent.models.preprocessing.array_input import ArrayInput


@pytest.mark.parametrize("convert_matrix", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("value", [np.nan, -1, np.inf, -np.inf, 1e30])
def test_invalid_sample_does_not_affect_the_others(ufdn, held_out, tmp_path, monkeypatch, value, convert_matrix):
    data = held_out[:6].copy()
    expected = ufdn.classify(data)
    data.X[4, 0] = value
    AnnData(convert_matrix(data.X), data.obs[[]], data.var[[]]).write_h5ad(tmp_path / "data.h5ad")
    monkeypatch.setattr(chunks, "VALUES_PER_CHUNK", 3 * data.n_vars)
    data, name = oncolatent.read(tmp_path / "data.h5ad"), data.obs_names[4]

    predictions = ufdn.classify(data)
    assert predictions.loc[name, "cohort"] == "unknown"
    assert f"1 of 400 genes (first: {value:g} for 'ACTB')" in predictions.loc[name, "unknown_reason"]
    pd.testing.assert_frame_equal(predictions.drop(name), expected.drop(name), atol=1e-3)
    latent = ufdn.embed(data)
    assert latent.isna().any(axis=1).tolist() == (data.obs_names == name).tolist()
    assert latent.attrs["unusable_reasons"][name] == predictions.loc[name, "unknown_reason"]
    assert np.isnan(ufdn.interpolate(data, "SKCM", source="GBM").X[4]).all()


def test_linear_sample_among_logarithms_is_unusable(ufdn, held_out, tmp_path):
    table = np.log2(held_out.to_df() + 1).rename_axis("sample")
    table.iloc[1] = held_out.X[1]
    table.to_csv(tmp_path / "data.csv")
    reasons = ufdn.embed(oncolatent.read(tmp_path / "data.csv", "log2-counts")).attrs["unusable_reasons"]
    assert list(reasons) == [held_out.obs_names[1]]
    assert "'log2-counts' must be from 0 to 40" in reasons[held_out.obs_names[1]]


def test_invalid_sample_of_an_array_is_unusable(ufdn, held_out):
    held_out.X[1, 5] = -3
    latent = ufdn.embed(ArrayInput.from_values(held_out.X[:2], tuple(held_out.var_names), "counts"))
    assert latent.isna().all(axis=1).tolist() == [False, True]


def test_invalid_sample_of_a_vae_is_unusable(vae, cells):
    cells.X = sparse.csr_matrix(cells.X, dtype=np.float32)
    cells.X.data[0] = np.nan
    assert list(vae.embed(cells).attrs["unusable_reasons"]) == [cells.obs_names[0]]


def test_invalid_values_of_most_samples_are_an_error(ufdn, held_out):
    held_out.X[2:, 0] = -1
    with pytest.raises(InputError, match="negative values"):
        ufdn.classify(held_out)


def test_shallow_counts_declared_as_logarithms_are_an_error(ufdn, held_out):
    held_out.X[1:] = np.minimum(held_out.X[1:], 30)
    held_out.uns["units"] = "log2-counts"
    with pytest.raises(InputError, match="too high for 'log2-counts'"):
        ufdn.embed(held_out)


def test_training_rejects_one_invalid_value(bulk):
    bulk.X[3, 0] = -1
    with pytest.raises(InputError, match="one negative value"):
        oncolatent.train_ufdn(bulk, steps=1)
