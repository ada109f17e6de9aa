import pytest
from hypothesis import given
from hypothesis import strategies as st

from oncolatent import InputError
from oncolatent.lifecycle.registry import names


@given(st.lists(st.sampled_from(["vae", "bulk", "ufdn", "oncolatent", "a_1"]), min_size=1, max_size=3).map("-".join))
def test_registered_name_determines_its_family_kind_and_matrix(family):
    parsed = [
        (names.get_family(name), names.get_kind_name(name), names.get_training_matrix(name))
        for name in names.list_registered_names(family)
    ]
    assert parsed == [(family, "ufdn", "bulk"), (family, "vae", "cells"), (family, "vae", "bulk")]


@pytest.mark.parametrize("family", ["", "Liver", "a'b", "../a", "a-", "a\n", "a" * 41])
def test_invalid_family_is_rejected(family):
    with pytest.raises(InputError, match="Invalid family"):
        names.validate_family(family)


def test_name_of_another_tool_has_no_family():
    assert [names.get_family(name) for name in ("churn", "ufdn", "It's-ufdn")] == [""] * 3
