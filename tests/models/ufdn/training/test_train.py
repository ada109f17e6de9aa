import numpy as np
import pytest
import torch
from scipy import sparse

import oncolatent
from oncolatent import InputError
from oncolatent.data.simulation import simulate_bulk
from oncolatent.models.training.config import PRESETS


@pytest.mark.parametrize("preset", PRESETS)
def test_seed_determines_model_regardless_of_gene_order_and_sparsity(bulk, preset):
    shuffled = bulk[:, np.random.default_rng(0).permutation(bulk.n_vars)].copy()
    shuffled.X = sparse.csr_matrix(shuffled.X)
    rng_state, original_values = torch.get_rng_state(), bulk.X.copy()
    latent, same_seed_latent, other_seed_latent = (
        oncolatent.train_ufdn(data, seed, preset, steps=5).embed(bulk)
        for data, seed in ((bulk, 1), (shuffled, 1), (bulk, 2))
    )
    assert latent.equals(same_seed_latent) and not latent.equals(other_seed_latent)
    assert torch.equal(torch.get_rng_state(), rng_state)
    np.testing.assert_array_equal(bulk.X, original_values)


def test_paper_preset_fuses_input_scaling_into_layers(bulk):
    model = oncolatent.train_ufdn(bulk, preset="paper", steps=1_200)
    losses = model.metadata.losses["reconstruction"]
    assert losses[-1] < losses[0] / 2
    real, decoded = (np.exp2(values) for values in (model.preprocess(bulk), model.reconstruct(bulk).X))
    gene_ranges = model.arrays["clip.high"] - model.arrays["clip.low"]
    assert np.mean(((real - decoded) / gene_ranges) ** 2) < 1.5 * losses[-1]


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize(("sample_count", "patient_count"), [(57, 48), (225, 192)])
def test_training_accepts_single_sample_cohort_and_batch_remainder(preset, sample_count, patient_count):
    data = simulate_bulk(cohort_count=2, patient_count=patient_count, gene_count=50)[:sample_count].copy()
    model = oncolatent.train_ufdn(data, preset=preset, steps=3)
    assert np.isfinite(model.interpolate(data, "SIM2").X).all()


@pytest.mark.parametrize(
    ("edit_obs", "message"),
    [
        (lambda obs: obs.drop(columns="cohort"), "no 'cohort' label. Provide a table"),
        (lambda obs: obs.assign(cohort="gbm"), "at least two cohorts"),
        (lambda obs: obs.assign(cohort=[None, *obs["cohort"][1:]]), "no 'cohort' label: 'TCGA-00-0000-01A'"),
        (lambda obs: obs.assign(status="alive"), "must be 'tumor' or 'normal', not 'alive'"),
    ],
)
def test_training_rejects_invalid_labels(bulk, edit_obs, message):
    bulk.obs = edit_obs(bulk.obs)
    with pytest.raises(InputError, match=message):
        oncolatent.train_ufdn(bulk)
