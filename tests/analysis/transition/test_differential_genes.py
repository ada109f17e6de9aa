import numpy as np
import pytest
from scipy import stats

from oncolatent.analysis.transition.differential_genes import run_signed_rank_test


def test_signed_rank_test_matches_scipy_and_requires_given_direction():
    changes = np.random.default_rng(0).normal([[0], [0.3], [3], [3]], 1, (4, 60)).round(1)
    p_values, passed = run_signed_rank_test(changes, np.array([1, 1, 1, -1]), test_count=1_000)
    assert p_values == pytest.approx(stats.wilcoxon(changes, axis=1, method="approx").pvalue)
    assert passed.tolist() == [False, False, True, False]


def test_signed_rank_test_passes_small_sample_only_if_unanimous():
    changes = np.array([[1, 2, 3, 0], [1, 2, 3, -0.1], [1, 0, 0, 0], [0, 0, 0, 0]])
    _, passed = run_signed_rank_test(changes, np.ones(4), test_count=1_000)
    assert passed.tolist() == [True, False, False, False]
