"""A model's output does not depend on gene identifiers, gene order or library size, and invalid input is rejected."""

import anndata
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import oncolatent
from oncolatent import InputError
from oncolatent.data.normalization import BULK_NORMALIZER
from oncolatent.data.units import UNIT_NAMES
from oncolatent.models.preprocessing.array_input import ArrayInput

IDENTIFIER_CONVERSIONS = {
    "lower case": lambda var: var.index.str.lower(),
    "title case": lambda var: var.index.str.title(),
    "R syntactic names": lambda var: var.index.str.replace("-", "."),
    "renamed families": lambda var: var.index.str.replace("MARCH", "MARCHF").str.replace("SEPT", "SEPTIN"),
    "dates": lambda var: var.rename({"SEPT2": "2-Sep", "MARCH5": "Mar-05", "MARCH1": "1-Mar"}).index,
    "entrez": lambda var: var["entrez"],
    "symbol and entrez": lambda var: "?|" + var["entrez"],
    "ensembl": lambda var: var["ensembl"],
    "versioned ensembl": lambda var: var["ensembl"] + ".12",
    "previous symbols": lambda var: var.index.where(
        np.arange(len(var)) % 9 > 0, [names.split("|")[1] for names in var["previous_symbols"]]
    ),
}


def rename_genes(data, names):
    data = data.copy()
    data.var = data.var[[]]
    data.var_names = list(names)
    return data


def compute_relative_error(actual, expected):
    """Return the error of `actual`, relative to that of predicting each column's mean."""
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected - expected.mean(axis=0))


def convert_to_tpm(data, gene_lengths):
    tpm, rates = data.copy(), data.X / gene_lengths
    tpm.X, tpm.uns["units"] = 1e6 * rates / rates.sum(1, keepdims=True), "tpm"
    return tpm


@pytest.mark.parametrize("conversion", IDENTIFIER_CONVERSIONS)
def test_embedding_is_invariant_to_identifier_type(ufdn, held_out, conversion):
    renamed = rename_genes(held_out, IDENTIFIER_CONVERSIONS[conversion](held_out.var))
    assert ufdn.embed(renamed).equals(ufdn.embed(held_out))


@given(seed=st.integers(0, 2**16), is_log2=st.booleans())
def test_embedding_is_invariant_to_gene_order_library_size_log_and_extra_genes(ufdn, named_bulk, seed, is_log2):
    rng, original = np.random.default_rng(seed), named_bulk[:4].copy()
    extra_genes = rename_genes(original[:, :30], [f"LINC{index:05}" for index in range(30)])
    data = anndata.concat([original, extra_genes], axis=1)
    data = data[:, rng.permutation(data.n_vars)].copy()
    data.X = data.X * rng.uniform(0.1, 30, (4, 1))
    data.X, data.uns["units"] = (np.log2(data.X + 1), "log2-counts") if is_log2 else (data.X, "counts")
    np.testing.assert_allclose(ufdn.embed(data), ufdn.embed(original), atol=1e-3)


@given(gene_count=st.integers(2, 40), seed=st.integers(0, 100))
def test_bulk_normalization_matches_numpy_upper_quartile(gene_count, seed):
    linear = np.random.default_rng(seed).uniform(1, 100, (3, gene_count))
    expected = np.log2(1 + 1000 * linear / np.percentile(linear, 75, axis=1, keepdims=True))
    np.testing.assert_allclose(BULK_NORMALIZER.normalize(linear, "abc"), expected)


@pytest.mark.filterwarnings("ignore:Variable names")
@pytest.mark.parametrize("layout", ["dense", "sparse", "log2", "array"])
def test_repeated_genes_are_summed_except_exact_copies(ufdn, held_out, layout):
    expected, split_counts = ufdn.embed(held_out), held_out[:, :20].copy()
    split_counts.X //= 3
    held_out.X[:, :20] -= split_counts.X
    data = anndata.concat([split_counts, held_out, held_out[:, 15:25]], axis=1, uns_merge="first")
    if layout == "sparse":
        data.X = sparse.csr_matrix(data.X)
    elif layout == "log2":
        data.X, data.uns["units"] = np.log2(data.X + 1), "log2-counts"
    elif layout == "array":
        data = ArrayInput.from_values(data.X, tuple(data.var_names), "counts")
    np.testing.assert_allclose(ufdn.embed(data), expected, atol=1e-4)


def test_ambiguous_date_identifiers_count_as_missing(ufdn, held_out):
    names = held_out.var.rename({"MARC1": "1-Mar", "MARCH1": "01-Mar"}).index
    assert ufdn.classify(rename_genes(held_out, names))["coverage"].iloc[0] == 1 - 2 / len(ufdn.genes)


def test_missing_genes_are_imputed_and_reported(ufdn, held_out, caplog):
    is_removed = np.arange(len(ufdn.genes)) % 8 == 0
    incomplete = held_out[:, ufdn.genes.names[~is_removed]].copy()
    expected, imputed = ufdn.preprocess(held_out), ufdn.preprocess(incomplete)
    assert compute_relative_error(imputed[:, is_removed], expected[:, is_removed]) < 0.85
    assert compute_relative_error(imputed[:, ~is_removed], expected[:, ~is_removed]) < 0.1
    assert ufdn.embed(incomplete).attrs["coverage"] == pytest.approx(1 - is_removed.mean())
    assert "lowest coverage 87" in caplog.text


