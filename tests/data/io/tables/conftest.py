import logging

import numpy as np
import pandas as pd
import pytest

from oncolatent import read

GENES = [f"{family}{number}" for family in ("ZNF", "TMEM", "NAT", "PAX", "SOX", "WNT") for number in range(1, 11)]


@pytest.fixture
def counts():
    """Genes × samples, which correlate as real samples do."""
    rng = np.random.default_rng(0)
    values = rng.poisson(rng.lognormal(4, 2, (len(GENES), 1)) * rng.lognormal(0, 0.3, (len(GENES), 4)))
    return pd.DataFrame(values, pd.Index(GENES, name="gene"), ["liver", "lung", "skin", "colon"])


@pytest.fixture
def read_frame(tmp_path):
    """A function that writes a DataFrame as TSV and reads it."""

    def write_and_read(frame, units=None, index=True, **options):
        frame.to_csv(tmp_path / "table.tsv", sep="\t", index=index)
        return read(tmp_path / "table.tsv", units, **options)

    return write_and_read


@pytest.fixture
def assert_matrix():
    """A function that compares an AnnData to a genes × samples DataFrame, in names, order and values."""

    def assert_equal(data, expected):
        assert data.obs_names.tolist() == expected.columns.tolist()
        assert data.var_names.tolist() == expected.index.tolist()
        np.testing.assert_allclose(data.to_df().T, expected, rtol=1e-5)

    return assert_equal


@pytest.fixture
def get_summary(caplog):
    """A function that returns the summary line of the latest `read`."""
    caplog.set_level(logging.INFO, "oncolatent")
    return lambda: [message for message in caplog.messages if message.startswith("Read ")][-1]
