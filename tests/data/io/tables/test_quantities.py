"""Tables with several quantities for each sample, and the single-sample tables of quantifiers."""

import pandas as pd
import pytest

from oncolatent import InputError, read


@pytest.mark.parametrize(
    ("count_name", "fpkm_name"),
    [("{}_count", "{}_fpkm"), ("Count.{}", "FPKM.{}"), ("{} (Read Count)", "{} (RPKM)"), ("{}", "{}_FPKM")],
)
def test_one_quantity_is_selected_for_each_sample(counts, read_frame, assert_matrix, count_name, fpkm_name):
    fpkm = counts * 0.37
    table = fpkm.rename(columns=fpkm_name.format).join(counts.rename(columns=count_name.format))
    assert_matrix(read_frame(table.assign(mean_fpkm=fpkm.mean(axis=1), TPM=0.5)), counts)
    assert_matrix(read_frame(table, "fpkm"), fpkm)


def test_quantities_in_a_merged_header_row_are_selected(tmp_path, counts, assert_matrix):
    table = pd.concat({"counts": counts, "TPM": counts * 0.37}, axis=1)
    table.to_excel(tmp_path / "above.xlsx")
    table.swaplevel(axis=1).sort_index(axis=1).to_excel(tmp_path / "below.xlsx")
    assert_matrix(read(tmp_path / "above.xlsx"), counts)
    assert_matrix(read(tmp_path / "below.xlsx", "tpm"), counts.sort_index(axis=1) * 0.37)


@pytest.mark.parametrize(
    "names",
    [
        ["S10_count", "S10_fpkm", "S2_count", "S1_fpkm"],
        ["a_count", "b_count", "c_count", "S1_fpkm"],
        ["a", "b", "c", "S1_fpkm"],
        ["a_tpm", "b_tpm", "c_tpm", "S1"],
    ],
)
def test_sample_without_the_selected_quantity_is_a_conflict(counts, read_frame, names):
    with pytest.raises(InputError, match=rf"different units: '{names[-1]}' have.*--ignore"):
        read_frame(counts.set_axis(names, axis=1))


def test_header_that_states_fpkm_gives_the_units(counts, read_frame):
    table = (counts * 0.37).add_suffix("_FPKM")
    assert read_frame(table).uns["units"] == "fpkm"
    with pytest.raises(InputError, match="units are 'fpkm', not 'counts'"):
        read_frame(table, "counts")


def test_stringtie_table_is_one_sample(counts, read_frame, assert_matrix):
    fpkm, tpm = counts["lung"] * 0.37, counts["lung"] * 0.81
    columns = {"Reference": [1] * 59 + ["X"], "Strand": "+", "Start": 5, "End": 90, "Coverage": 1.5}
    table = pd.DataFrame(columns | {"FPKM": fpkm, "TPM": tpm}).rename_axis("Gene ID")
    assert_matrix(data := read_frame(table), tpm.to_frame("table"))
    assert data.uns["units"] == "tpm"
    assert_matrix(read_frame(table, "fpkm"), fpkm.to_frame("table"))


def test_cufflinks_table_is_one_sample(counts, read_frame, assert_matrix):
    fpkm = counts["lung"] * 0.37
    columns = {"class_code": "-", "locus": "chr1:5-90", "length": "-", "coverage": "-", "FPKM": fpkm}
    table = pd.DataFrame(columns | {"FPKM_conf_lo": 0.5, "FPKM_conf_hi": 99.5, "FPKM_status": "OK"})
    assert_matrix(data := read_frame(table.rename_axis("tracking_id")), fpkm.to_frame("table"))
    assert data.uns["units"] == "fpkm"


def test_salmon_table_of_gene_symbols_needs_no_tx2gene(counts, read_frame, assert_matrix):
    table = pd.DataFrame({"Length": 900, "EffectiveLength": 750, "TPM": 1.5, "NumReads": counts["lung"]})
    assert_matrix(read_frame(table.rename_axis("Name")), counts["lung"].to_frame("table"))


def test_series_matrix_gives_values_and_characteristics(tmp_path, counts, assert_matrix):
    counts.columns = ["GSM1", "GSM2", "GSM3", "GSM4"]
    preamble = '!Series_summary\t"A 5" slide, 2 runs"\n' * 50
    preamble += '!Sample_characteristics_ch1\t"age: 4"\t"age: 5"\t"sex: F"\t""\n!Sample_taxid_ch1' + '\t"9606"' * 4
    text = counts.rename_axis("ID_REF").to_csv(sep="\t", quoting=2)
    path = tmp_path / "series.txt"
    path.write_text(f"{preamble}\n!series_matrix_table_begin\n{text}!series_matrix_table_end\n")
    assert_matrix(data := read(path), counts)
    assert data.obs.to_dict("list") == {"age": ["4", "5", "", ""], "sex": ["", "", "F", ""]}
    path.write_text(f"{preamble}\n!series_matrix_table_begin\n{text.splitlines()[0]}\n!series_matrix_table_end\n")
    with pytest.raises(InputError, match=r"series matrix has no values.*supplementary"):
        read(path)


def test_numeric_stringtie_reference_is_not_a_sample(counts, read_frame):
    fpkm = counts["lung"] / 8
    table = counts[[]].assign(Reference=7, Strand="+", Start=100, End=900, Coverage=fpkm / 3, FPKM=fpkm, TPM=2 * fpkm)
    data = read_frame(table.rename_axis("Gene ID"), "fpkm")
    assert data.X.tolist() == [fpkm.tolist()]
