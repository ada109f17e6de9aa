import pandas as pd
import pytest

from oncolatent.analysis.evaluation.disagreement import find_disagreements


def build_predictions(error_count, sample_count):
    index = pd.MultiIndex.from_product([["cohort"], map(str, range(sample_count))], names=["column", "sample"])
    predictions = ["COAD"] * error_count + ["READ"] * (sample_count - error_count)
    table = pd.DataFrame({"label": "READ", "key": "read", "prediction": predictions}, index)
    return table.assign(is_error=table["prediction"] != "READ")


@pytest.mark.parametrize(
    ("counts", "baseline_counts", "is_disagreement"),
    [
        pytest.param((4, 4), (0, 10), True, id="small swapped batch"),
        pytest.param((30, 100), (1, 50), True, id="partly swapped batch"),
        pytest.param((35, 50), (12, 20), False, id="cohorts that are always confused"),
        pytest.param((2, 2), (0, 100), False, id="two errors"),
        pytest.param((100, 1_000), (0, 1_000), False, id="significant but small increase"),
        pytest.param((4, 8), (0, 2), False, id="too few baseline samples"),
    ],
)
def test_error_rate_is_compared_with_baseline(counts, baseline_counts, is_disagreement):
    disagreements = find_disagreements(build_predictions(*counts), build_predictions(*baseline_counts))
    assert [(len(item.predictions), item.sample_count) for item in disagreements] == [counts] * is_disagreement
