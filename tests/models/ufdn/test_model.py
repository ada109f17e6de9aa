import numpy as np
import pytest

from oncolatent import InputError


def test_prior_samples_are_reproducible_and_classified_as_their_cohort(ufdn):
    generated = ufdn.sample(30, "LUAD", seed=1)
    assert set(ufdn.classify(generated)["cohort"]) == {"LUAD"}
    assert generated.X.std(0).mean() > 0.1 and generated.uns["simulated"]
    np.testing.assert_array_equal(generated.X, ufdn.sample(30, "LUAD", seed=1).X)


def test_reconstruct_uses_label_or_else_predicted_cohort(ufdn, held_out):
    true_cohorts = held_out.obs["cohort"].tolist()
    held_out.obs["cohort"] = ["TCGA-LUAD", None, *true_cohorts[2:]]
    assert ufdn.reconstruct(held_out).obs["source"].tolist() == ["LUAD", *true_cohorts[1:]]


@pytest.mark.parametrize(
    ("latent_dim", "cohorts"), [(99, {"GBM": 1}), (100, {"GBM": 0.5}), (100, {"GBM": 2, "SKCM": -1})]
)
def test_decode_rejects_invalid_latent_size_or_cohort_weights(ufdn, latent_dim, cohorts):
    with pytest.raises(InputError):
        ufdn.decode(np.zeros((1, latent_dim)), cohorts)


def test_examples_cover_every_cohort_or_the_requested_one(ufdn):
    assert ufdn.classify(ufdn.generate_examples())["cohort"].tolist() == ufdn.cohorts
    assert ufdn.classify(ufdn.generate_examples("skcm"))["cohort"].tolist() == ["SKCM"] * 8


def test_method_description_includes_configuration_and_analysis(ufdn):
    paragraph = ufdn.describe_method("Samples were clustered.")
    assert "100 latent dimensions was trained for 250 steps on up to 512 principal components" in paragraph
    assert ufdn.classifier.description in paragraph
    assert "Samples were clustered. An interpolation is a hypothesis" in paragraph
