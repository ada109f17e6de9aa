"""Which rows and columns are genes, samples or annotations."""

import numpy as np
import pandas as pd
import pytest

from oncolatent import InputError, read

RNG = np.random.default_rng(1)
STARTS = RNG.integers(10**6, 10**8, 60)
LENGTHS = RNG.integers(300, 9_000, 60)
P_VALUES = RNG.random(60).round(4)
FOLD_CHANGES = RNG.normal(size=60).round(4)

ANNOTATIONS = {
    "BioMart": {"chromosome_name": [1] * 59 + ["X"], "start_position": STARTS, "end_position": STARTS + LENGTHS},
    "UCSC": {"txStart": STARTS, "txEnd": STARTS + LENGTHS, "strand": [1, -1] * 30},
    "GRanges": {"seqnames": 7, "start": STARTS, "end": STARTS + LENGTHS, "width": LENGTHS},
    "bare coordinates": {"Start": STARTS, "Stop": STARTS + LENGTHS, "TSS": STARTS},
    "lengths": {"Transcript length (including UTRs and CDS)": LENGTHS, "basepairs": LENGTHS, "size": LENGTHS},
    "GC content": {"Gene % GC content": 40 + 20 * P_VALUES, "GC": P_VALUES},
    "identifiers": {"entrezgene_id": LENGTHS, "HGNC ID": LENGTHS, "MIM": LENGTHS, "exon_count": 7, "tf_family": "-"},
    "DESeq2": {"baseMean": LENGTHS, "log2FoldChange": FOLD_CHANGES, "lfcSE": P_VALUES, "stat": FOLD_CHANGES},
    "edgeR": {"logFC": FOLD_CHANGES, "logCPM": 9 * P_VALUES, "F": 30 * P_VALUES, "PValue": "<2e-16", "FDR": P_VALUES},
    "limma": {"AveExpr": 9 * P_VALUES, "t": FOLD_CHANGES, "adj.P.Val": P_VALUES, "B": FOLD_CHANGES},
    "Seurat": {"avg_log2FC": FOLD_CHANGES, "pct.1": P_VALUES, "pct.2": P_VALUES},
    "scanpy": {"n_cells": [3, 4] * 30, "kb": LENGTHS / 1_000},
    "a contrast": {"A_vs_B_padj": P_VALUES, "log2FC(A/B)": FOLD_CHANGES},
    "row numbers": {"No.": range(1, 61), "Index": range(60)},
    "codes": {"Batch": [1, 2] * 30, "cluster": [1, 2, 3] * 20},
}


@pytest.mark.parametrize("is_leading", [False, True])
@pytest.mark.parametrize("kind", ANNOTATIONS)
def test_numeric_gene_annotations_are_not_samples(counts, read_frame, assert_matrix, kind, is_leading):
    annotations = pd.DataFrame(ANNOTATIONS[kind], counts.index)
    assert_matrix(read_frame(annotations.join(counts) if is_leading else counts.join(annotations)), counts)


def test_aggregates_are_not_samples(counts, read_frame, assert_matrix, get_summary):
    aggregates = {"Sum": counts.sum(axis=1), "Mean": counts.mean(axis=1).round(1), "SD": counts.std(axis=1)}
    table = counts.assign(**aggregates, average_case=counts.iloc[:, :2].mean(axis=1), padj=P_VALUES)
    assert_matrix(read_frame(table), counts)
    assert "'Sum', 'Mean', 'SD', 'average_case'" in get_summary()
    assert "'padj'" in get_summary()
    assert_matrix(read_frame(counts.assign(Total=counts.sum(axis=1) * 2)), counts)


def test_annotation_rows_of_a_transposed_table_are_not_samples(counts, read_frame, assert_matrix):
    data = read_frame(counts.assign(Total=counts.sum(axis=1), gene_length=LENGTHS).T)
    assert_matrix(data, counts)
    assert data.var["length"].tolist() == LENGTHS.tolist()


@pytest.mark.parametrize(
    "names",
    [
        ["Start", "End", "liver", "Index"],
        ["Batch", "liver", "lung", "Sum"],
        ["Start", "End", "Total", "Status"],
        ["ER_pos", "GC", "B", "Norm"],
        ["P1", "P1_norm", "P2", "P2_cov"],
        ["T_1", "N_1", "Norm_1", "Raw_1"],
    ],
)
@pytest.mark.parametrize("is_transposed", [False, True])
def test_samples_named_like_annotations_are_kept_in_order(counts, read_frame, assert_matrix, names, is_transposed):
    counts.columns = names
    assert_matrix(read_frame(counts.T if is_transposed else counts), counts)


