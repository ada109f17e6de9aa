import numpy as np
import pytest

from oncolatent import InputError


@pytest.fixture
def long_table(counts):
    counts.iloc[5, 1] = 0
    return counts.reset_index().melt("gene", var_name="sample", value_name="count")


@pytest.mark.parametrize(
    "columns",
    [
        {"gene": "gene", "sample": "sample", "count": "count"},
        {"sample": "cell", "count": "expression", "gene": "Symbol"},
        {"count": "count", "sample": "sample", "gene": "gene"},
        {"gene": "Var1", "sample": "Var2", "count": "value"},
        {"gene": "gene", "sample": "name", "count": "x1"},
    ],
)
def test_long_table_is_pivoted(counts, long_table, read_frame, assert_matrix, columns):
    assert_matrix(read_frame(long_table[list(columns)].rename(columns=columns), index=False), counts)


def test_numbered_samples_and_other_columns_are_pivoted(counts, long_table, read_frame, assert_matrix):
    numbers = {"liver": "1", "lung": "2", "skin": "3", "colon": "4"}
    table = long_table.assign(cohort=long_table["sample"].str.upper(), age=50, tpm=long_table["count"] * 0.37)
    table = table.replace({"sample": numbers})
    assert_matrix(data := read_frame(table), counts.rename(columns=numbers))
    assert data.obs["cohort"].tolist() == ["LIVER", "LUNG", "SKIN", "COLON"]
    assert_matrix(read_frame(table, "tpm"), counts.rename(columns=numbers) * 0.37)


def test_absent_pairs_are_zeros_only_in_a_table_without_zeros(counts, long_table, read_frame, get_summary):
    data = read_frame(long_table[long_table["count"] > 0], index=False)
    expected = counts[counts.any(axis=1)]
    np.testing.assert_array_equal(data.to_df().T.loc[expected.index], expected)
    assert " as 0" in get_summary()
    data = read_frame(long_table.iloc[:-1], index=False)
    assert np.argwhere(np.isnan(data.X)).tolist() == [[3, 59]]
    assert "1 absent pair as missing" in get_summary()


def test_gene_listed_twice_for_a_sample_is_summed(counts, long_table, read_frame, assert_matrix):
    expected = counts.drop("ZNF2")
    expected.loc["ZNF1"] += counts.loc["ZNF2"]
    assert_matrix(read_frame(long_table.replace("ZNF2", "ZNF1"), index=False), expected)


def test_long_table_with_unclear_columns_is_rejected(long_table, read_frame):
    with pytest.raises(InputError, match=r"several columns of numbers.*--ignore"):
        read_frame(long_table.rename(columns={"count": "foo"}).assign(bar=1), index=False)
    with pytest.raises(InputError, match=r"long.*Name that column 'sample'"):
        read_frame(long_table.drop(columns="sample").assign(mouse=np.repeat([1, 2, 3, 4], 60)), index=False)


def test_single_sample_with_repeated_genes_and_a_biotype_is_not_long(counts, read_frame):
    table = counts[["lung"]].assign(biotype="protein_coding").rename({"ZNF2": "ZNF1"})
    assert read_frame(table).shape == (1, 59)


@pytest.mark.parametrize("last_row", [["Total", "", 12345], ["", "Grand Total", 12345], ["Source: our lab", "", None]])
def test_total_or_footer_of_a_long_table_is_ignored(counts, read_frame, assert_matrix, last_row):
    table = counts.reset_index().melt("gene", var_name="sample", value_name="count")
    table.loc[len(table)] = last_row
    assert_matrix(read_frame(table, index=False), counts)


def test_long_table_with_unnamed_numbered_samples_is_not_read_as_wide(counts, read_frame):
    table = counts.set_axis([101, 102, 103, 104], axis=1).rename_axis("Var1").reset_index()
    with pytest.raises(InputError, match="seems to be long"):
        read_frame(table.melt("Var1", var_name="Var2"), index=False)
