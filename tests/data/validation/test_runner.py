"""Tests each expectation with data that violates it."""

import anndata
import numpy as np
import pytest

from oncolatent import InputError
from oncolatent.data.validation.runner import validate_data
from oncolatent.reports.validation import write_report

FIRST_SAMPLE = "TCGA-00-0000-01A"


def test_valid_data_passes(bulk, cells):
    for data, kind in ((bulk, "bulk"), (cells, "cells")):
        result = validate_data(data)
        assert (result.kind, result.failures, result.excluded_samples) == (kind, [], {})


@pytest.mark.parametrize(
    ("value", "reason"), [(np.nan, "NaN values"), (-3, "negative values"), (np.inf, "values too large for counts")]
)
def test_invalid_value_fails_validation_and_names_sample_and_gene(bulk, value, reason):
    bulk.X[0, 0] = value
    with pytest.raises(InputError, match=f"{reason} in samples '{FIRST_SAMPLE}'; {reason} in genes 'ACTB'"):
        validate_data(bulk).raise_if_failed()


def corrupt_sample(data, reason):
    """Make sample 5 fail the rule whose description contains `reason`."""
    match reason:
        case "library size":
            data.X[5] *= 1_000
        case "detected genes":
            data.X[5, np.argsort(data.X[5])[: -data.n_vars // 40]] = 0
        case "same profile":
            data.X[5] = data.X[2]
        case "missing values":
            data.X[5, ::3], data.uns["empty_cells"] = np.nan, True
        case "no cohort label" | "cohort of under":
            data.obs.loc[data.obs_names[5], "cohort"] = "rare" if "under" in reason else None
        case "control aliquot" | "replicate aliquot":
            data.obs = data.obs.rename({data.obs_names[5]: "TCGA-00-0000-" + ("20A" if "control" in reason else "01B")})
        case "ploidy":
            data.X[5] = 30
        case "covered bins":
            data.X[5, : data.n_vars * 6 // 10] = 0


@pytest.mark.parametrize(
    ("kind", "reason"),
    [
        *(
            (kind, reason)
            for kind in ("bulk", "cells")
            for reason in ("library size", "detected genes", "same profile")
        ),
        *(("bulk", reason) for reason in ("missing values", "no cohort label", "cohort of under")),
        *(("bulk", reason) for reason in ("control aliquot", "replicate aliquot")),
        *(("copy-number", reason) for reason in ("ploidy", "covered bins")),
    ],
)
def test_single_invalid_sample_is_excluded(bulk, cells, kind, reason):
    data = bulk if kind == "bulk" else cells
    if kind == "copy-number":
        data.X[:], data.uns["units"] = 2, "copy-number"
    corrupt_sample(data, reason)
    result = validate_data(data)
    assert (result.kind, result.failures, list(result.excluded_samples)) == (kind, [], [data.obs_names[5]])
    assert reason in result.excluded_samples[data.obs_names[5]]


def test_replicate_with_preferred_analyte_and_latest_plate_is_kept(bulk):
    aliquots = [f"{FIRST_SAMPLE}-11{suffix}-07" for suffix in ("T-A300", "R-A100", "R-A200")]
    bulk.obs_names = [*aliquots, *bulk.obs_names[3:]]
    assert list(validate_data(bulk).excluded_samples) == aliquots[:2]


def test_release_level_rules_fail_validation(bulk):
    failed_libraries = bulk.copy()
    failed_libraries.X[:30] = 0
    for data, message in [
        (failed_libraries, f"over 10% invalid samples; too few detected genes in samples '{FIRST_SAMPLE}'"),
        (bulk[::12].copy(), "fewer than 20 usable samples"),
        (bulk[:, :10].copy(), "fewer than 20 genes"),
        (bulk[:40].copy(), "fewer than 2 cohorts"),
    ]:
        with pytest.raises(InputError, match=message):
            validate_data(data).raise_if_failed()


def test_long_list_of_excluded_cells_is_not_truncated(cells):
    data = anndata.concat([cells] * 3, index_unique="-", uns_merge="first")
    assert len(validate_data(data).excluded_samples) == 2 * cells.n_obs


def test_drift_check_detects_profile_shifts_and_losses(bulk):
    previous = validate_data(bulk[::2].copy()).profile
    rescaled, permuted, unrelated = bulk.copy(), bulk.copy(), bulk[:, :100].copy()
    rescaled.X *= 5
    permuted.X[:56, :100] = permuted.X[:56, 99::-1].copy()
    unrelated.obs_names = [f"other{index}" for index in range(bulk.n_obs)]
    for data in (rescaled, unrelated):
        assert not validate_data(data, previous=previous).failures
    for data, message in [
        (permuted, "mean profile shift .* in cohorts 'GBM'.$"),
        (bulk[::4].copy(), "20% lost .* in 'samples'"),
        (bulk[:, :200].copy(), "20% lost .* in 'genes'"),
    ]:
        with pytest.raises(InputError, match=message):
            validate_data(data, previous=previous).raise_if_failed()


def test_report_escapes_names_and_loads_no_external_resources(bulk, tmp_path):
    bulk.obs_names = ["<script>alert(1)</script>", "<img src=x> $total", *bulk.obs_names[2:]]
    bulk.X[:2] = 0
    write_report([validate_data(bulk)], tmp_path / "report.html")
    summary, data_docs = (tmp_path / "report.html").read_text().split("Great Expectations Data Docs")
    for section in (summary, data_docs):
        assert "&lt;script&gt;alert(1)" in section
        assert not any(tag in section for tag in ("<script", "<img", "<link", "http://", "https://"))
