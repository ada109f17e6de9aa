import numpy as np

from oncolatent.analysis.evaluation.embedding import evaluate_embedding


def test_metrics_distinguish_trained_embedding_from_noise(vae, cells, monkeypatch):
    train, test = cells[:180].copy(), cells[180:].copy()
    trained_metrics = evaluate_embedding(vae, train, test).metrics
    monkeypatch.setattr(vae, "_encode", lambda values: np.random.default_rng(0).normal(size=(len(values), 3)))
    noise_metrics = evaluate_embedding(vae, train, test).metrics
    assert trained_metrics["neighbour_recall"] > 2 * noise_metrics["neighbour_recall"]
    assert trained_metrics["neighbour_r2"] > noise_metrics["neighbour_r2"] + 0.05


def test_embedding_evaluation_accepts_model_that_is_not_a_vae(ufdn, training_samples, held_out):
    result = evaluate_embedding(ufdn, training_samples, held_out)
    assert result.latent.equals(ufdn.embed(held_out))
    assert 0 < result.metrics["neighbour_recall"] <= 1
