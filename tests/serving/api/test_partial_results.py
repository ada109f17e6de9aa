"""Unusable samples, data that can only be classified, and models without per-sample records."""

import io
import json

import anndata
import numpy as np
import pandas as pd
import pytest

from oncolatent.data.genes.lengths import GENE_LENGTHS_FILE_NAME
from oncolatent.lifecycle.workspace import Workspace
from oncolatent.serving.model_store import LoadedModel

IS_UNUSABLE = [False, True, False]


@pytest.fixture
def mixed_samples(ufdn, held_out):
    data = held_out[:3, ufdn.metadata.genes].copy()
    data.X[1] = 0
    return data


@pytest.mark.parametrize(
    ("path", "options", "field"),
    [("/embed", {}, "latent"), ("/interpolate", {"to": "GBM"}, "values"), ("/neighbours", {}, "distance")],
)
def test_unusable_sample_has_a_reason_and_no_values(client, build_body, mixed_samples, path, options, field):
    def post_samples(data, response_format):
        return client.post(path, json=build_body(data, format=response_format, **options))

    actual = post_samples(mixed_samples, "json").json()
    assert list(map(bool, actual["unusable_reason"])) == IS_UNUSABLE
    assert set(actual[field].pop(1)) == {None}
    np.testing.assert_allclose(actual[field], post_samples(mixed_samples[[0, 2]], "json").json()[field], atol=1e-4)
    table = pd.read_csv(io.StringIO(post_samples(mixed_samples, "csv").text), index_col=0)
    assert set(table["unusable_reason"].dropna().items()) == {(1, actual["unusable_reason"][1])}
    obs = anndata.read_h5ad(io.BytesIO(post_samples(mixed_samples, "h5ad").content)).obs
    assert set(obs.index[obs["unusable_reason"] != ""]) == {"1"}


@pytest.mark.parametrize("url", ["/npy/embed?units=counts", "/npy/interpolate?units=counts&to=GBM"])
def test_npy_response_lists_unusable_rows_in_a_bounded_header(client, encode_npy, mixed_samples, url):
    response = client.post(url, content=encode_npy(np.tile(mixed_samples.X, (20, 1))))
    assert np.isnan(np.load(io.BytesIO(response.content))).all(axis=1).tolist() == IS_UNUSABLE * 20
    header = json.loads(response.headers["oncolatent-unusable"])
    assert header["count"] == 20 and list(header["reasons"]) == [str(row) for row in range(1, 24, 3)]
    assert "oncolatent-unusable" not in client.post(url, content=encode_npy(mixed_samples.X[:1])).headers


def test_request_without_a_usable_sample_is_rejected(client, build_body, held_out):
    sample = held_out[:1].copy()
    sample.X = np.random.default_rng(0).permuted(sample.X, axis=1)
    for path, options in {
        "/embed": {},
        "/neighbours": {},
        "/interpolate": {"to": "GBM"},
        "/journey": {"to": "GBM"},
    }.items():
        response = client.post(path, json=build_body(sample, **options))
        assert response.status_code == 422 and response.json()["error"].startswith("1 of 1 samples cannot be used")


@pytest.mark.parametrize("response_format", ["json", "csv", "h5ad"])
def test_empty_cell_has_no_cluster(client, build_body, cells, response_format):
    cells.X[0] = 0
    response = client.post("/cluster", json=build_body(cells, model="vae", format=response_format))
    read_table = {"json": json.load, "csv": pd.read_csv, "h5ad": lambda file: anndata.read_h5ad(file).obs}
    clusters = read_table[response_format](io.BytesIO(response.content))["cluster"]
    assert np.flatnonzero(pd.isna(clusters)).tolist() == [0]


def test_tpm_is_classified_without_gene_lengths_and_embedded_with_them(client, build_body, ufdn, held_out):
    tumors = held_out[held_out.obs_names.str.endswith("01A")].copy()
    lengths = np.random.default_rng(0).integers(1_500, 3_000, tumors.n_vars)
    expected_latent = ufdn.embed(tumors)
    tumors.X = 1e3 * tumors.X / lengths
    explored = client.post("/upload/explore?units=fpkm", files={"file": ("a.csv", tumors.to_df().to_csv())}).json()
    assert explored["candidate_1"] == tumors.obs["cohort"].tolist()
    assert "length" in explored["unusable_reason"][0] and not any(explored["anchors"] + explored["profiles"])

    embedded = client.post("/embed", json=build_body(tumors, units="fpkm", lengths=lengths.tolist())).json()
    np.testing.assert_allclose(embedded["latent"], expected_latent, atol=1e-2)
    assert "1 lengths for 400 genes" in client.post("/embed", json=build_body(tumors, lengths=[1])).json()["error"]


def test_service_takes_gene_lengths_from_the_workspace(create_client, build_body, ufdn, held_out, tmp_path):
    lengths = pd.Series(np.random.default_rng(0).integers(500, 9_000, held_out.n_vars), held_out.var_names)
    annotation_directory = Workspace.from_path(tmp_path).annotation_directory
    annotation_directory.mkdir()
    lengths.rename_axis("symbol").to_frame("length").to_csv(annotation_directory / GENE_LENGTHS_FILE_NAME, sep="\t")
    body = build_body(held_out, units="fpkm", values=(1e3 * held_out.X / lengths.to_numpy()).tolist())
    latent = create_client(WORKSPACE=tmp_path).post("/embed", json=body).json()["latent"]
    np.testing.assert_allclose(latent, ufdn.embed(held_out), atol=1e-2)


def test_stripped_model_serves_neighbors_and_map_without_sample_names(
    create_client, build_body, ufdn, training_samples, tmp_path
):
    ufdn.strip_samples().save(tmp_path)
    client = create_client()
    client.app.state.runtime.model_store.activate_model(LoadedModel("oncolatent-ufdn/2", tmp_path))
    tumors = training_samples[training_samples.obs_names.str.endswith("01A")][::10].copy()
    neighbors = client.post("/neighbours", json=build_body(tumors, count=100)).json()
    assert [row[0] for row in neighbors["neighbour"]] == [f"average {cohort} tumor" for cohort in tumors.obs["cohort"]]
    assert np.min(neighbors["distance"]) > 0.01
    explored = client.post("/upload/explore", files={"file": ("a.csv", tumors.to_df().to_csv())}).json()
    map_cohorts = np.array(client.get("/map").json()["cohort"])
    assert map_cohorts[explored["anchors"]][:, 0].tolist() == tumors.obs["cohort"].tolist()
    assert not client.get("/models").json()["models"][0]["stores_samples"]
