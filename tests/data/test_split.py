import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oncolatent.data.samples.metadata import get_patients
from oncolatent.data.split import assign_splits, get_split_name, split_by_cell, split_by_patient


@given(sample_count=st.integers(1, 168), seed=st.integers(0, 99))
def test_split_assignment_is_stable_across_releases(named_bulk, sample_count, seed):
    release = named_bulk[named_bulk.obs.sample(sample_count, random_state=seed).index]
    assert split_by_patient(release).equals(split_by_patient(named_bulk)[release.obs_names])


def test_each_patient_is_in_one_split_and_split_fractions_are_as_expected(bulk):
    assert split_by_patient(bulk).groupby(get_patients(bulk.obs)).nunique().max() == 1
    fractions = pd.Series([get_split_name(f"patient {index}") for index in range(20_000)]).value_counts(normalize=True)
    assert fractions.to_dict() == pytest.approx({"train": 0.7, "test": 0.2, "validation": 0.1}, abs=0.01)


@pytest.mark.parametrize(("matrix_name", "split_samples"), [("bulk", split_by_patient), ("cells", split_by_cell)])
def test_assign_splits_marks_only_the_excluded_samples(bulk, matrix_name, split_samples):
    splits = assign_splits(bulk, matrix_name, {bulk.obs_names[0]: "a reason"})
    assert splits.tolist() == ["set aside", *split_samples(bulk).iloc[1:]]
