import numpy as np
import pytest

from oncolatent.analysis.evaluation.baselines import Baselines
from oncolatent.analysis.evaluation.translation_metrics import build_per_source_translator, score_translations
from oncolatent.analysis.nearest_neighbors import ShortlistSearch
from oncolatent.models.dense import Dense


def test_metrics_match_known_scores_of_reference_translators():
    rng = np.random.default_rng(0)

    def simulate_cohort(mean, program_genes):
        values = rng.normal(mean, 1, (400, 200))
        values[:, program_genes] += rng.normal(0, 4, (400, 10)).repeat(8, axis=1)
        return values.astype(np.float32)

    cohorts = {"A": simulate_cohort(30, slice(0, 80)), "B": simulate_cohort(50, slice(80, 160))}
    train, test = ({name: values[offset::2] for name, values in cohorts.items()} for offset in (0, 1))
    baselines = Baselines(train)
    translators = {
        "unchanged": lambda sources, target: np.vstack([*sources.values()]),
        "unrelated": lambda sources, target: test[target][::-1],
        "shift": build_per_source_translator(baselines.shift),
        "rotation": build_per_source_translator(baselines.rotate),
    }
    train_cohorts = np.repeat(list(train), 200)
    search = ShortlistSearch(np.vstack([*train.values()]), Dense(np.eye(200), np.zeros(200)))
    scores = score_translations(translators, baselines, search, train_cohorts, test, 200).summary
    assert scores.loc["unchanged", ["arrival", "identity"]].tolist() == pytest.approx([0, 1])
    assert scores.loc["unrelated"].tolist() == pytest.approx([1, 0, 1, 1, 1], abs=0.1)
    assert scores.loc["shift", ["arrival", "shape", "spread"]].tolist() == pytest.approx([1, 1, 1], abs=0.1)
    assert scores.loc["rotation", "programs"] > 3 * scores.loc["shift", "programs"]
