import gzip

import pytest

from oncolatent import InputError
from oncolatent.data.io.gmt import read_gmt

GENE_SETS = {"stem cells": ["SOX2", "SOX4"], "cycle": ["MKI67"]}


@pytest.mark.parametrize(
    "text",
    [
        "stem cells\tfrom a paper\tSOX2\tSOX4\ncycle\t\tMKI67\n",
        "\ufeffstem cells\tna\tSOX2\tSOX4 \tSOX2\r\n\r\ncycle\tna\tMKI67\t\t\r\n",
        '# exported\n"stem cells","a, b",SOX2,SOX4\ncycle,,MKI67,\n',
    ],
)
def test_read_gmt_accepts_formatting_variants(text, tmp_path):
    (tmp_path / "sets.gmt.gz").write_bytes(gzip.compress(text.encode()))
    assert read_gmt(tmp_path / "sets.gmt.gz") == GENE_SETS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("SOX2\nSOX4\n", "Line 1 must have a name"),
        ("a\t\tSOX2\na\t\tSOX4\n", "redefines 'a' with different genes"),
        ("", "empty"),
    ],
)
def test_read_gmt_rejects_malformed_files(text, message, tmp_path):
    (tmp_path / "sets.gmt").write_text(text)
    with pytest.raises(InputError, match=f"sets.gmt: .*{message}"):
        read_gmt(tmp_path / "sets.gmt")
