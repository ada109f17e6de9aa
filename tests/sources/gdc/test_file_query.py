import numpy as np
import pytest

from oncolatent import InputError, OncolatentError, read
from oncolatent.sources.gdc.download import MATRIX_PATH
from oncolatent.sources.release_sync import build_manifest

from .assertions import CODING_GENES, assert_matrix_equals_samples


def test_paginated_query_selects_open_counts_of_protein_coding_genes(
    mirror, publish_samples, fetch_matrix, samples, star_genes
):
    publish_samples(samples)
    for index, fields in enumerate([{"access": "controlled"}, {"data_type": "Splice Junction Quantification"}]):
        mirror.publish_file(f"TCGA-00-999{index}-01A", "GBM", b"other", **fields)
    matrix = fetch_matrix()
    assert_matrix_equals_samples(matrix, samples)
    assert list(matrix.var["symbol"]) == list(star_genes["symbol"][CODING_GENES])
    np.testing.assert_allclose(matrix.var["length"], star_genes["length"][CODING_GENES], rtol=0.01)
    assert sorted(path for path, _ in mirror.requests) == ["/data"] * 3 + ["/files"] * 2 + ["/status"]


def test_query_restarts_if_file_list_changes_between_pages(mirror, publish_samples, fetch_matrix, samples):
    file_ids = publish_samples(samples)
    first_sample = min(file_ids, key=file_ids.get)
    mirror.faults["files"] = [None, lambda: mirror.hits.pop(file_ids[first_sample])]
    assert_matrix_equals_samples(fetch_matrix(), samples[samples.obs_names != first_sample])


def test_empty_file_list_raises_and_keeps_previous_release(mirror, publish_samples, fetch_matrix, samples, tmp_path):
    publish_samples(samples[:3])
    fetch_matrix()
    mirror.hits.clear()
    with pytest.raises(OncolatentError, match="an empty page"):
        fetch_matrix()
    assert_matrix_equals_samples(read(tmp_path / "gdc" / MATRIX_PATH), samples[:3])


def test_one_aliquot_is_selected_per_sample(mirror):
    preferred = ["TCGA-AA-0001-01B-11R-A100-07", "TCGA-AA-0001-11A-11R-A100-07", "TCGA-AA-0002-01A-11R-A200-07"]
    redundant = ["TCGA-AA-0002-01B-11R-A300-07", "TCGA-AA-0002-01A-11T-A300-07", "TCGA-AA-0002-01A-11R-A100-07"]
    ffpe = ["TCGA-AA-0001-01A-11R-A900-07", "TCGA-AA-0003-01A-11R-A100-07"]
    for aliquot in redundant + preferred + ffpe:
        mirror.publish_file(aliquot, "COAD", aliquot.encode(), preservation="FFPE" if aliquot in ffpe else None)
    assert [entry.sample for entry in build_manifest("gdc", mirror.url).files] == [*preferred, ffpe[1]]


def test_redactions_exclude_a_file_unless_rescinded(mirror):
    annotations = [
        {"category": "Administrative Compliance", "classification": "Redaction", "status": "Approved"},
        {"category": "A future category", "classification": "Redaction", "status": "Approved"},
        {"category": "Item flagged DNU", "classification": "CenterNotification", "status": "Approved"},
        {"category": "Genotype mismatch", "classification": "Redaction", "status": "Rescinded"},
        {"category": "Prior malignancy", "classification": "Notification", "status": "Approved"},
    ]
    for index, annotation in enumerate(annotations):
        mirror.publish_file(f"TCGA-AA-000{index}-01A", "COAD", b"", annotations=[annotation])
    samples = [entry.sample for entry in build_manifest("gdc", mirror.url).files]
    assert samples == ["TCGA-AA-0003-01A", "TCGA-AA-0004-01A"]


def test_aliquot_field_is_optional_and_checksum_field_is_required(mirror):
    hit = mirror.hits[mirror.publish_file("TCGA-AA-0001-01A-11R-A100-07", "COAD", b"")]
    hit["cases"][0]["samples"] = [{"submitter_id": "TCGA-AA-0001-01A"}]
    assert [entry.sample for entry in build_manifest("gdc", mirror.url).files] == ["TCGA-AA-0001-01A"]
    hit["checksum"] = hit.pop("md5sum")
    with pytest.raises(OncolatentError, match="no field 'md5sum'"):
        build_manifest("gdc", mirror.url)


def test_cohort_filter_selects_cohorts_and_rejects_missing_ones(publish_samples, fetch_matrix, samples):
    publish_samples(samples)
    assert set(fetch_matrix("gbm, TCGA-SKCM").obs["cohort"]) == {"GBM", "SKCM"}
    with pytest.raises(OncolatentError, match="no open STAR counts for 'BRCA'"):
        fetch_matrix("GBM,BRCA")
    with pytest.raises(InputError, match="Unknown TCGA cohort 'GMB'"):
        fetch_matrix("GMB")
