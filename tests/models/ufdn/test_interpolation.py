import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oncolatent import InputError
from oncolatent.data import chunks


def test_interpolation_reaches_target_and_preserves_sample_identity(ufdn, held_out):
    melanomas = held_out[held_out.obs["cohort"] == "SKCM"].copy()
    translated = ufdn.interpolate(melanomas, to="GBM")
    assert set(ufdn.classify(translated)["cohort"]) == {"GBM"}
    before, after = (values - values.mean(0) for values in (ufdn.preprocess(melanomas), translated.X))
    assert ((after @ before.T).argmax(1) == np.arange(len(before))).mean() > 0.9
    assert translated.X.min() >= 0
    assert set(translated.obs["source"]) == {"SKCM"} and "cohort" not in translated.obs


def test_mixture_lies_between_its_cohorts(ufdn, held_out):
    first, second, mixture = (
        ufdn.interpolate(held_out, to).X.mean(0) for to in ("GBM", "LUAD", {"GBM": 0.5, "LUAD": 0.5})
    )
    assert (mixture - first) @ (second - first) / np.square(second - first).sum() == pytest.approx(0.5, abs=0.1)


def test_interpolation_of_sample_is_independent_of_other_samples(ufdn, held_out):
    np.testing.assert_allclose(
        ufdn.interpolate(held_out[-1:].copy(), "GBM").X[0], ufdn.interpolate(held_out, "GBM").X[-1], atol=1e-3
    )


@given(fraction=st.floats(0, 1), source=st.sampled_from(["GBM", "SKCM"]))
def test_fraction_zero_or_target_equal_to_source_returns_input(ufdn, named_bulk, fraction, source):
    data = named_bulk[:3].copy()
    for result in (ufdn.interpolate(data, "LUAD", source, 0), ufdn.interpolate(data, source, source, fraction)):
        np.testing.assert_allclose(result.X, ufdn.preprocess(data), atol=1e-3)


def test_interpolation_without_residual_equals_decoding(ufdn, held_out):
    decoded = ufdn.decode(ufdn.embed(held_out), {"SKCM": 0.75, "GBM": 0.25})
    np.testing.assert_allclose(ufdn.interpolate(held_out, "GBM", "SKCM", 0.25, residual=False).X, decoded.X, atol=1e-4)


@pytest.mark.parametrize("spelling", ["gbm", "TCGA-GBM", "Glioblastoma multiforme"])
def test_target_accepts_any_cohort_spelling(ufdn, held_out, spelling):
    np.testing.assert_array_equal(ufdn.interpolate(held_out, spelling).X, ufdn.interpolate(held_out, "GBM").X)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"to": "BRCA"}, "Unknown cohort 'BRCA'. The model knows 'GBM', 'LUAD', 'SKCM'"),
        ({"to": "GBM", "source": "x"}, "Unknown cohort 'x'"),
        *(({"to": "GBM", "fraction": value}, "between 0 and 1") for value in (-0.1, 1.5, float("nan"), "half")),
    ],
)
def test_interpolate_rejects_invalid_arguments(ufdn, held_out, arguments, message):
    with pytest.raises(InputError, match=message):
        ufdn.interpolate(held_out, **arguments)


@pytest.mark.parametrize("to", ["GBM", {"GBM": 0.3, "LUAD": 0.7}])
@pytest.mark.parametrize("residual", [True, False])
def test_journey_equals_interpolation_at_each_fraction(ufdn, held_out, to, residual):
    fractions = [0.25, 1, 0, 0.5]
    path = ufdn.journey(held_out, to, fractions, residual=residual)
    for fraction, values in zip(fractions, path.values, strict=True):
        np.testing.assert_array_equal(values, ufdn.interpolate(held_out, to, fraction=fraction, residual=residual).X)
    assert path.sources == held_out.obs["cohort"].tolist()


@pytest.mark.parametrize("top", [None, 3])
def test_journey_reports_labeled_or_predicted_sources_across_chunks(ufdn, held_out, monkeypatch, top):
    monkeypatch.setattr(chunks, "VALUES_PER_CHUNK", 7 * held_out.n_vars)
    expected_sources = ["LUAD", *held_out.obs["cohort"][1:]]
    held_out.obs["cohort"] = ["LUAD", *[None] * (held_out.n_obs - 1)]
    assert ufdn.journey(held_out, "GBM", [1], top=top).sources == expected_sources


def test_journey_returns_most_changed_or_requested_genes(ufdn, held_out):
    expected = ufdn.interpolate(held_out, "GBM", fraction=0.8).to_df()
    changes = expected - ufdn.preprocess(held_out)
    top_path = ufdn.journey(held_out, "GBM", [0.8, 0.1], top=7)
    assert top_path.genes == changes.abs().mean().nlargest(7).index.tolist()
    np.testing.assert_allclose(top_path.change, changes[top_path.genes].mean(), atol=1e-5)
    np.testing.assert_array_equal(top_path.values[0], expected[top_path.genes])

    var = held_out.var
    path = ufdn.journey(held_out, "GBM", [0.8], genes=["tp53", var["ensembl"].iloc[9], var["entrez"].iloc[2], "OLD4"])
    assert path.genes == ["TP53", *var.index[[9, 2, 4]]]
    np.testing.assert_array_equal(path.values[0], expected[path.genes])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"genes": ["TP53", "NOPE"]}, "not among the model's genes: 'NOPE'"),
        ({"genes": "TP53"}, "non-empty list"),
        ({"genes": ["TP53"], "top": 1}, "mutually exclusive"),
        ({"top": 0}, "at least 1"),
    ],
)
def test_journey_rejects_invalid_gene_selection(ufdn, held_out, options, message):
    with pytest.raises(InputError, match=message):
        ufdn.journey(held_out, "GBM", [1], **options)
