import gzip

import numpy as np
import pandas as pd
import pytest

from oncolatent import OncolatentError, train_ufdn
from oncolatent.data.release import assemble_release
from oncolatent.data.validation.runner import validate_data
from oncolatent.sources.gencode import GTF_FILE_NAME
from oncolatent.sources.release_sync import build_manifest, sync_release
from oncolatent.sources.xena import EXPRESSION_FILE_NAME, GENE_TABLE_FILE_NAME, LABELS_FILE_NAME

from .mirror import build_gtf_file

GENE_LENGTHS = np.arange(500, 4_500, 10)
DISEASE_NAMES = {"GBM": "glioblastoma multiforme", "SKCM": "skin cutaneous melanoma", "LUAD": "lung adenocarcinoma"}


def to_gzipped_tsv(table, **options):
    return gzip.compress(table.to_csv(sep="\t", **options).encode(), mtime=0)


@pytest.fixture
def expected_values(mirror, named_bulk):
    """Publish Xena's files on the mirror, and return the values that a download should produce.

    Like the real matrix, the published one has missing and negative values, a duplicate sample and a duplicate gene.
    """
    table = np.log2(1 + named_bulk.to_df().astype(float)).round(2).rename(index=lambda name: name[:15])
    table.iloc[:10, 20:50], table.iloc[3, 60], table.iloc[4, 61] = np.nan, -0.4, -3.2
    published = pd.concat([table, table.iloc[[7]] + 1]).T
    published = pd.concat([published, published.iloc[[0]] * 0])
    mirror.static_files[EXPRESSION_FILE_NAME] = to_gzipped_tsv(published, index_label="sample", na_rep="NA")

    labels = pd.DataFrame({"_primary_disease": named_bulk.obs["cohort"].map(DISEASE_NAMES).to_numpy()}, table.index)
    labels.insert(0, "sample_type", np.where(table.index.str.endswith("01"), "Primary Tumor", "Solid Tissue Normal"))
    mirror.static_files[LABELS_FILE_NAME] = to_gzipped_tsv(labels, index_label="sample")

    gene_table = pd.DataFrame({"symbol": "NEW" + table.columns, "prev_symbol": table.columns})
    gene_table["ensembl_gene_id"] = named_bulk.var["ensembl"].to_numpy()
    mirror.static_files[GENE_TABLE_FILE_NAME] = gene_table.to_csv(sep="\t", index_label="hgnc_id").encode()
    # Only the Ensembl IDs link GENCODE's genes to Xena's outdated symbols.
    gtf_file = build_gtf_file(gene_table["ensembl_gene_id"] + ".4", "LATEST" + table.columns, GENE_LENGTHS)
    mirror.static_files[GTF_FILE_NAME] = gtf_file
    return table.clip(lower=0).dropna(axis=1)


@pytest.fixture
def fetch_matrix(mirror, tmp_path):
    """A function that synchronizes `tmp_path / "xena"` with the mirror, and returns the labeled matrix."""

    def sync_and_assemble():
        with sync_release(build_manifest("xena", mirror.url), tmp_path / "xena", mirror.url) as release_directory:
            return assemble_release(tmp_path / "release", {"bulk": str(release_directory)})["bulk"]

    return sync_and_assemble


def test_model_trained_on_xena_accepts_raw_counts_and_fpkm_by_ensembl_id(expected_values, fetch_matrix, bulk):
    matrix = fetch_matrix()
    np.testing.assert_allclose(matrix.X, expected_values, atol=1e-5)
    validation = validate_data(matrix)
    assert (validation.failures, validation.excluded_samples) == ([], {})
    bulk.var = bulk.var.set_index("ensembl")[[]]
    model = train_ufdn(matrix, steps=5)
    assert list(model.classify(bulk)["candidate_1"]) == list(bulk.obs["cohort"])
    expected = model.preprocess(bulk)
    bulk.X, bulk.uns["units"] = 1_000.5 * bulk.X / GENE_LENGTHS, "fpkm"
    np.testing.assert_allclose(model.preprocess(bulk), expected, atol=1e-3)


def test_release_without_lengths_gains_them_without_downloading_the_matrix_again(
    mirror, expected_values, fetch_matrix, named_bulk, caplog
):
    gtf_file = mirror.static_files.pop(GTF_FILE_NAME)
    assert "length" not in fetch_matrix().var
    assert "there are no gene lengths" in caplog.text
    mirror.static_files[GTF_FILE_NAME] = gtf_file
    mirror.requests.clear()
    expected_lengths = pd.Series(GENE_LENGTHS, named_bulk.var_names)[expected_values.columns]
    assert fetch_matrix().var["length"].tolist() == expected_lengths.tolist()
    assert sum("geneExp" in path for path, _ in mirror.requests) == 1


@pytest.mark.parametrize(
    "faults",
    [["throttle"], ["error"], ["truncate"], ["corrupt"], ["disconnect", "ignore range"], ["disconnect", "corrupt"]],
)
def test_transient_faults_do_not_change_the_result(mirror, expected_values, fetch_matrix, faults):
    for name in (EXPRESSION_FILE_NAME, LABELS_FILE_NAME):
        mirror.faults[name] = [None, *faults]
    np.testing.assert_allclose(fetch_matrix().X, expected_values, atol=1e-5)
    assert not any(mirror.faults.values())


def test_interrupted_download_resumes_with_a_range_request(mirror, expected_values, fetch_matrix, tmp_path):
    mirror.faults[EXPRESSION_FILE_NAME] = [None, "disconnect", *["error"] * 4]
    with pytest.raises(OncolatentError, match="503"):
        fetch_matrix()
    assert not (tmp_path / "xena").exists()
    np.testing.assert_allclose(fetch_matrix().X, expected_values, atol=1e-5)
    last_range = [requested_range for path, requested_range in mirror.requests if "geneExp" in path][-1]
    assert last_range == f"bytes={len(mirror.static_files[EXPRESSION_FILE_NAME]) // 2}-"


@pytest.mark.usefixtures("expected_values")
def test_new_gene_table_keeps_the_digest_and_new_labels_reuse_the_matrix(mirror, fetch_matrix):
    fetch_matrix()
    digest = build_manifest("xena", mirror.url).digest
    mirror.static_files[GENE_TABLE_FILE_NAME] += b"999\tLATEST\t\t\n"
    assert build_manifest("xena", mirror.url).digest == digest
    labels = gzip.decompress(mirror.static_files[LABELS_FILE_NAME])
    mirror.static_files[LABELS_FILE_NAME] = gzip.compress(labels.replace(b"lung adenocarcinoma", b"mesothelioma"))
    mirror.requests.clear()
    assert set(fetch_matrix().obs["cohort"]) == {"GBM", "SKCM", "MESO"}
    assert sum("geneExp" in path for path, _ in mirror.requests) == 1


@pytest.mark.usefixtures("expected_values")
def test_file_that_is_missing_or_changes_during_download_raises(mirror, fetch_matrix):
    mirror.faults[EXPRESSION_FILE_NAME] = [None, lambda: mirror.static_files.update({EXPRESSION_FILE_NAME: b"new"})]
    with pytest.raises(OncolatentError, match="changed during the download"):
        fetch_matrix()
    del mirror.static_files[LABELS_FILE_NAME]
    with pytest.raises(OncolatentError, match=f"{LABELS_FILE_NAME} returned 404"):
        fetch_matrix()
