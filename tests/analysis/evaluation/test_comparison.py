import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oncolatent.analysis.evaluation.comparison import compare_models, compute_standard_error
from oncolatent.analysis.evaluation.per_sample_scores import score_embeddings
from oncolatent.data.split import exclude_training_patients


class FixedEmbedding:
    """A stub of a VAE that returns given latent vectors."""

    def __init__(self, vae, latent, batch_column=None):
        self.metadata = vae.metadata.model_copy(update={"configuration": {"batch": batch_column}})
        self.latent = latent

    def embed(self, data):
        return self.latent.loc[data.obs_names]


def test_model_compared_with_itself_has_equal_scores(ufdn, training_samples, held_out):
    result = compare_models(ufdn, ufdn, training_samples, held_out)
    expected_metrics = {"cohort_accuracy", "status_accuracy", "reconstruction", "arrival", "identity"}
    assert result.challenger_means.keys() == result.paired_scores.keys() == expected_metrics
    for metric, score in result.paired_scores.items():
        assert score.challenger_mean == score.champion_mean == result.challenger_means[metric]
        assert score.standard_error == 0


def test_champion_training_patients_are_excluded(ufdn, training_samples, held_out):
    patient = held_out.obs_names[held_out.obs_names.str.endswith("11A")][0][:12]
    result = compare_models(ufdn, ufdn, training_samples, held_out, [f"{patient}-06"])
    assert result.sample_count == held_out.n_obs - 2
    # The champion was trained on the sample "old", which the current labels assign to the same patient as "new".
    train, test = training_samples[:1].copy(), held_out[:2].copy()
    train.obs = pd.DataFrame({"patient": "A"}, ["old"])
    test.obs = pd.DataFrame({"patient": ["A", "B"]}, ["new", "x"])
    assert list(exclude_training_patients(test, train, ["old"]).obs_names) == ["x"]


@given(st.lists(st.floats(-1, 1), min_size=2, max_size=30), st.integers(1, 4))
def test_replicates_of_a_patient_do_not_reduce_standard_error(values, replicate_count):
    patients = pd.Series(np.repeat(np.arange(len(values)), replicate_count))
    standard_error = compute_standard_error(pd.Series(np.repeat(values, replicate_count)), patients)
    assert standard_error == pytest.approx(np.std(values) / np.sqrt(len(values)), abs=1e-9)


def test_embedding_score_is_invariant_to_rotation_and_scale(vae, cells):
    latent, rng = vae.embed(cells), np.random.default_rng(0)
    rotated = 50 * latent @ np.linalg.qr(rng.normal(size=(3, 3)))[0]
    shuffled = latent.set_axis(rng.permutation(latent.index))
    train, test = cells[:160].copy(), cells[160:].copy()
    result = compare_models(FixedEmbedding(vae, rotated), vae, train, test)
    score = result.paired_scores["neighbourhood"]
    assert score.challenger_mean == pytest.approx(score.champion_mean)
    assert result.challenger_means["neighbourhood"] > 0.5
    shuffled_result = compare_models(FixedEmbedding(vae, shuffled), vae, train, test)
    assert abs(shuffled_result.challenger_means["neighbourhood"]) < 0.1


def test_embedding_score_does_not_penalize_batch_correction(vae, cells):
    corrected_latent = vae.embed(cells)
    cells.obs["plate"] = np.arange(cells.n_obs) % 2
    cells.X[1::2, ::2] *= 20
    uncorrected_model = FixedEmbedding(vae, corrected_latent.assign(plate=100 * cells.obs["plate"]))
    train, test = cells[:160].copy(), cells[160:].copy()

    def compute_mean_scores(batch_column):
        models = [FixedEmbedding(vae, corrected_latent, batch_column), uncorrected_model]
        return [table["neighbourhood"].mean() for table in score_embeddings(models, train, test)]

    corrected_score, uncorrected_score = compute_mean_scores(batch_column=None)
    assert corrected_score < uncorrected_score - 0.2
    corrected_score, uncorrected_score = compute_mean_scores(batch_column="plate")
    assert corrected_score == pytest.approx(uncorrected_score)
