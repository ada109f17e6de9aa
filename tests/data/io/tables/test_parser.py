"""Reading one matrix from many table layouts and formats, and rejection of malformed tables."""

import datetime
import gzip

import numpy as np
import pandas as pd
import pytest

from oncolatent import InputError, read
from oncolatent.data.io.write import write_result

TABLE = pd.DataFrame(
    [[1500.5, 20, 0], [3, 4.25, 99], [0, 1234, 7.125], [12, 13, 14]],
    index=pd.Index(["ACTB", "SEPT2", "TP53", "NAT1"], name="gene"),
    columns=["left", "007", "NA 3"],
)
CSV = TABLE.to_csv()
HEADER_LINE, *DATA_LINES = CSV.splitlines()

TEXT_VARIANTS = {
    "csv": CSV,
    "tsv": TABLE.to_csv(sep="\t"),
    "transposed": TABLE.T.to_csv(),
    "transposed with its original top-left field": TABLE.T.to_csv(index_label="gene"),
    "semicolons and decimal commas": TABLE.to_csv(sep=";", decimal=","),
    "quoted decimal commas": TABLE.to_csv(decimal=","),
    "all quoted": TABLE.to_csv(quoting=1),
    "CRLF and a byte-order mark": "\ufeff" + CSV.replace("\n", "\r\n"),
    "CR": CSV.replace("\n", "\r"),
    "no trailing newline": CSV.rstrip(),
    "blank rows": "\n,,,\n" + CSV.replace("\n", "\n\n,,,\n"),
    "title": "Expression, batch 2\nExported 2024\n\n" + CSV,
    "padded title": "Study,2024,,\n" + CSV,
    "comments": "# made by a tool\n" + CSV + "# the end\n",
    "commented header": "#" + CSV,
    "Excel's sep= directive": "sep=;\n" + TABLE.to_csv(sep=";"),
    "R's short header": TABLE.to_csv(sep="\t", index_label=False),
    "R's write.table": TABLE.to_csv(sep=" ", index_label=False, quoting=2),
    "spaces": CSV.replace(",", ", "),
    "empty columns": CSV.replace("\n", ",,\n"),
    "rows that end in a delimiter": "\n".join([HEADER_LINE, *(row + "," for row in DATA_LINES)]),
    "an empty first column": "\n".join("," + row for row in [HEADER_LINE, *DATA_LINES]),
    "row numbers": TABLE.reset_index().to_csv(),
    "annotations": TABLE.assign(biotype="coding").reset_index().assign(length=[1, 2, 3, 4]).to_csv(index=False),
    "names in the middle": TABLE.reset_index().iloc[:, [1, 0, 2, 3]].to_csv(index=False),
    "an empty column in the middle": TABLE.assign(**{"": ""}).iloc[:, [0, 3, 1, 2]].to_csv(),
    "a date": CSV.replace("SEPT2", "2-Sep"),
    "summary rows": CSV + "__no_feature,1,2,3\nN_unmapped,1,2,3\nENSG00000002586.20_PAR_Y,0,0,0\nTotal,9,9,9\n",
    "a copy of a gene": CSV + DATA_LINES[0],
    "a gene in two rows": CSV.replace("1500.5,20.0", "1000,5") + "ACTB,500.5,15,\n",
    "gct": "#1.2\n4\t3\n" + TABLE.assign(Description="na").iloc[:, [3, 0, 1, 2]].to_csv(sep="\t", index_label="Name"),
    "gct 1.3": "#1.3\n4\t3\t0\t1\nid\tleft\t007\tNA 3\nage\t1\t2\t3\n" + TABLE.to_csv(sep="\t", header=False),
}


