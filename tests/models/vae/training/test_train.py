from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

import oncolatent
from oncolatent.models.dense import unpack_layers
from oncolatent.models.vae.config import VaeOptions
from oncolatent.models.vae.training import train


def compute_knn_accuracy(latent, labels):
    return cross_val_score(KNeighborsClassifier(), latent, labels).mean()


def get_encoder_sizes(model):
    return [len(layer.bias) for layer in unpack_layers(model.arrays, "encoder")]


def add_plate_effect(cells, is_second_plate, rng):
    fold_changes = np.exp2(rng.normal(0, 0.8, cells.n_vars))
    cells.X = rng.poisson(cells.X * np.where(is_second_plate[:, None], fold_changes, 1))
    cells.obs["plate"] = is_second_plate


def test_embedding_separates_populations(vae, cells):
    latent = vae.embed(cells)
    assert latent.shape == (240, 3)
    assert compute_knn_accuracy(latent, cells.obs["population"]) > 0.9


def test_sparse_and_dense_input_give_identical_model(vae, cells):
    cells.X = sparse.csc_matrix(cells.X)
    assert oncolatent.train_vae(cells).embed(cells).equals(vae.embed(cells))


@pytest.mark.parametrize(
    ("units", "convert", "likelihood"),
    [
        ("counts", lambda counts: counts, "negative-binomial"),
        ("log2-tpm", lambda counts: np.log2(1 + 1e6 * counts / counts.sum(1, keepdims=True)), "censored-gaussian"),
        ("relative", lambda counts: np.log2(1 + counts) - np.log2(1 + counts).mean(1, keepdims=True), "gaussian"),
    ],
)
def test_likelihood_matches_units_and_decodes_population_means(cells, units, convert, likelihood):
    cells.X, cells.uns["units"] = convert(cells.X), units
    model = oncolatent.train_vae(cells)
    assert model.metadata.configuration["likelihood"] == likelihood
    latent, population = model.embed(cells), cells.obs["population"].to_numpy()
    assert adjusted_rand_score(population, oncolatent.cluster(latent)) > 0.9

    def center_population_means(values):
        means = pd.DataFrame(values).groupby(population).mean()
        return (means - means.mean()).to_numpy().ravel()

    decoded, expected = (
        center_population_means(model.decode(latent).X),
        center_population_means(model.preprocess(cells)),
    )
    assert np.corrcoef(decoded, expected)[0, 1] > 0.8


def test_clones_are_recovered_despite_doubled_ploidy_calls(clones):
    clones.X[::9] *= 2
    model = oncolatent.train_vae(clones)
    latent = model.embed(clones)
    assert adjusted_rand_score(clones.obs["clone"], oncolatent.cluster(latent)) > 0.95
    decoded = model.decode(latent[1:9])
    assert decoded.uns["units"] == "copy-number"
    assert np.abs(decoded.X - clones[1:9, decoded.var_names].X).mean() < 0.3


@pytest.mark.parametrize(("cell_count", "latent_dim"), [(4, 3), (6, 10), (240, 1), (240, 80)])
def test_latent_size_is_independent_of_cell_count(cells, cell_count, latent_dim):
    latent = oncolatent.train_vae(cells[:cell_count].copy(), latent_dim=latent_dim, steps=10).embed(cells)
    assert latent.shape == (240, latent_dim)
    assert np.isfinite(latent).all(axis=None)


def test_batch_effect_is_removed_and_embedding_needs_no_batch(cells):
    rng = np.random.default_rng(0)
    plate = rng.random(cells.n_obs) < 0.5
    add_plate_effect(cells, plate, rng)
    uncorrected, corrected = oncolatent.train_vae(cells), oncolatent.train_vae(cells, batch="plate")
    del cells.obs["plate"]
    assert compute_knn_accuracy(corrected.embed(cells), plate) < 0.7
    assert compute_knn_accuracy(uncorrected.embed(cells), plate) > 0.9


def test_batch_correction_preserves_populations_confounded_with_batch(cells):
    rng, population = np.random.default_rng(0), cells.obs["population"]
    add_plate_effect(cells, rng.random(cells.n_obs) < np.where(population.isin(["P1", "P2"]), 0.85, 0.15), rng)
    latent = oncolatent.train_vae(cells, batch="plate").embed(cells)
    assert adjusted_rand_score(population, oncolatent.cluster(latent)) > 0.9


def test_cells_of_new_batch_embed_near_their_populations(cells):
    rng, plate = np.random.default_rng(0), np.arange(cells.n_obs) % 3
    cells.X = rng.poisson(cells.X * np.exp2(rng.normal(0, 0.6, (3, cells.n_vars)))[plate])
    cells.obs["plate"] = plate
    train_cells, test_cells = cells[plate < 2].copy(), cells[plate == 2].copy()
    model = oncolatent.train_vae(train_cells, batch="plate")
    classifier = KNeighborsClassifier().fit(model.embed(train_cells), train_cells.obs["population"])
    assert classifier.score(model.embed(test_cells), test_cells.obs["population"]) > 0.9


def test_subsample_of_large_dataset_includes_every_batch(cells, monkeypatch):
    monkeypatch.setattr(train, "VaeOptions", partial(VaeOptions, max_training_cells=100))
    cells.obs["plate"] = ["rare", *["common"] * 239]
    model = oncolatent.train_vae(cells, batch="plate")
    assert (model.metadata.sample_count, model.metadata.batches) == (100, ["common", "rare"])
    assert compute_knn_accuracy(model.embed(cells), cells.obs["population"]) > 0.9


def test_paper_preset_trains_on_one_cell_more_than_batch_size(cells):
    model = oncolatent.train_vae(cells[:51].copy(), preset="paper", latent_dim=2)
    assert get_encoder_sizes(model) == [1024, 512, 256, 2]
    assert model.metadata.losses["step"][-1] == 10
    assert np.isfinite(model.embed(cells)).all(axis=None)


@pytest.mark.parametrize(("layers", "expected_sizes"), [(1, [1024, 3]), (5, [1024, 512, 256, 128, 64, 3])])
def test_paper_variants_set_layer_sizes_and_subtract_cell_mean(cells, layers, expected_sizes):
    cells.X, cells.uns["units"] = np.log2(1 + cells.X), "relative"
    options = {"layers": layers, "output": "relu", "noise_sd": 0.5, "relative": True, "restarts": 2, "steps": 3}
    model = oncolatent.train_vae(cells, preset="paper", **options)
    assert get_encoder_sizes(model) == expected_sizes
    latent = model.embed(cells)
    cells.X += np.arange(cells.n_obs)[:, None] / 100
    np.testing.assert_allclose(model.embed(cells), latent, atol=1e-3)


def test_private_batch_names_are_not_stored(cells):
    del cells.uns["simulated"]
    cells.obs["patient"] = np.where(np.arange(cells.n_obs) % 2, "Ann", "Bob")
    assert oncolatent.train_vae(cells, batch="patient", steps=2).metadata.batches == ["batch 1", "batch 2"]


def test_microarray_intensities_are_rejected(cells):
    cells.X, cells.uns["units"] = np.log2(cells.X + 2), "log2-intensity"
    with pytest.raises(oncolatent.InputError, match="only for classification"):
        oncolatent.train_vae(cells)
