import numpy as np
import pytest
from anndata import AnnData

from oncolatent import InputError, read
from oncolatent.data.io.write import write_result
from oncolatent.data.units import UNIT_NAMES, Units, infer_units

LOG_UNITS = [name for name in UNIT_NAMES if Units(name).is_log]


@pytest.mark.parametrize(
    ("transform", "declared", "message"),
    [
        (lambda x: np.log2(x + 1), None, "Cannot infer the units.*'log2-counts'"),
        (lambda x: 1e6 * x / x.sum(1, keepdims=True), None, "Cannot infer the units.*'tpm'"),
        (lambda x: np.round(1e6 * x / x.sum(1, keepdims=True)), None, "Cannot infer the units.*'tpm'"),
        (lambda x: x % 3 + 1, None, "Cannot infer the units.*'copy-number'"),
        (lambda x: x, "log2-counts", "too high for 'log2-counts'"),
        (lambda x: np.log2(x + 1), "counts", "too low for 'counts'"),
        (lambda x: x * 100, "tpm", "too high for 'tpm'"),
        (lambda x: x * 100, "fpkm", "too high for 'fpkm'"),
        (lambda x: x, "reads", "Unknown units"),
    ],
)
def test_ambiguous_or_implausible_units_are_rejected(tmp_path, bulk, transform, declared, message):
    bulk.X = transform(bulk.X)
    write_result(bulk, path := tmp_path / "matrix.tsv")
    with pytest.raises(InputError, match=message):
        read(path, declared)


def test_declared_units_must_match_recorded_units(tmp_path, bulk):
    write_result(bulk, path := tmp_path / "matrix.parquet")
    with pytest.raises(InputError, match="file's units are 'counts', not 'tpm'"):
        read(path, "tpm")


@pytest.mark.parametrize(
    ("name", "family", "values", "linear"),
    [
        ("log2-fpkm", "tpm", [0, 3], [0, 7]),
        ("ln-counts", "counts", [0, np.log(8)], [0, 7]),
        ("ln-tpm", "tpm", [0, np.log(8)], [0, 7]),
        ("log2-intensity", "intensity", [-1, 3], [0.5, 8]),
        ("relative", "relative", [-1, 3], [-1, 3]),
    ],
)
def test_units_convert_to_and_from_the_linear_scale(name, family, values, linear):
    units = Units(name)
    assert units.family == family
    np.testing.assert_allclose(units.to_linear(np.array(values, float)), linear)
    np.testing.assert_allclose(units.from_linear(np.array(linear, float)), values)


def normalize_totals(values, total):
    return total * values / values.sum(1, keepdims=True)


def convert_to_fpkm(counts):
    return normalize_totals(counts, 1e6) / np.linspace(0.5, 8, counts.shape[1])


@pytest.mark.parametrize(
    ("transform", "expected_names"),
    [
        (lambda x: np.log1p(normalize_totals(x, 1e4)), {"ln-counts"}),
        (lambda x: np.log2(1 + normalize_totals(x, 1e6)), {"log2-counts"}),
        (lambda x: np.log1p(normalize_totals(convert_to_fpkm(x), 1e6)), {"ln-counts", "ln-tpm"}),
        (lambda x: np.log2(1 + convert_to_fpkm(x).round(1)), {"log2-counts", "log2-tpm"}),
        (lambda x: np.log2(1 + convert_to_fpkm(x)).round(2), {*LOG_UNITS, "copy-number"}),
        (convert_to_fpkm, {"counts", "tpm", "fpkm"}),
        (lambda x: normalize_totals(x, 1e6), {"counts", "tpm"}),
        (lambda x: np.log2(normalize_totals(x + 0.5, 1e3)), {"log2-intensity", "relative"}),
    ],
)
@pytest.mark.parametrize("sample_count", [1, 20])
def test_error_lists_exactly_the_possible_units(bulk, transform, expected_names, sample_count):
    data = AnnData(transform(bulk.X[:sample_count].astype(float)).astype(np.float32))
    with pytest.raises(InputError) as error:
        infer_units(data)
    assert {name for name in UNIT_NAMES if repr(name) in str(error.value)} == expected_names


@pytest.mark.parametrize(
    ("logarithm", "declared", "message"),
    [(np.log, "log2-counts", "natural logarithms"), (np.log2, "ln-tpm", "base-2 logarithms")],
)
def test_wrong_base_of_logarithm_is_rejected(tmp_path, bulk, logarithm, declared, message):
    logarithm(1 + normalize_totals(bulk.X, 1e4), out=bulk.X)
    write_result(bulk, path := tmp_path / "matrix.tsv")
    with pytest.raises(InputError, match=message):
        read(path, declared)


@pytest.mark.parametrize("declared", [None, "log2-tpm"])
def test_toil_pseudocount_is_converted(tmp_path, bulk, declared):
    tpm = normalize_totals(bulk.X, 1e6)
    tpm[:, :5] = 0
    bulk.X = np.log2(tpm + 0.001).round(4)
    write_result(bulk, path := tmp_path / "matrix.tsv")
    data = read(path, declared)
    np.testing.assert_allclose(Units(data.uns["units"]).to_linear(data.X), tpm, rtol=1e-3)
