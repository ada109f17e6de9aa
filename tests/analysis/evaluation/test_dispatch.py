from oncolatent.analysis.evaluation.dispatch import evaluate_model
from oncolatent.analysis.evaluation.embedding import EmbeddingEvaluation
from oncolatent.analysis.evaluation.ufdn import UfdnEvaluation


def test_each_model_kind_uses_its_registered_evaluator(ufdn, training_samples, held_out, vae, cells):
    assert isinstance(evaluate_model(ufdn, training_samples, held_out), UfdnEvaluation)
    assert isinstance(evaluate_model(vae, cells[:180].copy(), cells[180:].copy()), EmbeddingEvaluation)
