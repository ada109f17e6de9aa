import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oncolatent import InputError, read
from oncolatent.data.samples.label_join import join_labels

BARCODES = ["TCGA-06-0171-01A-11R-2005-01", "TCGA.06.0171.11A", "tcga-EE-A20C-06"]


@pytest.fixture
def read_labels(tmp_path):
    """Return a function that reads a matrix with the label file `text`, and returns its `obs`."""

    def read_obs(text, sample_names=BARCODES):
        (tmp_path / "matrix.csv").write_text(f"gene,{','.join(sample_names)}\nACTB,100,2,3\nTP53,4,5,6\n")
        (tmp_path / "labels.csv").write_text(text)
        return read(tmp_path / "matrix.csv", labels=tmp_path / "labels.csv").obs

    return read_obs


@pytest.mark.parametrize(
    "text",
    [
        "sample,cohort\nTCGA-06-0171-01A,gbm\nTCGA-06-0171-11A-01R-1111-07,TCGA-GBM\n"
        "TCGA-EE-A20C-06A,Skin Cutaneous Melanoma\n",
        "\ufeffMy labels\r\n\r\nCohort;Sample\r\nGBM;TCGA.06.0171.01\r\nGBM;TCGA.06.0171.11\r\n"
        "SKCM;TCGA.EE.A20C.06\r\n",
        "patient,cohort,status\nTCGA-06-0171,GBM,tumour\nTCGA-EE-A20C,SKCM,tumour\n",
        "sample\tsample_type\t_primary_disease\nTCGA-06-0171-01\tPrimary Tumor\tglioblastoma multiforme\n"
        "TCGA-06-0171-11\tSolid Tissue Normal\tglioblastoma multiforme\n"
        "TCGA-EE-A20C-06\tMetastatic\tskin cutaneous melanoma\n",
        "TSS Code,Study Name\n6,Glioblastoma multiforme\nEE,Skin Cutaneous Melanoma\nNA,Uterine Carcinosarcoma\n",
    ],
)
def test_all_label_table_formats_give_the_same_labels(read_labels, text):
    obs = read_labels(text)
    assert obs.index.tolist() == BARCODES
    assert obs["cohort"].tolist() == ["GBM", "GBM", "SKCM"]
    assert obs["status"].tolist() == ["tumor", "normal", "tumor"]
    assert obs["patient"].tolist() == ["TCGA-06-0171", "TCGA-06-0171", "TCGA-EE-A20C"]


def test_labels_match_names_altered_by_r_and_merge_cohort_spellings(read_labels):
    obs = read_labels("id,cohort\n1-a,Mine\n2-b,mine\n3-c,mine\n", sample_names=["X1.a", "X2.b", "X3.c"])
    assert obs["cohort"].tolist() == ["mine"] * 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sample,cohort\nother,GBM\n", "labels match no sample"),
        ("sample,cohort\n", "labels match no sample"),
        ("sample,cohort\nTCGA-EE-A20C-06,GBM\nTCGA-EE-A20C-06,SKCM\n", "more than one cohort for 'TCGA-EE-A20C-06'"),
    ],
)
def test_unmatched_or_conflicting_labels_are_rejected(read_labels, text, message):
    with pytest.raises(InputError, match=message):
        read_labels(text)


@pytest.mark.parametrize(
    "text",
    [
        ",sample,cohort\n1,2,LUAD\n2,3,SKCM\n3,1,GBM\n",
        "patient,Sample ID,cohort\n1,2,LUAD\n2,3,SKCM\n3,1,GBM\n",
        "sample_id,sample,cohort\n1,2,LUAD\n2,3,SKCM\n3,1,GBM\n",
        "id,patient,cohort\n1,2,LUAD\n2,3,SKCM\n3,1,GBM\n",
        "stage,id,cohort\n1,2,LUAD\n2,3,SKCM\n3,1,GBM\n",
        "sample,cohort\n01,GBM\n2.0,LUAD\n003,SKCM\n",
        "design,3,2,1\ncohort,SKCM,LUAD,GBM\nstatus,tumor,tumor,tumor\n",
    ],
)
def test_numbered_samples_are_joined_on_the_named_key(read_labels, text):
    assert read_labels(text, ["1", "2", "3"])["cohort"].tolist() == ["GBM", "LUAD", "SKCM"]


@given(numbers=st.lists(st.integers(1, 12), min_size=3, unique=True), header=st.sampled_from(["", "id", "No", "case"]))
def test_row_numbers_never_outrank_the_sample_column(numbers, header):
    names = list(map(str, numbers))
    row_numbers = [str(index + 1) for index in range(len(names))]
    table = pd.DataFrame({header: row_numbers, "sample": names, "cohort": [f"type{name}" for name in names]})
    joined = join_labels(pd.DataFrame(index=list(map(str, range(1, 13)))), table.astype(object))
    assert joined["cohort"][joined["cohort"] != ""].to_dict() == {name: f"type{name}" for name in names}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sample_no,sample_name,cohort\n1,2,GBM\n2,3,GBM\n3,1,LUAD\n", "'sample_no', 'sample_name' .* both match"),
        (",tumor,cohort\n1,2,GBM\n2,3,GBM\n3,1,LUAD\n", "both match"),
        (",sample,cohort\n1,a,GBM\n2,b,GBM\n3,c,LUAD\n", "match no sample.*'sample' starts with 'a'"),
        ("1,GBM\n2,GBM\n3,LUAD\n", "no header"),
    ],
)
def test_uncertain_key_is_rejected(read_labels, text, message):
    with pytest.raises(InputError, match=message):
        read_labels(text, ["1", "2", "3"])


def test_names_match_loosely_only_where_that_is_unambiguous(read_labels):
    obs = read_labels("sample,cohort\nTUM-1,GBM\nCD4+,LUAD\nx,SKCM\n", ["Tum_1", "CD4+", "CD4-"])
    assert obs["cohort"].astype(object).fillna("").tolist() == ["GBM", "LUAD", ""]


def test_unlabeled_samples_are_named_with_the_cause(read_labels, caplog):
    read_labels("sample,cohort\na,GBM\nb,NA\ncc,LUAD\n", ["a", "b", "c"])
    assert "1 sample ('c'): no match in the labels' column 'sample', whose unmatched entries are 'cc'" in caplog.text
    assert "1 sample ('b'): an empty cohort" in caplog.text


@pytest.mark.parametrize(
    ("header", "row", "expected_cohort"),
    [
        ("Project,Cancer Type", "pilot,Mine", "Mine"),
        ("project_id,tumor_type", "TCGA-GBM,Primary", "GBM"),
        ("project.project_id,age", "TCGA-GBM,'--", "GBM"),
        ("Cohort,Cancer Type", "Mine,GBM", "Mine"),
    ],
)
def test_cohort_column_is_selected_by_header_and_values(read_labels, header, row, expected_cohort):
    obs = read_labels(f"sample,{header}\na,{row}\nb,{row}\nc,{row}\n", ["a", "b", "c"])
    assert set(obs["cohort"]) == {expected_cohort}


def test_unicode_forms_of_a_name_are_equivalent(read_labels):
    text = "sample,cohort,status\ne\u0301,Mé,tumor\nb,Mé,tumor\nc,Me\u0301,\uff54umor\n"
    obs = read_labels(text, ["é", "b", "c"])
    assert obs[["cohort", "status"]].astype(str).to_dict("list") == {"cohort": ["Mé"] * 3, "status": ["tumor"] * 3}
