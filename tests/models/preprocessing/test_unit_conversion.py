"""Gene lengths come from four sources, and with them a sample's values override wrongly declared units."""

import numpy as np
import pandas as pd
import pytest

import oncolatent
from oncolatent import UFDN, InputError
from oncolatent.models.preprocessing.array_input import ArrayInput


@pytest.fixture(scope="module")
def lengths(named_bulk):
    return pd.Series(np.random.default_rng(0).lognormal(7.5, 0.8, named_bulk.n_vars).round(), named_bulk.var_names)


@pytest.fixture(scope="module")
def ufdn_with_lengths(ufdn, lengths):
    kilobases = np.float32(lengths[ufdn.genes.names] / 1_000)
    return UFDN(ufdn.metadata, ufdn.arrays | {"gene_lengths": kilobases})


@pytest.fixture
def tpm(held_out, lengths):
    data, rates = held_out.copy(), held_out.X / lengths.to_numpy()
    data.X, data.uns["units"] = np.float32(1e6 * rates / rates.sum(1, keepdims=True)), "tpm"
    return data


def write_length_table(path, lengths):
    lengths.rename("Gene length").to_csv(path, index_label="Symbol")
    return path


def assert_same_embedding(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=2e-3)


def test_lengths_of_the_data_convert_units_in_any_gene_order(ufdn, held_out, tpm, lengths):
    with pytest.raises(InputError, match="has no gene lengths"):
        ufdn.embed(tpm)
    tpm.var["length"] = lengths
    reordered = tpm[:, ::-1].copy()
    assert_same_embedding(ufdn.embed(reordered), ufdn.embed(held_out))
    assert_same_embedding(ufdn.interpolate(reordered, "GBM").X, ufdn.interpolate(held_out, "GBM").X)


def test_explicit_file_precedes_model_which_precedes_data_which_precedes_fallback(
    ufdn, ufdn_with_lengths, held_out, tpm, lengths, tmp_path
):
    expected, wrong_lengths = ufdn.embed(held_out), lengths.iloc[::-1].set_axis(lengths.index)
    correct_path = write_length_table(tmp_path / "correct.csv", lengths)
    wrong_path = write_length_table(tmp_path / "wrong.csv", wrong_lengths)
    assert_same_embedding(ufdn.with_gene_lengths(correct_path, is_fallback=True).embed(tpm), expected)
    tpm.var["length"] = lengths
    assert_same_embedding(ufdn.with_gene_lengths(wrong_path, is_fallback=True).embed(tpm), expected)
    tpm.var["length"] = wrong_lengths
    assert_same_embedding(ufdn_with_lengths.embed(tpm), expected)
    wrong_model = UFDN(ufdn.metadata, ufdn.arrays | {"gene_lengths": np.ones(len(ufdn.genes), np.float32)})
    assert_same_embedding(wrong_model.with_gene_lengths(correct_path).embed(tpm), expected)


@pytest.mark.parametrize(
    ("scale", "gene_count", "message"),
    [(20, 400, "without introns"), (1e-3, 400, "in bases"), (1, 200, "only 200 of 400 genes have a length")],
)
def test_unusable_lengths_are_rejected_with_the_reason(
    ufdn, held_out, tpm, lengths, tmp_path, scale, gene_count, message
):
    unusable_lengths = scale * lengths[:gene_count]
    path = write_length_table(tmp_path / "lengths.csv", unusable_lengths)
    with pytest.raises(InputError, match=message):
        ufdn.with_gene_lengths(path)
    assert ufdn.with_gene_lengths(path, is_fallback=True).embed(held_out).equals(ufdn.embed(held_out))
    tpm.var["length"] = unusable_lengths
    with pytest.raises(InputError, match=f"has no gene lengths.*{message}"):
        ufdn.embed(tpm)


def test_fallback_lengths_do_not_convert_cells(vae, cells, tmp_path):
    path = write_length_table(tmp_path / "lengths.csv", pd.Series(2_000, cells.var_names))
    cells.X, cells.uns["units"] = 1e6 * cells.X / cells.X.sum(1, keepdims=True), "tpm"
    with pytest.raises(InputError, match="not UMIs"):
        vae.with_gene_lengths(path, is_fallback=True).embed(cells)


def test_microarray_intensities_are_rejected(ufdn_with_lengths, held_out):
    held_out.X, held_out.uns["units"] = np.log2(held_out.X + 50), "log2-intensity"
    with pytest.raises(InputError, match="can be classified, but not embedded"):
        ufdn_with_lengths.embed(held_out)


@pytest.mark.parametrize("declared_units", ["counts", "tpm"])
def test_each_sample_is_treated_as_its_actual_units(ufdn_with_lengths, held_out, tpm, declared_units, caplog):
    is_tpm = np.arange(held_out.n_obs) % 2 == 0
    values = np.where(is_tpm[:, None], tpm.X, 1e6 * held_out.X / held_out.X.sum(1, keepdims=True))
    data = ArrayInput.from_values(values, tuple(held_out.var_names), declared_units)
    assert_same_embedding(ufdn_with_lengths.embed(data), ufdn_with_lengths.embed(held_out))
    overridden_count = (is_tpm == (declared_units == "counts")).sum()
    assert f"{overridden_count} of {held_out.n_obs} samples are declared as {declared_units!r}" in caplog.text


def test_model_of_tpm_converts_counts_and_detects_cpm(held_out, tpm, lengths):
    tpm.var["length"] = lengths
    model = oncolatent.train_ufdn(tpm, steps=1)
    np.testing.assert_allclose(model.preprocess(held_out), model.preprocess(tpm), atol=1e-3)
    held_out.X, held_out.uns["units"] = 1e6 * held_out.X / held_out.X.sum(1, keepdims=True), "tpm"
    np.testing.assert_allclose(model.preprocess(held_out), model.preprocess(tpm), atol=1e-3)


def test_rounded_tpm_is_converted_unless_too_many_values_are_small(ufdn_with_lengths, held_out, tpm):
    expected = ufdn_with_lengths.embed(held_out)
    tpm.X[0] *= 0.5 / np.quantile(tpm.X[0], 0.3)
    tpm.X, tpm.uns["units"] = tpm.X.round(), "counts"
    latent = ufdn_with_lengths.embed(tpm)
    assert list(latent.attrs["unusable_reasons"]) == [tpm.obs_names[0]]
    assert "rounded TPM or FPKM" in latent.attrs["unusable_reasons"][tpm.obs_names[0]]
    assert np.linalg.norm(latent[1:] - expected[1:]) < 0.1 * np.linalg.norm(expected - expected.mean())


@pytest.mark.parametrize(
    "edit",
    [
        {"length_bias_max_kilobases": 0.01},
        {"length_bias_min_expression_quantile": 0.999},
        {"length_bias_platform_variance": 1e4},
        {"length_bias_max_standard_error": 1e-3},
        {"length_bias_boundaries": (5, 0.375)},
        {"length_bias_max_tpm_total": 0, "length_bias_boundaries": (0.25, 5)},
    ],
)
def test_detection_reads_its_constants_from_the_saved_configuration(ufdn_with_lengths, tpm, edit):
    metadata = ufdn_with_lengths.metadata
    model = UFDN(metadata.model_copy(update={"configuration": metadata.configuration | edit}), ufdn_with_lengths.arrays)
    tpm.uns["units"] = "counts"
    assert not np.allclose(model.preprocess(tpm), ufdn_with_lengths.preprocess(tpm), atol=0.1)
