import numpy as np
import pandas as pd
from anndata import AnnData
from hypothesis import given
from hypothesis import strategies as st

from oncolatent import read
from oncolatent.data.io.write import OUTPUT_FORMATS, write_result

SAMPLE_NAMES = (
    st.text(st.sampled_from("=+-@'\",;<>é1a "), min_size=1, max_size=6)
    .map(str.strip)
    .filter(lambda name: set(name) - set(',;" '))
)


@given(names=st.lists(SAMPLE_NAMES, min_size=1, max_size=4, unique=True), suffix=st.sampled_from(list(OUTPUT_FORMATS)))
def test_written_matrix_round_trips(named_bulk, tmp_path_factory, names, suffix):
    data = named_bulk[: len(names), :30].copy()
    data.obs_names, data.X = names, data.X / 7
    write_result(data, path := tmp_path_factory.mktemp("out") / f"result{suffix}")
    restored = read(path, "counts")
    assert restored.obs_names.tolist() == names
    np.testing.assert_array_equal(restored.X, data.X)


def test_text_output_escapes_spreadsheet_formulas(tmp_path):
    write_result(pd.DataFrame({"cohort": ["@sum"], "value": [-1.5]}, index=["=1+1"]), tmp_path / "calls.csv")
    assert (tmp_path / "calls.csv").read_text() == "sample,cohort,value\n'=1+1,'@sum,-1.5\n"


def test_unusable_sample_is_written_with_its_reason_and_no_values(tmp_path):
    obs = pd.DataFrame({"unusable_reason": ["", "Empty, or not human."]}, index=["a", "b"])
    data = AnnData(np.float32([[1.5, 2], [np.nan, np.nan]]), obs=obs, var=pd.DataFrame(index=["TP53", "MYC"]))
    write_result(data, path := tmp_path / "result.csv")
    assert path.read_text() == 'sample,TP53,MYC,unusable_reason\na,1.5,2.0,\nb,,,"Empty, or not human."\n'
