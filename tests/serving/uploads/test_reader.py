import gzip
import io
import tempfile

import h5py
import httpx
import numpy as np
import pandas as pd
import pytest
import scipy.io
from anndata import AnnData
from scipy import sparse

import oncolatent
from oncolatent.data.io.write import write_result
from oncolatent.serving.uploads import reader
from oncolatent.serving.uploads.multipart import save_form_files


def build_form_files(directory):
    paths = sorted(path for path in directory.rglob("*") if path.is_file())
    return [("file", (str(path.relative_to(directory)), path.read_bytes())) for path in paths]


def get_error(response, status_code=422):
    assert response.status_code == status_code, response.text
    return response.json()["error"]


@pytest.mark.parametrize("name", ["a.csv", "a b.tsv.gz", "ü.parquet", "a.h5ad", "a.xlsx"])
def test_uploaded_file_matches_local_read(client, ufdn, held_out, tmp_path, name):
    if name.endswith(".xlsx"):
        held_out.to_df().T.to_excel(tmp_path / name)
    else:
        write_result(held_out, tmp_path / name)
    actual = client.post("/upload/embed", files=build_form_files(tmp_path)).json()
    expected = ufdn.embed(oncolatent.read(tmp_path / name))
    assert actual["samples"] == expected.index.tolist()
    np.testing.assert_array_equal(np.float32(actual["latent"]), expected)


def test_uploaded_directory_matches_local_read(client, ufdn, vae, held_out, cells, tmp_path):
    (tenx_directory := tmp_path / "cells" / "filtered").mkdir(parents=True)
    scipy.io.mmwrite(tenx_directory / "matrix.mtx", sparse.coo_matrix(cells.X).T)
    (tenx_directory / "genes.tsv").write_text("".join(f"{name}\t{name}\n" for name in cells.var_names))
    (tenx_directory / "barcodes.tsv").write_text("\n".join(cells.obs_names))
    actual = client.post("/upload/embed?model=vae", files=build_form_files(tmp_path / "cells")).json()
    np.testing.assert_allclose(actual["latent"], vae.embed(cells), atol=1e-5)

    (tmp_path / "bulk").mkdir()
    for name, counts in held_out[:3].to_df().astype(int).iterrows():
        counts.to_csv(tmp_path / "bulk" / f"{name}.htseq.counts", sep="\t", header=False)
    actual = client.post("/upload/classify", files=build_form_files(tmp_path / "bulk")).json()
    assert actual["cohort"] == ufdn.classify(oncolatent.read(tmp_path / "bulk"))["cohort"].tolist()


def test_uploaded_zarr_store_is_read_from_the_requested_layer(client, ufdn, held_out, tmp_path):
    AnnData(held_out.X[::-1].copy(), held_out.obs, held_out.var, layers={"a": held_out.X}).write_zarr(
        tmp_path / "a.zarr"
    )
    actual = client.post("/upload/embed?layer=a", files=build_form_files(tmp_path)).json()
    np.testing.assert_array_equal(np.float32(actual["latent"]), ufdn.embed(held_out))


def test_uploaded_aligned_data_keeps_its_unaligned_predictions(client, ufdn, bulk, tmp_path):
    samples = bulk[bulk.obs["cohort"] == "GBM"].copy()
    write_result(ufdn.align(samples, "GBM"), tmp_path / "a.h5ad")
    actual = client.post("/upload/classify", files=build_form_files(tmp_path)).json()
    expected = ufdn.classify(samples)["atypicality"]
    np.testing.assert_allclose(np.array(actual["atypicality"], float), expected, rtol=1e-5)


def test_large_file_is_buffered_inside_the_upload_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    request = httpx.Request("POST", "/", files={"file": ("a.csv", content := bytes(2**21))})
    save_form_files(request.headers["content-type"], memoryview(request.read()), tmp_path)
    assert (tmp_path / "file" / "a.csv").read_bytes() == content


