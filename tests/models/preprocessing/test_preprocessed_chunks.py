"""An unusable sample gets a reason and no values, and does not change the results of the others."""

import numpy as np
import pytest

import oncolatent
from oncolatent import UFDN, InputError
from oncolatent.analysis.reference_atlas import find_training_neighbors
from oncolatent.data import chunks
from oncolatent.models.base import append_reason_column

EXPECTED_REASONS = {0: "library is empty", 1: "resembles no training sample", 9: "values for 30% of the model's genes"}


@pytest.fixture
def damaged_samples(held_out):
    data = held_out.copy()
    data.X[0] = 0
    data.X[1] = np.random.default_rng(0).permutation(data.X[1])
    data.X[9, 121:], data.uns["empty_cells"] = np.nan, True
    return data


def assert_only_damaged_rows_differ(actual, expected, reasons):
    actual, is_usable = np.asarray(actual), ~np.isin(np.arange(len(reasons)), list(EXPECTED_REASONS))
    assert np.isnan(actual[~is_usable]).all()
    np.testing.assert_allclose(actual[is_usable], np.asarray(expected)[is_usable], atol=1e-3)
    assert [reason == "" for reason in reasons] == is_usable.tolist()
    assert all(text in list(reasons)[row] for row, text in EXPECTED_REASONS.items())


def test_embedding_stays_numeric_and_names_the_reasons(ufdn, held_out, damaged_samples, caplog):
    latent, expected = ufdn.embed(damaged_samples), ufdn.embed(held_out)
    assert latent.to_numpy().dtype == np.float32 and latent.attrs["coverage"] == 1
    assert_only_damaged_rows_differ(latent, expected, append_reason_column(latent)["unusable_reason"])
    assert f"3 of {held_out.n_obs} samples cannot be used" in caplog.text
    assert append_reason_column(expected) is expected


@pytest.mark.parametrize("samples_per_chunk", [2, 100])
@pytest.mark.parametrize("is_labeled", [True, False])
def test_interpolation_and_reconstruction_skip_unusable_samples(
    ufdn, held_out, damaged_samples, monkeypatch, samples_per_chunk, is_labeled
):
    held_out, damaged_samples = held_out[:12].copy(), damaged_samples[:12].copy()
    if not is_labeled:
        del damaged_samples.obs["cohort"]
    operations = (ufdn.reconstruct, lambda data: ufdn.interpolate(data, "SKCM", fraction=0.5))
    expected_results = [operation(held_out) for operation in operations]
    monkeypatch.setattr(chunks, "VALUES_PER_CHUNK", samples_per_chunk * held_out.n_vars)
    for operation, expected in zip(operations, expected_results, strict=True):
        result = operation(damaged_samples)
        assert_only_damaged_rows_differ(result.X, expected.X, result.obs["unusable_reason"])
        assert (result.obs["source"] == "").tolist() == (result.obs["unusable_reason"] != "").tolist()


def test_most_changed_genes_are_ranked_on_the_usable_samples(ufdn, damaged_samples):
    path = ufdn.journey(damaged_samples, "GBM", [1], top=5)
    expected = ufdn.journey(damaged_samples[np.array(path.unusable_reasons) == ""].copy(), "GBM", [1], top=5)
    assert path.genes == expected.genes
    np.testing.assert_allclose(path.change, expected.change, atol=1e-4)


def test_result_with_unusable_samples_is_valid_input_after_saving(ufdn, damaged_samples, tmp_path):
    ufdn.interpolate(damaged_samples, "GBM").write_h5ad(tmp_path / "result.h5ad")
    reasons = ufdn.embed(oncolatent.read(tmp_path / "result.h5ad")).attrs["unusable_reasons"]
    assert list(reasons) == damaged_samples.obs_names[list(EXPECTED_REASONS)].tolist()


def test_unknown_source_is_unusable_unless_it_is_specified(ufdn, held_out, monkeypatch):
    predictions = ufdn.classify(held_out)
    predictions.loc[held_out.obs_names[2], ["cohort", "unknown_reason"]] = "unknown", "No cohort is probable."
    monkeypatch.setattr(UFDN, "classify", lambda *_: predictions)
    del held_out.obs["cohort"]
    result = ufdn.interpolate(held_out, "GBM")
    assert np.flatnonzero(np.isnan(result.X).any(1)).tolist() == [2]
    assert result.obs["unusable_reason"].iloc[2].endswith("specify it. No cohort is probable.")
    assert np.isfinite(ufdn.interpolate(held_out, "GBM", source="SKCM").X).all()
    assert np.isfinite(ufdn.reconstruct(held_out).X).all()


def test_imputed_genes_do_not_make_permuted_names_plausible(ufdn, held_out):
    most_expressed = ufdn.genes.names[np.argsort(-ufdn.preprocessor.imputer.mean)[:210]]
    filtered = held_out[:, most_expressed].copy()
    assert ufdn.embed(filtered).notna().all(axis=None)
    filtered.var = filtered.var.sample(frac=1, random_state=0)
    assert ufdn.embed(filtered).isna().all(axis=None)


def test_interpolation_requires_more_genes_than_embedding(ufdn, held_out):
    incomplete = held_out[:, :240].copy()
    assert ufdn.embed(incomplete).attrs["coverage"] == 0.6
    with pytest.raises(InputError, match=r"Only 240 of the model's 400 genes were matched \(minimum 80%\)"):
        ufdn.interpolate(incomplete, "GBM")


def test_unusable_sample_has_no_neighbors(ufdn, damaged_samples):
    table = find_training_neighbors(ufdn, damaged_samples, 2)
    is_unusable = table.index.isin(damaged_samples.obs_names[list(EXPECTED_REASONS)])
    for is_empty in (table["neighbour"] == "", table["distance"].isna(), table["unusable_reason"] != ""):
        assert is_empty.tolist() == is_unusable.tolist()


def test_empty_cell_does_not_abort_the_embedding_but_fails_strict_preprocessing(vae, cells):
    expected = vae.embed(cells)
    cells.X[3] = 0
    latent = vae.embed(cells)
    assert list(latent.attrs["unusable_reasons"]) == [cells.obs_names[3]]
    np.testing.assert_allclose(latent.dropna(), expected.drop(cells.obs_names[3]), atol=1e-4)
    with pytest.raises(InputError, match=f"Sample '{cells.obs_names[3]}': The library is empty"):
        vae.preprocess(cells)
