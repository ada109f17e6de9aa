"""Label tables as spreadsheets and portals save them."""

import openpyxl
import pytest

from oncolatent import InputError, read

COHORTS = ["LUAD", "LUAD", "SKCM", "COAD"]
ROWS = [["sample", "cohort"], *map(list, zip(["liver", "lung", "skin", "colon"], COHORTS, strict=True))]
TEXTS = {
    "line breaks in fields": 'sample,"Age at\nonset",cohort\nliver,"a\n\n""b""\nc",LUAD\nlung,5" slide,LUAD\n'
    "skin,,SKCM\ncolon,,COAD\n",
    "cBioPortal": "#Sample Identifier\tDisease\n#Sample\tDisease\n#STRING\tSTRING\n#1\t1\nSAMPLE_ID\tCANCER_TYPE\n"
    + "".join("\t".join(row) + "\n" for row in ROWS[1:]),
    "comments above a commented header": "## one, two\n## three\n#" + "".join(",".join(row) + "\n" for row in ROWS),
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("kind", TEXTS)
def test_label_text_gives_the_cohorts(tmp_path, counts, read_frame, kind, encoding):
    (tmp_path / "labels.txt").write_text(TEXTS[kind], encoding, newline="\r\n")
    assert read_frame(counts, labels=tmp_path / "labels.txt").obs["cohort"].tolist() == COHORTS


def write_workbook(path, worksheets, merged_ranges=()):
    workbook = openpyxl.Workbook()
    for name, rows in worksheets.items():
        worksheet = workbook.create_sheet(name)
        for row in rows:
            worksheet.append(row)
    for cell_range in merged_ranges:
        worksheet.merge_cells(cell_range)
    workbook.save(path)
    return path


def test_merged_cells_are_filled_and_a_legend_is_skipped(tmp_path, counts, read_frame):
    legend = [["code", "meaning"]] * 30
    path = write_workbook(tmp_path / "a.xlsx", {"key": legend, "data": [["Study"], *ROWS]}, ["A1:B1", "B3:B4"])
    assert read_frame(counts, labels=path).obs["cohort"].tolist() == COHORTS


def test_two_worksheets_of_labels_are_a_conflict(tmp_path, counts, read_frame):
    with pytest.raises(InputError, match=r"Several worksheets list the samples .'old', 'new'"):
        read_frame(counts, labels=write_workbook(tmp_path / "a.xlsx", {"old": ROWS, "new": ROWS}))


def test_two_worksheets_of_values_are_settled_by_ignore(tmp_path, counts, assert_matrix):
    rows = [["gene", *counts.columns], *counts.reset_index().to_numpy().tolist()]
    path = write_workbook(tmp_path / "a.xlsx", {"notes": [["some", "text"]] * 90, "raw": rows, "copy": rows[:30]})
    with pytest.raises(InputError, match=r"several tables \('raw', 'copy'\).*--ignore"):
        read(path)
    assert_matrix(read(path, ignore="copy"), counts)


def test_workbook_with_a_distant_cell_is_rejected_before_it_is_loaded(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active["A1"] = workbook.active["ZZ100000"] = 1
    workbook.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="exceeds the limit"):
        read(tmp_path / "a.xlsx")
