"""Every route returns the same results as the Python API."""

import base64
import io

import anndata
import numpy as np
import pandas as pd
import pytest

from oncolatent.analysis.cells.clustering import cluster
from oncolatent.analysis.reference_atlas import find_training_neighbors
from oncolatent.data import chunks
from oncolatent.serving.api.response_schemas import ClassifyResponse
from oncolatent.serving.codecs import responses

UFDN_LABEL = "oncolatent-ufdn/1"


def assert_float32_equal(actual, expected):
    np.testing.assert_array_equal(np.float32(actual), expected)


def test_embed_classify_and_interpolate_match_library(client, build_body, ufdn, vae, held_out, cells):
    sample_names = ["<script>", "=1+1", *held_out.obs_names[2:]]
    response = client.post("/embed", json=build_body(held_out, samples=sample_names))
    assert response.json()["samples"] == sample_names
    assert response.json()["model"] == response.headers["oncolatent-model"] == UFDN_LABEL
    assert_float32_equal(response.json()["latent"], ufdn.embed(held_out))

    predictions = client.post("/classify", json=build_body(held_out)).json()
    assert predictions.keys() == ClassifyResponse.model_fields.keys()
    expected = ufdn.classify(held_out).astype(object)
    assert all(predictions[name] == column.where(column.notna(), None).tolist() for name, column in expected.items())

    explanations = client.post(
        "/explain", json=build_body(held_out, samples=held_out.obs_names.tolist(), gene_count=3)
    ).json()
    assert explanations == ufdn.explain_predictions(held_out, 3).to_dict("list") | {"model": UFDN_LABEL}

    interpolated = client.post("/interpolate", json=build_body(held_out, to="GBM", source="SKCM", fraction=0.5)).json()
    assert_float32_equal(interpolated["values"], ufdn.interpolate(held_out, "GBM", "SKCM", 0.5).X)
    assert interpolated["genes"] == client.get("/genes").json()["genes"] == ufdn.metadata.genes

    assert_float32_equal(client.post("/embed", json=build_body(cells, model="vae")).json()["latent"], vae.embed(cells))


@pytest.mark.parametrize(
    ("options", "keywords"), [({"top": 5}, {"top": 5}), ({"only": ["tp53", "ACTB"]}, {"genes": ["TP53", "ACTB"]})]
)
def test_interpolate_returns_gene_subset_at_several_fractions(client, build_body, ufdn, held_out, options, keywords):
    mixture = {"GBM": 0.5, "LUAD": 0.5}
    actual = client.post("/interpolate", json=build_body(held_out, to=mixture, fractions=[0, 0.5, 1], **options)).json()
    expected = ufdn.journey(held_out, mixture, [0, 0.5, 1], **keywords)
    assert_float32_equal(actual["values"], expected.values)
    assert (actual["genes"], "change" in actual) == (expected.genes, "top" in options)


@pytest.mark.parametrize("convert", [np.float32, np.int64, np.asfortranarray, lambda values: values.astype(">f8")])
def test_npy_routes_accept_any_numeric_layout(client, encode_npy, ufdn, held_out, convert):
    content = encode_npy(convert(held_out[:, ufdn.metadata.genes].X.copy()))
    response = client.post("/npy/embed?units=counts", content=content)
    assert_float32_equal(np.load(io.BytesIO(response.content)), ufdn.embed(held_out))
    assert response.headers["oncolatent-model"] == UFDN_LABEL
    query = "units=counts&to=GBM=0.3,LUAD=0.7&fractions=0.2&fractions=1&only=TP53"
    actual = np.load(io.BytesIO(client.post(f"/npy/interpolate?{query}", content=content).content))
    assert_float32_equal(actual, ufdn.journey(held_out, {"GBM": 0.3, "LUAD": 0.7}, [0.2, 1], genes=["TP53"]).values)


def test_large_responses_are_chunked_and_complete(client, build_body, encode_npy, ufdn, held_out, monkeypatch):
    monkeypatch.setattr(responses, "_CHUNK_BYTES", 20_000)
    expected = ufdn.journey(held_out, "GBM", [0.5, 1]).values
    response = client.post("/interpolate", json=build_body(held_out, to="GBM", fractions=[0.5, 1]))
    assert "content-length" not in response.headers
    assert_float32_equal(response.json()["values"], expected)
    content = encode_npy(held_out[:, ufdn.metadata.genes].X)
    response = client.post("/npy/interpolate?units=counts&to=GBM", content=content)
    assert_float32_equal(np.load(io.BytesIO(response.content)), expected[1])


def test_large_request_is_processed_in_parallel_chunks(client, build_body, ufdn, held_out, monkeypatch):
    data = held_out[:, :9:-1].copy()
    expected = ufdn.journey(data, "GBM", [0.5, 1], top=300)
    monkeypatch.setattr(chunks, "VALUES_PER_CHUNK", 4 * len(ufdn.genes))
    actual = client.post("/interpolate", json=build_body(data, to="GBM", fractions=[0.5, 1], top=300)).json()
    assert (actual["genes"][:5], actual["source"]) == (expected.genes[:5], expected.sources)
    np.testing.assert_allclose(np.array(actual["values"])[..., :5], expected.values[..., :5], atol=1e-3)
    assert actual["coverage"] == expected.coverage.tolist() == [390 / 400] * data.n_obs
    data.X[-1] = 0
    reasons = client.post("/embed", json=build_body(data)).json()["unusable_reason"]
    assert np.flatnonzero(reasons).tolist() == [data.n_obs - 1]