def test_upload_keeps_labels_units_and_missing_values(client, ufdn, held_out, tmp_path):
    table = np.log2(held_out[:2].to_df() + 1)
    table.iloc[0, 3] = np.nan
    table.to_csv(tmp_path / "a.csv")
    labels = pd.DataFrame({"sample": table.index, "cohort": "LUAD"})
    files = [*build_form_files(tmp_path), ("labels", ("labels.csv", labels.to_csv(index=False)))]
    assert get_error(client.post("/upload/interpolate?to=GBM", files=files)).startswith("a.csv: Cannot infer the units")
    response = client.post("/upload/interpolate?to=GBM&units=log2-counts&format=parquet", files=files)
    expected = ufdn.interpolate(oncolatent.read(tmp_path / "a.csv", "log2-counts", labels), "GBM")
    np.testing.assert_array_equal(pd.read_parquet(io.BytesIO(response.content)), expected.X)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        *(([("file", (name, b"1"))], "Invalid file name") for name in ("../a.csv", "/a.csv", ".")),
        ([("file", ("a.csv", b"1"))] * 2, "duplicated"),
        ([("file", ("a" * 300, b"1"))], "too long"),
        ([("data", ("a.csv", b"1"))], "Unknown part 'data'"),
        ([("labels", ("a.csv", b"1"))], "no part named 'file'"),
        ([("units", (None, b"counts"))], "options in the query"),
        ([("file", ("a.csv", b""))], "a.csv: The file is empty"),
        ([("file", ("a.h5ad", b"\x89HDF\r\n\x1a\n" + bytes(200)))], "corrupt"),
    ],
)
def test_invalid_form_is_rejected(client, files, message):
    assert message in get_error(client.post("/upload/embed", files=files))


def test_body_that_is_not_form_is_rejected(client):
    assert "multipart/form-data" in get_error(client.post("/upload/embed", content=b"a,b"), 415)
    headers = {"Content-Type": "multipart/form-data; boundary=x"}
    assert "malformed" in get_error(client.post("/upload/embed", content=b"a,b", headers=headers))


@pytest.mark.parametrize("reference_type", ["link", "storage", "virtual"])
@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_hdf5_with_external_reference_is_rejected(client, held_out, tmp_path, reference_type, compress):
    write_result(held_out, private_path := tmp_path / "private.h5ad")
    write_result(held_out, upload_path := tmp_path / "upload" / "a.h5ad")
    with h5py.File(upload_path, "r+") as file:
        del file["X"]
        if reference_type == "link":
            file["X"] = h5py.ExternalLink(str(private_path), "X")
        elif reference_type == "storage":
            file.create_dataset("X", held_out.shape, "u1", external=[(str(private_path), 0, held_out.X.size)])
        else:
            layout = h5py.VirtualLayout(held_out.shape, "f4")
            layout[:] = h5py.VirtualSource(str(private_path), "X", held_out.shape)
            file.create_virtual_dataset("X", layout)
    response = client.post("/upload/embed", files={"file": ("a.h5ad", compress(upload_path.read_bytes()))})
    assert "'X' refers to another file" in get_error(response)


def test_limits_apply_and_worker_restarts_after_crash(create_client, held_out, monkeypatch):
    client = create_client(MAX_BODY_MIB=1, MAX_SAMPLES=3)
    table = {"file": ("a.csv", held_out.to_df().to_csv())}
    with monkeypatch.context() as patch:
        patch.setattr(reader, "_MAX_IDLE_MEMORY_BYTES", 0)
        assert "limit of 6 MiB of memory" in get_error(client.post("/upload/embed", files=table), 413)
    with monkeypatch.context() as patch:
        patch.setattr(reader, "_WORKER_ARGUMENTS", ["-c", "input()"])
        assert "crashed the reader" in get_error(client.post("/upload/embed", files=table))
    compressed = {"file": ("a.csv.gz", gzip.compress(b"\n" * 5 * 2**20))}
    assert "files exceed the limit of 4 MiB" in get_error(client.post("/upload/embed", files=compressed), 413)
    assert "limit of 3 samples" in get_error(client.post("/upload/embed", files=table))


def test_worker_applies_value_limit_while_reading(create_client, held_out, tmp_path):
    write_result(held_out, tmp_path / "a.h5ad")
    message = get_error(create_client(MAX_VALUES=1_000).post("/upload/embed", files=build_form_files(tmp_path)))
    assert message.startswith("a.h5ad: ") and "ONCOLATENT_MAX_VALUES" in message
