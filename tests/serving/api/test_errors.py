"""Invalid input gets a 4xx response that names the cause."""

import gzip
import json

import numpy as np
import pytest

from oncolatent.models.ufdn.model import UFDN

pytestmark = pytest.mark.filterwarnings("ignore:Observation names")


def assert_error(response, message, status_code=422):
    assert response.status_code == status_code and message in response.json()["error"], response.text


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"to": "BRCA"}, "Unknown cohort 'BRCA'"),
        ({"to": {"GBM": 2}}, "sum to 1"),
        ({"fraction": 2}, "between 0 and 1"),
        ({"fractions": []}, "at least one fraction"),
        ({"fractions": [0], "fraction": 0.5}, "not both"),
        ({"only": ["NOPE"]}, "not among the model's genes: 'NOPE'"),
        ({"values": []}, "matrix is empty"),
        ({"genes": [], "values": [[]]}, "matrix is empty"),
        ({"genes": [1] * 400}, "genes.0: Input should be a valid string"),
        ({"values": [[1] * 400, [1, 2]]}, "Row 2 has 2 values for 400 genes"),
        ({"values": [1, 2]}, "list of rows"),
        ({"values": [[1] * 400, 2]}, "list of rows"),
        ({"values": [[-1] * 400]}, "negative values"),
        ({"values": [[float("nan")] * 400]}, "NaN"),
        ({"values": [[1e300] * 400]}, "infinite"),
        *(({"values": [[value] * 400]}, "non-numeric value for gene 'ACTB'") for value in (None, "1", True, [1], {})),
        ({"samples": ["a", "a"]}, "duplicated"),
        ({"samples": ["a"]}, "1 sample names for 2 rows"),
        ({"units": "reads"}, "Unknown units"),
        ({"units": None}, "units: Input should be"),
        ({"fractoin": 0.5}, "fractoin: Extra inputs"),
        (dict.fromkeys(map(str, range(2_000))), "2,000 unknown or malformed fields"),
        ({"model": "vae"}, "require a UFDN"),
        ({"model": "oncolatent-ufdn/7"}, "Unknown model"),
    ],
)
def test_invalid_json_field_is_rejected(client, build_body, held_out, fields, message):
    assert_error(client.post("/interpolate", content=json.dumps(build_body(held_out[:2], to="GBM") | fields)), message)


@pytest.mark.parametrize("content", [b"", b"[]", b"{", b"\xff\xfe", b'{"values":[[1],', b"[" * 100_000], ids=len)
def test_body_that_is_not_json_object_is_rejected(client, content):
    assert client.post("/embed", content=content).status_code == 422


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.ones(400), "its shape is (400,)"),
        (np.ones((0, 400)), "at least one of each"),
        (np.ones((400, 2)), "has 2 columns, and oncolatent-ufdn/1 has 400 genes"),
        (np.full((1, 400), np.nan), "400 NaN values"),
        (np.full((1, 400), 1e300), "infinite"),
        (np.full((1, 400), "a"), "not <U1 values"),
        (np.full((1, 400), {}, dtype=object), "not object values"),
    ],
)
def test_invalid_array_is_rejected(client, encode_npy, array, message):
    assert_error(client.post("/npy/embed?units=counts", content=encode_npy(array)), message)


def test_corrupt_npy_file_is_rejected(client, encode_npy, held_out):
    valid_content = encode_npy(held_out.X)
    assert_error(client.post("/npy/embed?units=counts", content=valid_content[:-4]), "were sent")
    assert_error(client.post("/npy/embed?units=counts", content=b"1,2,3"), "not a .npy")
    rng = np.random.default_rng(0)
    for index, byte in zip(rng.integers(6, 128, 200), rng.integers(0, 256, 200), strict=True):
        content = valid_content[:index] + bytes([byte]) + valid_content[index + 1 :]
        assert client.post("/npy/embed?units=counts", content=content).status_code in (200, 422)


def test_invalid_options_are_rejected(client, build_body, encode_npy, held_out):
    for url, message in [
        ("/npy/embed", "units: Field required"),
        ("/npy/embed?units=counts&units=tpm", "given 2 times"),
        ("/npy/interpolate?units=counts&to=GBM&fraction=nan", "between 0 and 1"),
        ("/npy/interpolate?units=counts&to=GBM=much", "Write a mixture"),
    ]:
        assert_error(client.post(url, content=encode_npy(held_out.X)), message)
    assert_error(client.post("/embed?model=vae", json=build_body(held_out)), "none in the query")
    assert_error(client.post("/journey", json=build_body(held_out, to="GBM")), "exactly one sample")
    assert_error(client.post("/decode", json={"latent": [[0] * 100]}), "requires 'to'")
    assert_error(client.post("/decode", json={"latent": [[0]], "to": "GBM", "model": "vae"}), "Remove 'to'")
    assert_error(client.post("/decode", json={"latent": [[0, 1], [2]], "to": "GBM"}), "rows of 100 finite numbers")
    assert_error(client.post("/decode", json={"latent": [[3e38] * 100], "to": "GBM"}), "too far")


@pytest.mark.parametrize("path", ["/embed", "/classify", "/explain", "/neighbours"])
def test_sample_name_that_h5ad_cannot_store_is_rejected(client, build_body, held_out, path):
    assert_error(client.post(path, json=build_body(held_out[:1], samples=["a\0b"], format="h5ad")), "NUL")


def test_explanation_with_too_many_rows_is_rejected(client, build_body, held_out):
    body = build_body(held_out[[0] * 201], gene_count=1_000)
    assert_error(client.post("/explain", json=body), "402,000 rows (maximum 400,000)")


def test_unknown_method_and_path_are_rejected(client):
    assert_error(client.get("/embed"), "requires the method POST", 405)
    assert_error(client.get("/assets/service.py"), "no such route", 404)


def test_invalid_compression_is_rejected(client):
    def post_encoded(content, encoding="gzip"):
        return client.post("/embed", content=content, headers={"Content-Encoding": encoding})

    assert_error(post_encoded(b"{}"), "not valid gzip")
    assert_error(post_encoded(gzip.compress(b"{}")[:-3]), "truncated")
    assert_error(post_encoded(gzip.compress(b"{}") + b"more"), "trailing data")
    assert_error(post_encoded(b"{}", "br"), "gzip", 415)


def test_internal_error_is_logged_without_its_message(client, build_body, held_out, monkeypatch, caplog):
    monkeypatch.setattr(UFDN, "classify", lambda _, data: {}[data.sample_names[0]])
    response = client.post("/classify", json=build_body(held_out[:1], samples=["Jane" + "Doe"]))
    assert response.status_code == 500 and response.json()["model"] == "oncolatent-ufdn/1"
    assert "KeyError" in caplog.text and "JaneDoe" not in caplog.text + response.text
