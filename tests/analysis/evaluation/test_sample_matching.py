import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oncolatent import InputError
from oncolatent.analysis.evaluation.sample_matching import create_profile_readers, find_covered_profiles
from oncolatent.data import chunks


def find_copies(queries, reference):
    reference_reader, query_reader = create_profile_readers(reference, queries)
    return reference_reader.find_copies(query_reader.read_profiles(queries), reference)


@given(seed=st.integers(0, 999), is_log2=st.booleans(), rows_per_chunk=st.sampled_from([33, 1_000]))
def test_copy_is_found_after_scaling_rounding_and_reordering(named_bulk, seed, is_log2, rows_per_chunk):
    rng = np.random.default_rng(seed)
    rows = rng.permutation(named_bulk.n_obs)
    copies = named_bulk[rows, rng.permutation(named_bulk.n_vars)[:350]].copy()
    copies.var = copies.var.set_index("ensembl")[[]]
    copies.X = copies.X * rng.uniform(0.5, 2, (copies.n_obs, 1))
    if is_log2:
        copies.X, copies.uns["units"] = np.log2(1 + copies.X).round(1), "log2-counts"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chunks, "VALUES_PER_CHUNK", rows_per_chunk * named_bulk.n_vars)
        assert find_copies(copies, named_bulk[:100].copy()).tolist() == np.where(rows < 100, rows, -1).tolist()


def test_cell_that_equals_several_cells_of_its_clone_is_no_copy(clones):
    clones.X[:10] = clones.X[0]
    assert find_copies(clones[:20].copy(), clones[5:].copy()).tolist() == [-1] * 10 + list(range(5, 15))


def test_datasets_without_shared_genes_are_rejected(bulk, cells):
    with pytest.raises(InputError, match="no gene in common"):
        create_profile_readers(bulk, cells)


def test_coverage_separates_shared_cohorts_from_absent_cohort(training_samples, held_out):
    own, other = training_samples[::2].copy(), training_samples[1::2].copy()
    other = other[(other.obs["cohort"] != "GBM").to_numpy()].copy()
    own_reader, other_reader = create_profile_readers(own, other)
    is_covered = find_covered_profiles(own_reader.read_profiles(held_out), own_reader, own, other_reader, other)
    is_absent = (held_out.obs["cohort"] == "GBM").to_numpy()
    assert is_covered[~is_absent].mean() > 0.9
    assert is_covered[is_absent].mean() < 0.25