def test_coverage_requires_complete_iteration_and_is_reported_once(ufdn, held_out, caplog):
    chunks = ufdn.preprocessor.preprocess(held_out[:, 10:].copy(), "Testing")
    with pytest.raises(RuntimeError, match="only after all chunks"):
        _ = chunks.coverage
    np.testing.assert_array_equal(chunks.to_array(), chunks.to_array())
    assert chunks.coverage.tolist() == [390 / 400] * held_out.n_obs
    assert caplog.text.count("lowest coverage") == 1


def test_missing_value_affects_only_its_sample(ufdn, held_out):
    expected = ufdn.preprocess(held_out)
    held_out.X[1, 5], held_out.uns["empty_cells"] = np.nan, True
    assert (ufdn.classify(held_out)["coverage"] < 1).tolist() == [row == 1 for row in range(held_out.n_obs)]
    np.testing.assert_array_equal(ufdn.preprocess(held_out)[2:], expected[2:])


def test_zero_filled_genes_are_detected(ufdn, held_out):
    held_out.X = 20 * held_out.X + 1  # A large library, in which one read normalizes to a small value.
    expected = ufdn.embed(held_out[:, np.arange(held_out.n_vars) % 12 > 0].copy())
    held_out.X[:, ::12] = 0
    assert ufdn.classify(held_out)["coverage"].between(0.85, 0.97).all()
    assert compute_relative_error(ufdn.embed(held_out), expected) < 0.1
    held_out.X[:, ::2] = 0
    with pytest.raises(InputError, match="filled with zeros"):
        ufdn.preprocess(held_out)


def test_small_library_is_not_detected_as_zero_filled(ufdn, held_out):
    held_out.X = np.random.default_rng(0).binomial(held_out.X.astype(int), 0.03)
    assert (ufdn.classify(held_out)["coverage"] == 1).all()


def test_training_imputes_missing_values_and_drops_unmeasured_genes(bulk):
    expected = oncolatent.train_ufdn(bulk[:, 1:].copy(), steps=1)
    bulk.X[:60, 0] = bulk.X[3, 7] = bulk.X[90, 11] = np.nan
    bulk.uns["empty_cells"] = True
    model = oncolatent.train_ufdn(bulk, steps=1)
    assert model.metadata.genes == expected.metadata.genes
    np.testing.assert_allclose(model.arrays["imputer.mean"], expected.arrays["imputer.mean"], atol=0.02)


def test_genes_without_length_train_and_are_imputed_in_tpm_input(bulk, tmp_path):
    lengths = np.random.default_rng(0).integers(500, 8_000, bulk.n_vars)
    tpm = convert_to_tpm(bulk, lengths)
    bulk.var["length"] = [np.nan] * 5 + lengths[5:].tolist()

    oncolatent.train_ufdn(bulk, steps=2).save(tmp_path / "model")
    model = oncolatent.load(tmp_path / "model")

    assert model.embed(bulk).attrs["coverage"] == 1
    assert model.embed(tpm).attrs["coverage"] == pytest.approx(1 - 5 / len(model.genes))
    has_length = model.genes.names.isin(bulk.var_names[5:])
    np.testing.assert_allclose(model.preprocess(tpm)[:, has_length], model.preprocess(bulk)[:, has_length], atol=0.1)


@pytest.mark.parametrize(
    ("value", "message"),
    [(np.nan, "one NaN value"), (-1, "one negative value"), (np.inf, "one huge or infinite value")],
)
def test_invalid_value_of_the_only_sample_is_an_error(ufdn, held_out, value, message):
    held_out.X[2, 0] = value
    with pytest.raises(InputError, match=rf"{message} \(sample '{held_out.obs_names[2]}', gene 'ACTB'\)"):
        ufdn.embed(held_out[2:3].copy())


def test_unusable_matrices_are_rejected(ufdn, vae, held_out):
    mouse_symbols = held_out.var_names.str.title().str.replace("Znf", "Zfp").str.replace("Tp53", "Trp53")
    for data, message in [
        (held_out[:0].copy(), "matrix is empty"),
        (held_out[:, :100].copy(), "Only 100 of the model's 400 genes"),
        (rename_genes(held_out, mouse_symbols), "look like mouse genes"),
        (rename_genes(held_out, held_out.var["ensembl"].str.replace("ENSG", "ENSRNOG")), "look like rat genes"),
        (held_out.to_df(), "Expected an AnnData"),
    ]:
        with pytest.raises(InputError, match=message):
            ufdn.embed(data)
    with pytest.raises(InputError, match="trained on simulated data"):
        vae.embed(held_out)


@given(
    units=st.sampled_from(UNIT_NAMES),
    scale=st.sampled_from([0, 1e-4, 1, 1e20]),
    first_value=st.sampled_from([0, -0.0, 1, -1, np.nan, np.inf]),
    sample_names=st.sampled_from(["ab", "aa", ["a", ""]]),
    reverse_genes=st.booleans(),
)
@settings(max_examples=150)
@pytest.mark.filterwarnings("ignore:Observation names")
def test_array_input_gives_same_result_or_error_as_anndata(
    ufdn, named_bulk, units, scale, first_value, sample_names, reverse_genes
):
    data = named_bulk[:2, :: -1 if reverse_genes else 1].copy()
    data.X, data.obs_names, data.uns["units"] = data.X * np.float32(scale), list(sample_names), units
    data.X[0, 0] = first_value

    def get_result_or_error(samples):
        try:
            return ufdn.embed(samples).to_json()
        except InputError as error:
            return str(error)

    array_input = ArrayInput(data.X, tuple(data.var_names), list(sample_names), units)
    assert get_result_or_error(array_input) == get_result_or_error(data)
