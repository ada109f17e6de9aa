"""The optimized training step: its gradients, its fused layers, and its compatibility with a CUDA graph."""

import numpy as np
import pytest
import torch

from benchmarks.speed.reference_ufdn import ReferenceStep
from oncolatent.models.dense import apply_layers
from oncolatent.models.training import loop
from oncolatent.models.training.config import PRESETS
from oncolatent.models.ufdn.config import create_ufdn_config
from oncolatent.models.ufdn.training.fit import fuse_networks
from oncolatent.models.ufdn.training.networks import UfdnNetworks
from oncolatent.models.ufdn.training.step import LOSS_NAMES, UfdnStep, sample_batches

SAMPLE_COUNT, FEATURE_COUNT, COHORT_COUNT = 40, 30, 4
COHORT_INDICES = np.arange(SAMPLE_COUNT) % COHORT_COUNT


def create_step(preset, step_count=20_000, device="cpu"):
    torch.manual_seed(0)
    config = create_ufdn_config(preset, SAMPLE_COUNT, COHORT_COUNT, step_count)
    return UfdnStep(torch.rand(SAMPLE_COUNT, FEATURE_COUNT, device=device), COHORT_INDICES, config, seed=0)


def test_paper_step_gradients_match_reference_implementation():
    step, step_index = create_step("paper"), 5_000
    # Compare a second step, which would expose an in-place gradient that was not zeroed after the first.
    step(torch.tensor([0]))
    reference_networks = UfdnNetworks(FEATURE_COUNT, COHORT_COUNT, step.config)
    reference_networks.load_state_dict(step.networks.state_dict())
    for optimizer in step.optimizers:
        optimizer.state.clear()
    torch.manual_seed(1)
    step(torch.tensor([step_index]))

    torch.manual_seed(1)
    noise, mixing_weights = torch.randn(COHORT_COUNT, 100), torch.rand(COHORT_COUNT, 1)
    real, source_codes = step.features[step.sample_indices[step_index]], torch.eye(COHORT_COUNT)
    target_codes = source_codes[step.target_indices[step_index]]
    ReferenceStep(reference_networks)(real, source_codes, target_codes, noise, mixing_weights, warmup_fraction=0.5)
    for (name, actual), expected in zip(step.networks.named_parameters(), reference_networks.parameters(), strict=True):
        # The gradient of a bias that precedes batch norm is only rounding error.
        if name not in ("encoder.input_layer.bias", "generator.input_layer.bias"):
            assert (actual.grad - expected.grad).norm() <= 1e-4 * expected.grad.norm(), name


@pytest.mark.parametrize("preset", PRESETS)
def test_step_is_replayable_as_cuda_graph(assert_replayable, preset):
    assert_replayable(create_step(preset))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="requires a CUDA GPU")
def test_cuda_graph_losses_match_eager_losses(monkeypatch):
    device, loss_curves = torch.device("cuda"), []
    for run_steps in (loop._run_graph_steps, loop._run_eager_steps):
        monkeypatch.setattr(loop, "_run_graph_steps", run_steps)
        with loop.seed_torch(0, device):
            step = create_step("default", 50, device)
            loss_curves.append(loop.run_training_loop(step, 50, LOSS_NAMES, device)["reconstruction"])
    np.testing.assert_allclose(*loss_curves, rtol=0.1)


@pytest.mark.parametrize("preset", PRESETS)
def test_fused_numpy_layers_match_torch_networks(preset):
    step = create_step(preset)
    for step_index in range(5):
        step(torch.tensor([step_index]))
    networks, codes = step.networks.eval(), torch.eye(COHORT_COUNT)[COHORT_INDICES]
    with torch.no_grad():
        latent = networks.encoder(step.features)[:, :100]
        decoded = networks.generator(torch.cat([latent, step.config.code_scale * codes], dim=1))
    encoder, generator = fuse_networks(networks, step.config)
    np.testing.assert_allclose(apply_layers(encoder, step.features.numpy(), 0.2), latent, atol=1e-5)
    np.testing.assert_allclose(apply_layers(generator, np.hstack([latent, codes]), 0.2), decoded, atol=1e-5)


def test_paper_batch_has_one_sample_per_cohort_and_permuted_targets():
    config = create_ufdn_config("paper", SAMPLE_COUNT, COHORT_COUNT, 50)
    sample_indices, target_indices = sample_batches(COHORT_INDICES, config, np.random.default_rng(0))
    assert (COHORT_INDICES[sample_indices] == np.arange(COHORT_COUNT)).all()
    assert (np.sort(target_indices) == np.arange(COHORT_COUNT)).all()
    assert len(np.unique(target_indices, axis=0)) > 10