def test_decode_and_cluster_match_library(client, build_body, ufdn, vae, held_out, cells):
    latent = ufdn.embed(held_out).to_numpy()
    decoded = client.post("/decode", json={"latent": latent.tolist(), "to": "GBM"}).json()
    assert_float32_equal(decoded["values"], ufdn.decode(latent, "GBM").X)
    latent = vae.embed(cells).to_numpy()
    decoded = client.post("/decode", json={"latent": latent.tolist(), "model": "vae"}).json()
    assert_float32_equal(decoded["values"], vae.decode(latent).X)
    assert client.post("/cluster", json=build_body(cells, model="vae")).json()["cluster"] == cluster(latent).tolist()


def test_training_sample_is_its_own_nearest_neighbor(client, build_body, ufdn, training_samples):
    actual = client.post("/neighbours", json=build_body(training_samples, count=3)).json()
    expected = find_training_neighbors(ufdn, training_samples, 3)
    assert [row[0] for row in actual["neighbour"]] == training_samples.obs_names.tolist()
    assert np.ravel(actual["distance"]).tolist() == expected["distance"].tolist()
    assert (np.diff(actual["distance"]) >= 0).all() and np.max(actual["distance"], axis=0)[0] < 1e-3


def test_file_downloads_contain_the_json_results(client, build_body, ufdn, held_out):
    response = client.post("/classify", json=build_body(held_out[:2], samples=["=1+1", "b"], format="csv"))
    assert pd.read_csv(io.StringIO(response.text))["sample"].tolist() == ["'=1+1", "b"]
    assert response.headers["content-type"] == "text/csv"
    assert response.headers["content-disposition"] == 'attachment; filename="classify.csv"'
    response = client.post("/interpolate", json=build_body(held_out[:2], to="GBM", fractions=[0, 1], format="h5ad"))
    actual = anndata.read_h5ad(io.BytesIO(response.content))
    assert actual.obs_names.tolist() == ["0@0", "1@0", "0@1", "1@1"] and actual.uns["units"] == "log2-counts"
    assert_float32_equal(actual.X[2:], ufdn.interpolate(held_out[:2].copy(), "GBM").X)


def test_models_route_describes_models_and_limits(client, ufdn, vae):
    actual = client.get("/models").json()
    assert actual["model"] == UFDN_LABEL and actual["limits"]["body_mib"] == 256
    assert [(model["kind"], model["genes"], model["cohorts"]) for model in actual["models"]] == [
        ("ufdn", len(ufdn.genes), ufdn.cohorts),
        ("vae", len(vae.genes), []),
    ]
    assert [model["cohort_names"] for model in actual["models"]] == [ufdn.cohort_names, {}]


def test_examples_are_valid_input(client, ufdn):
    def fetch_example_body(**query):
        example = client.get("/example", params=query).json()
        return {name: example[name] for name in ("genes", "values", "units", "samples", "model")}

    assert client.post("/classify", json=fetch_example_body()).json()["cohort"] == ufdn.cohorts
    assert set(client.post("/classify", json=fetch_example_body(cohort="GBM")).json()["cohort"]) == {"GBM"}
    assert len(set(client.post("/cluster", json=fetch_example_body(model="vae")).json()["cluster"])) > 1


def test_page_routes_anchor_samples_and_paths_on_training_map(client, build_body, ufdn, held_out):
    tumors = held_out[held_out.obs_names.str.endswith("01A")].copy()
    explored = client.post("/upload/explore", files={"file": ("a.csv", tumors.to_df().to_csv())}).json()
    map_cohorts = np.array(client.get("/map").json()["cohort"])
    assert explored["cohort"] == map_cohorts[explored["anchors"]][:, 0].tolist() == tumors.obs["cohort"].tolist()
    profiles = [np.frombuffer(base64.b64decode(row), "<f4") for row in explored["profiles"]]
    assert_float32_equal(profiles, ufdn.preprocess(tumors))

    sample = tumors[tumors.obs["cohort"] == "SKCM"][:1].copy()
    path = client.post("/journey", json=build_body(sample, to="GBM", steps=4, top=6)).json()
    assert [path["cohort"][0], path["cohort"][-1]] == map_cohorts[path["anchors"]][:, 0].tolist() == ["SKCM", "GBM"]
    assert path["progress"][0] == 0 and (np.diff(path["progress"]) > 0).all()
    expected = ufdn.journey(sample, "GBM", [0, 0.25, 0.5, 0.75, 1], top=6)
    assert path["genes"] == expected.genes
    assert_float32_equal(path["values"], expected.values[:, 0])
