import numpy as np
import pytest
from scipy.stats import rankdata

from oncolatent.analysis.differential.tmm import _get_retained_mask, compute_effective_library_sizes


def test_library_sizes_are_robust_to_few_abundant_genes():
    counts = np.tile(np.random.default_rng(0).poisson(200, 1_000), (2, 1)).astype(float)
    counts[1, :50] *= 100
    first_size, second_size = compute_effective_library_sizes(counts)
    assert second_size == pytest.approx(first_size, rel=0.01)


@pytest.mark.parametrize("seed", range(20))
def test_trimming_uses_mean_ranks_for_ties(seed):
    rng = np.random.default_rng(seed)
    values = rng.integers(1 + seed, size=rng.integers(40)).astype(float)
    ranks, trim_count = rankdata(values), int(0.3 * len(values))
    expected = (ranks >= trim_count + 1) & (ranks <= len(values) - trim_count)
    assert (_get_retained_mask(values, 0.3) == expected).all()
