import numpy as np
import pytest
import torch

from oncolatent.models.dense import apply_layers
from oncolatent.models.training.config import PRESETS
from oncolatent.models.vae.config import VaeOptions, build_vae_config
from oncolatent.models.vae.training.likelihoods import LocationScale
from oncolatent.models.vae.training.step import DefaultStep, PaperStep


def create_step(preset):
    torch.manual_seed(0)
    values, batch_codes = torch.rand(40, 30), torch.eye(4)[np.arange(40) % 4]
    config = build_vae_config(preset, 40, "censored-gaussian", VaeOptions(steps=100))
    if preset == "paper":
        return PaperStep(values, batch_codes, config, seed=0)
    return DefaultStep(values[:, :8], batch_codes, LocationScale(values, config), 5, config, seed=0)


@pytest.mark.parametrize("preset", PRESETS)
def test_step_is_replayable_as_cuda_graph(preset, assert_replayable):
    assert_replayable(create_step(preset))


def test_exported_encoder_matches_torch_encoder():
    step = create_step("paper")
    expected = step.networks.encoder(step.features)[:, :3].detach()
    encoder, _ = step.networks.export_layers()
    np.testing.assert_allclose(apply_layers(encoder, step.features.numpy()), expected, atol=1e-5)
