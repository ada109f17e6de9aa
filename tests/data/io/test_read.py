import logging

import pandas as pd
import pytest

from oncolatent import InputError, read


def test_summary_states_what_was_read_in_one_line(tmp_path, caplog):
    caplog.set_level(logging.INFO, "oncolatent")
    (tmp_path / "a.csv").write_text("gene,a,b,padj\nACTB,100,2,0.1\nACTB,5,7,0.1\nTP53,3,4,0.2\n__no_feature,1,1,1\n")
    read(tmp_path / "a.csv", labels=pd.DataFrame({"sample": ["a", "b"], "cancer type": ["GBM", "LGG"]}))
    (summary,) = caplog.messages
    assert summary.startswith("Read a.csv: 2 samples × 2 genes in counts; ")
    for clause in ("'padj'", "'__no_feature'", "summed 1 repeated gene ('ACTB')", "column 'cancer type'"):
        assert clause in summary


@pytest.mark.parametrize(
    ("options", "message"),
    [({"layer": "raw"}, r"--layer .* does not apply to a table"), ({"genes_in": "x"}, "'rows' or")],
)
def test_invalid_option_is_rejected(tmp_path, options, message):
    (tmp_path / "a.csv").write_text("gene,a\nACTB,100\n")
    with pytest.raises(InputError, match=message):
        read(tmp_path / "a.csv", **options)