def write_file(tmp_path, text, name="matrix.txt"):
    (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return tmp_path / name


def assert_matches_table(data):
    assert (data.obs_names.tolist(), data.var_names.tolist()) == (TABLE.columns.tolist(), TABLE.index.tolist())
    np.testing.assert_array_equal(data.X, TABLE.T)


@pytest.mark.parametrize("variant", TEXT_VARIANTS)
def test_text_variants_give_the_same_matrix(tmp_path, variant):
    assert_matches_table(read(write_file(tmp_path, TEXT_VARIANTS[variant]), "counts"))


def test_binary_formats_give_the_same_matrix(tmp_path):
    assert_matches_table(read(write_file(tmp_path, gzip.compress(CSV.encode()), "matrix.csv.gz"), "counts"))
    for index, table in enumerate((TABLE, TABLE.T, TABLE.reset_index())):
        table.to_parquet(path := tmp_path / f"{index}.parquet")
        assert_matches_table(read(path, "counts"))
    with pd.ExcelWriter(path := tmp_path / "matrix.xlsx") as workbook:
        pd.DataFrame({"Read me": []}).to_excel(workbook, sheet_name="notes", index=False)
        TABLE.rename({"SEPT2": datetime.datetime(2024, 9, 2)}).to_excel(
            workbook, sheet_name="data", startrow=2, startcol=1
        )
    assert_matches_table(read(path, "counts"))


def test_integer_sample_names_and_entrez_ids_are_read_as_names(tmp_path):
    data = read(write_file(tmp_path, "Entrez_Gene_Id,1,2\n60,5,600\n7157,7,8\n"))
    assert data.to_df().to_dict() == {"60": {"1": 5, "2": 600}, "7157": {"1": 7, "2": 8}}


@pytest.mark.parametrize("header", ["gene,patient,control", ",x,y", "gene,sample"])
def test_sample_named_like_a_label_column_is_kept(tmp_path, header):
    names = header.split(",")[1:]
    data = read(write_file(tmp_path, f"{header}\nACTB{',100' * len(names)}\nTP53{',7' * len(names)}\n"))
    assert data.to_df().to_dict("index") == {name: {"ACTB": 100, "TP53": 7} for name in names}


def test_units_row_below_the_header_is_skipped(tmp_path):
    data = read(write_file(tmp_path, "gene,a,b\nname,reads,reads\nACTB,100,2\nTP53,3,4\n"))
    assert data.to_df().to_dict("index") == {"a": {"ACTB": 100, "TP53": 3}, "b": {"ACTB": 2, "TP53": 4}}


def test_label_columns_of_sample_rows_become_obs(tmp_path):
    data = read(
        write_file(tmp_path, "id,Cohort,ACTB,TP53,status\na,tcga-gbm,1,200,Tumour\nb,mine,3,4,Solid Tissue Normal\n")
    )
    assert data.var_names.tolist() == ["ACTB", "TP53"]
    assert data.obs.astype(str).to_dict("list") == {"cohort": ["GBM", "mine"], "status": ["tumor", "normal"]}


def test_empty_fields_are_read_as_missing_values(tmp_path):
    data = read(write_file(tmp_path, "gene,a,b,c\nACTB,,NA,300\nTP53,1,2,\n"))
    assert np.isnan(data.X).tolist() == [[True, False], [True, False], [False, True]]
    assert data.uns["empty_cells"]


@pytest.mark.parametrize("position", [0, 1])
def test_sample_without_values_is_not_taken_for_a_header_row(tmp_path, position):
    rows = ["tumor_1,100,2,3,", "tumor_2,4,5,6,"]
    rows.insert(position, "tumor_3,,,,too few genes")
    data = read(write_file(tmp_path, "\n".join(["sample,ACTB,TP53,NAT1,unusable_reason", *rows])))
    assert data.obs["unusable_reason"].to_dict() == {"tumor_1": "", "tumor_2": "", "tumor_3": "too few genes"}
    assert data.var_names.tolist() == ["ACTB", "TP53", "NAT1"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "file is empty"),
        (HEADER_LINE, "matrix is empty"),
        ("gene,1,2\n", "matrix is empty"),
        (CSV.replace("4.25", "low"), r"'low' \(line 3, row 'SEPT2', column '007'\) is not a valid number"),
        (CSV.replace("1500.5", "low"), r"'low' \(line 2, row 'ACTB', column 'left'\)"),
        ("gene,a\nNAT1,low\nTP53,5\nACTB,900\n", r"'low' \(line 2, row 'NAT1'"),
        (CSV[:-10], "Line 5 .* has 3 fields, but the header has 4.* truncated"),
        (CSV.replace("007", "left"), "these are duplicated: 'left'"),
        ("\n".join(DATA_LINES), "no header"),
        (TABLE.to_csv(index=False), "rows have no names"),
        ("sample1,sample2\n113,5\n7,900\n", "rows have no names"),
        (CSV.replace("007", ""), "Sample 2 has no name"),
        ("gene,a,b\nACTB,1,#DIV/0!\nTP53,2,#DIV/0!\n", "not a valid number"),
        ("gene;a;b\nACTB;1.234;12\nTP53;5;2.500\n", "decimal separator or a thousands separator"),
        ('gene,a,b\nACTB,"1,234",12\nTP53,5,7\n', "decimal separator or a thousands separator"),
        ("gene;a;b\nACTB;1,5;12\nTP53;5;2.5\n", "one decimal separator"),
        (",north,south\nfoo,1,200\nbar,3,4\n", "--genes-in"),
        (TEXT_VARIANTS["gct"].replace("4\t3", "5\t3"), "declares 5 rows but has 4"),
        (b"\x00\x01\x02binary", "is binary"),
        (CSV.replace("SEPT2", '"SEPT2'), "Line 3 has an unmatched quotation mark"),
    ],
)
def test_malformed_text_is_rejected(tmp_path, text, message):
    with pytest.raises(InputError, match=f"matrix.txt: .*{message}"):
        read(write_file(tmp_path, text), "counts")


@pytest.mark.parametrize("suffix", [".tsv.gz", ".parquet", ".h5ad", ".xlsx"])
def test_truncated_file_is_rejected(tmp_path, bulk, suffix):
    path = tmp_path / f"matrix{suffix}"
    if suffix == ".xlsx":
        TABLE.to_excel(path)
    else:
        write_result(bulk, path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    # The message starts with the path, which contains this test's name.
    with pytest.raises(InputError, match=f"matrix{suffix}: .*truncated"):
        read(path)


def test_copy_number_bins_are_named_by_their_coordinates(tmp_path):
    (tmp_path / "calls.csv").write_text(
        "CHROM,START,END,width,a,b\n1,1,500,500,2,3\n1,501,1000,500,2,1\nX,1,500,500,1,2\n"
    )
    data = read(tmp_path / "calls.csv", "copy-number")
    assert data.to_df().to_dict("list") == {"1:1-500": [2, 3], "1:501-1000": [2, 1], "X:1-500": [1, 2]}