def test_failed_and_permuted_samples_are_kept(counts, read_frame, assert_matrix):
    table = counts.assign(blank=0, shallow=(counts["lung"] > 900) * 1, shuffled=counts["lung"].to_numpy()[::-1])
    assert_matrix(read_frame(table), table)


@pytest.mark.parametrize(
    ("values", "kind"),
    [(STARTS, "coordinates"), (LENGTHS, "gene lengths"), (P_VALUES, "p-values"), (FOLD_CHANGES, "fold")],
)
def test_unknown_column_unlike_the_samples_is_a_conflict(counts, read_frame, assert_matrix, values, kind):
    with pytest.raises(InputError, match=f"'mystery' .* resemble {kind}.*--ignore"):
        read_frame(counts.assign(mystery=values))
    assert_matrix(read_frame(counts.assign(mystery=values), ignore="myst*"), counts)


def test_ambiguous_name_with_uncorrelated_values_is_a_conflict(counts, read_frame):
    with pytest.raises(InputError, match=r"'Index' .* resemble an annotation.*--ignore"):
        read_frame(counts.assign(Index=np.random.default_rng(0).permutation(60)))


def test_ignore_applies_to_rows_and_columns_of_text_and_parquet(tmp_path, counts, read_frame, assert_matrix):
    table = counts.astype(object).assign(remark=[1] * 59 + ["odd"])
    table.loc["SPIKE"] = ["n.d."] * 5
    assert_matrix(read_frame(table, ignore=["remark", "SPIKE"]), counts)
    counts.to_parquet(tmp_path / "table.parquet")
    assert_matrix(read(tmp_path / "table.parquet", ignore=["skin", "WNT*"]), counts.drop(columns="skin").iloc[:50])


def test_table_of_statistics_alone_is_rejected(counts, read_frame):
    with pytest.raises(InputError, match=r"no expression values.*'baseMean'"):
        read_frame(pd.DataFrame(ANNOTATIONS["DESeq2"], counts.index))


def test_sample_with_leading_dashes_is_not_dropped_as_an_annotation(counts, read_frame):
    with pytest.raises(InputError, match="'skin' starts with text such as '-'"):
        read_frame(counts.assign(skin=["-"] * 45 + [7] * 15))


@pytest.mark.parametrize("is_transposed", [False, True])
def test_clinical_numbers_become_sample_annotations(counts, read_frame, assert_matrix, is_transposed):
    clinical = pd.DataFrame(
        {"AGE": [61, 48, 70, 55], "OS.time": [900, 12, 40, 7], "necrosis": [0.5, 0, 1, 0], "T cells (%)": [3, 4, 5, 6]},
        counts.columns,
    )
    table = pd.concat([clinical.iloc[:, :3], counts.T, clinical.iloc[:, 3:]], axis=1)
    data = read_frame(table.T if is_transposed else table)
    assert_matrix(data, counts)
    pd.testing.assert_frame_equal(data.obs.astype(float), clinical.astype(float), check_index_type=False)


def test_abbreviations_among_ensembl_ids_become_sample_annotations(counts, read_frame, assert_matrix):
    counts.index = [*(f"ENSG{index:011d}" for index in range(58)), "ERCC-00002", "EGFP"]
    data = read_frame(counts.T.assign(ER=[1, 0, 0, 1]))
    assert_matrix(data, counts)
    assert data.obs["ER"].tolist() == ["1", "0", "0", "1"]


def test_unusual_gene_symbols_remain_genes(counts, read_frame, assert_matrix):
    symbols = ["MAX", "GC", "PVALB", "C1orf112", "Y_RNA", "Metazoa_SRP", "snoU13", "BMI1", "OS9", "hsa-mir-21", "T"]
    counts.index = [*symbols, *counts.index[len(symbols) :]]
    assert_matrix(read_frame(counts), counts)
    assert_matrix(read_frame(counts.T), counts)


def test_text_rows_under_the_header_become_labels(counts, read_frame, assert_matrix):
    rows = {"cohort": ["LIHC", "LUAD", "SKCM", "COAD"], "age": [1, 2, 3, 4], "sex": list("FMFM")}
    data = read_frame(pd.concat([pd.DataFrame(rows, counts.columns).T, counts]))
    assert_matrix(data, counts)
    assert (data.obs["cohort"].tolist(), data.obs["sex"].tolist()) == (rows["cohort"], rows["sex"])


