import numpy as np

CODING_GENES = slice(-11)
"""The protein-coding genes of the `star_genes` fixture."""


def assert_matrix_equals_samples(matrix, samples):
    """Assert that `matrix` has the protein-coding counts and the cohorts of `samples`, sorted by barcode."""
    expected = samples[samples.obs_names.sort_values(), CODING_GENES]
    assert [name[:16] for name in matrix.obs_names] == list(expected.obs_names)
    assert list(matrix.obs["cohort"]) == list(expected.obs["cohort"])
    np.testing.assert_array_equal(matrix.X, expected.X)
