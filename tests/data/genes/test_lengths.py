import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oncolatent import InputError
from oncolatent.data.genes.lengths import parse_lengths, read_gene_lengths


def format_record(gene_id, start, end, feature="exon", sequence="chr1"):
    return f'{sequence}\tsource\t{feature}\t{start}\t{end}\t.\t-\t.\tgene_id "{gene_id}"; gene_name "N{gene_id}";\n'


@settings(max_examples=12)
@given(exons=st.lists(st.tuples(st.sampled_from("AB"), st.integers(1, 60), st.integers(0, 30)), min_size=1, max_size=9))
def test_gtf_length_is_the_size_of_the_union_of_exons(exons, tmp_path_factory):
    path, bases = tmp_path_factory.getbasetemp() / "genes.gtf", {}
    path.write_text("".join(format_record(gene, start, start + size) for gene, start, size in exons))
    for gene, start, size in exons:
        bases.setdefault(gene, set()).update(range(start, start + size + 1))
    assert read_gene_lengths(path)["length"].to_dict() == {gene: len(positions) for gene, positions in bases.items()}


def test_compressed_gtf_ignores_other_features_and_copies_of_a_gene(tmp_path):
    records = [format_record("A", 1, 900, "gene"), format_record("A_PAR_Y", 1, 50)]
    records += [format_record("A", start, start + 99, sequence=name) for name, start in [("chrX", 1), ("chrY", 501)]]
    (tmp_path / "annotation").write_bytes(gzip.compress("".join(["#!genome-build\tGRCh38\n", *records]).encode()))
    assert read_gene_lengths(tmp_path / "annotation").to_dict("index") == {"A": {"symbol": "NA", "length": 100}}


@pytest.mark.parametrize(
    ("content", "message"),
    [(format_record("A", 1, 900, "gene"), "no 'exon' records"), ("symbol\tentrez\nTP53\t7157\n", "'length' column")],
)
def test_file_without_lengths_is_rejected(tmp_path, content, message):
    (tmp_path / "genes.txt").write_text(content)
    with pytest.raises(InputError, match=message):
        read_gene_lengths(tmp_path / "genes.txt")


@pytest.mark.parametrize(
    ("value", "dtype"), [(np.nan, float), (0, int), (-5, int), (np.inf, float), (None, "Int64"), ("NA", object)]
)
def test_length_that_is_not_a_positive_number_is_unknown(value, dtype):
    np.testing.assert_array_equal(parse_lengths(pd.Series([value, 700], dtype=dtype)), [np.nan, 700])