@pytest.mark.parametrize(
    "names", [["G1", "G2", "G3", "G4"], ["WT", "KRAS", "TP53", "EGFR"], ["1", "2", "3", "4"], ["ACTB", "a", "b", "c"]]
)
@pytest.mark.parametrize("gene_count", [3, 1_200])
def test_gene_header_outranks_gene_like_sample_names(read_frame, assert_matrix, names, gene_count):
    genes = pd.Index([str(7 * index + 1) for index in range(gene_count)], name="gene")
    table = pd.DataFrame(RNG.integers(50, 900, (gene_count, 4)), genes, names)
    assert_matrix(read_frame(table), table)
    assert_matrix(read_frame(table.T.rename_axis("sample")), table)


def test_conflicting_orientation_names_the_option_that_settles_it(read_frame, assert_matrix):
    table = pd.DataFrame([[100, 2, 3], [4, 5, 6]], pd.Index(["NAT1", "ABL1"], name="gene"), ["WT", "KRAS", "TP53"])
    with pytest.raises(InputError, match="--genes-in"):
        read_frame(table)
    assert_matrix(read_frame(table, genes_in="rows"), table)
    assert_matrix(read_frame(table, genes_in="columns"), table.T)


def test_gene_names_overrule_xenas_header(counts, read_frame, assert_matrix):
    counts.columns = ["T1", "T2", "T3", "T4"]
    assert_matrix(read_frame(counts.rename_axis("sample")), counts)


def test_headed_column_outranks_row_numbers_and_patients(counts, read_frame, assert_matrix):
    assert_matrix(read_frame(counts.reset_index().set_axis(np.arange(60) * 7 + 3)), counts)
    table = counts.T.rename_axis("sample").reset_index()
    table.insert(0, "patient", ["p1", "p2", "p3", "p4"])
    assert_matrix(read_frame(table, index=False), counts)
    table = table.rename(columns={"patient": "id"}).assign(id=[7, 3, 5, 8], sample=[14, 9, 2, 11])
    assert_matrix(read_frame(table, index=False), counts.set_axis(["14", "9", "2", "11"], axis=1))


@pytest.mark.parametrize(("header", "names"), [("Cell_Index", ["71", "9", "4410", "12"]), ("ModelID", list("abcd"))])
def test_rhapsody_and_depmap_samples_are_rows(counts, read_frame, assert_matrix, header, names):
    counts = counts.set_axis(names, axis=1).rename(lambda symbol: f"{symbol} ({len(symbol)})")
    assert_matrix(read_frame(counts.T.rename_axis(header)), counts)


@pytest.mark.parametrize("name", ["Length", "Width", "Name", "ID", "Count", "Reads", "Location"])
@pytest.mark.parametrize("is_transposed", [False, True])
def test_values_overrule_a_one_word_annotation_name(counts, read_frame, assert_matrix, name, is_transposed):
    counts = counts.rename(columns={"lung": name})
    assert_matrix(read_frame(counts.T if is_transposed else counts), counts)


def test_one_word_annotations_are_named_in_the_summary(counts, read_frame, assert_matrix, get_summary):
    data = read_frame(counts.assign(Length=LENGTHS, ID=LENGTHS + 7, Count=counts.sum(axis=1)))
    assert_matrix(data, counts)
    assert data.var["length"].tolist() == LENGTHS.tolist()
    assert all(f"'{name}'" in get_summary() for name in ("Length", "ID", "Count"))


@pytest.mark.parametrize(
    ("name", "values"),
    [("PC1", [-3, 1, 0, 2]), ("HRD", [0.53, 0.2, 1.7, 0]), ("ki67", [5, 9, 20, 0]), ("nFeature_RNA", [60, 58, 57, 60])],
)
def test_sample_annotations_that_resemble_symbols_are_not_genes(counts, read_frame, assert_matrix, name, values):
    data = read_frame(counts.T.assign(**{name: values}))
    assert_matrix(data, counts)
    assert data.obs[name].astype(float).tolist() == values


def test_fractional_expected_counts_remain_genes(counts, read_frame, assert_matrix):
    counts = counts.astype(float)
    counts.iloc[[25, 59]] += 0.25
    assert_matrix(read_frame(counts), counts)


@pytest.mark.parametrize("name", ["Bita ✅", "Bita\tone"])
def test_gene_name_with_stray_characters_remains_a_gene(counts, read_frame, assert_matrix, name):
    counts = counts.rename({"ZNF1": name})
    assert_matrix(read_frame(counts), counts)


def test_footer_is_not_a_sample_but_a_blank_sample_is(counts, read_frame, assert_matrix, get_summary):
    counts["blank well"] = np.nan
    assert_matrix(read_frame(counts.assign(**{"Exported by the core facility": np.nan}).T), counts)
    assert "ignored 1 row ('Exported by the core facility')" in get_summary()
