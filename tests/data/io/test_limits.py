import tracemalloc

import h5py
import numpy as np
import pyarrow
import pyarrow.parquet
import pytest

from oncolatent import InputError, read
from oncolatent.data.io.limits import check_matrix_size
from oncolatent.data.io.parquet import read_parquet_frame
from oncolatent.data.io.write import write_result


@pytest.mark.parametrize("suffix", [".tsv", ".tsv.gz", ".parquet", ".h5ad"])
def test_matrix_over_the_size_limit_is_rejected(tmp_path, bulk, monkeypatch, suffix):
    write_result(bulk, path := tmp_path / f"matrix{suffix}")
    monkeypatch.setenv("ONCOLATENT_MAX_READ_VALUES", "10000")
    with pytest.raises(InputError, match="exceeds the limit of 10,000"):
        read(path)


def test_size_limit_follows_the_environment_and_ignores_the_request_limit(monkeypatch):
    monkeypatch.setenv("ONCOLATENT_MAX_VALUES", "10")
    check_matrix_size(10, 10)
    monkeypatch.setenv("ONCOLATENT_MAX_READ_VALUES", "99")
    with pytest.raises(InputError, match="raise ONCOLATENT_MAX_READ_VALUES"):
        check_matrix_size(10, 10)
    monkeypatch.setenv("ONCOLATENT_MAX_READ_VALUES", "100")
    check_matrix_size(10, 10)


def assert_rejected_without_allocation(path, message="exceeds the limit of"):
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=f"{path.name}: .*{message}"):
            read(path)
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("key", ["uns/array", "obs/column", "layers/counts", "obsm/X_pca"])
def test_h5ad_with_huge_unallocated_array_is_rejected(tmp_path, bulk, key):
    write_result(bulk[:2], path := tmp_path / "matrix.h5ad")
    with h5py.File(path, "r+") as file:
        file.create_dataset(key, (2**28,), "f8", chunks=(1024,))
    assert_rejected_without_allocation(path)


def test_h5ad_with_cyclic_groups_is_rejected(tmp_path, bulk):
    write_result(bulk[:2], path := tmp_path / "matrix.h5ad")
    with h5py.File(path, "r+") as file:
        file["uns/cycle"] = file["uns"]
    assert_rejected_without_allocation(path, "nested groups")


def test_zarr_store_with_huge_unallocated_array_is_rejected(tmp_path):
    import zarr

    zarr.open_group(path := tmp_path / "matrix.zarr", mode="w").create_array("X", shape=(2**14, 2**14), dtype="f8")
    assert_rejected_without_allocation(path)


def test_matrix_market_file_that_declares_too_many_entries_is_rejected(tmp_path):
    (path := tmp_path / "matrix.mtx").write_text("%%MatrixMarket matrix coordinate real general\n9 9 999999999\n")
    assert_rejected_without_allocation(path)


@pytest.mark.parametrize(("row_count", "text_length"), [(1_000_000, 1), (10_000, 100_000)])
@pytest.mark.parametrize("is_nested", [False, True])
def test_parquet_with_repeated_values_is_rejected(tmp_path, row_count, text_length, is_nested):
    column = pyarrow.DictionaryArray.from_arrays(np.zeros(row_count, np.int8), ["a" * text_length])
    table = pyarrow.table({"gene": pyarrow.ListArray.from_arrays([0, row_count], column) if is_nested else column})
    pyarrow.parquet.write_table(table, path := tmp_path / "matrix.parquet", compression="zstd", store_schema=False)
    with pytest.raises(InputError, match=r"expands to about .* exceeds the limit of 33,554,432"):
        read_parquet_frame(path)
