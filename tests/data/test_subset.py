import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

from oncolatent import InputError, subset

LABELS = {
    "type": ["T, CD8", "B", "tumor", "tumor"],
    "malignant": ["FALSE", "", "TRUE", "TRUE"],
    "day": [0, 7, 7, None],
}
DATA = AnnData(np.ones((4, 2)), obs=pd.DataFrame(LABELS, list("abcd")))


@pytest.mark.parametrize(
    ("conditions", "expected_cells"),
    [
        ("malignant", "cd"),
        ("type=B, Tumor", "bcd"),
        ("type=T, CD8", "a"),
        ("type != tumor", "ab"),
        (["malignant", "day=7"], "c"),
        ([], "abcd"),
    ],
)
def test_subset_selects_cells_that_satisfy_all_conditions(conditions, expected_cells):
    assert "".join(subset(DATA, conditions).obs_names) == expected_cells


@pytest.mark.parametrize(
    ("conditions", "message"),
    [
        ("plate=1", "no 'plate' label"),
        ("type=NK", "No cell has type 'NK'"),
        ("type", "not a boolean label"),
        (["malignant", "day=0"], "No cell satisfies"),
    ],
)
def test_subset_rejects_invalid_conditions(conditions, message):
    with pytest.raises(InputError, match=message):
        subset(DATA, conditions)
