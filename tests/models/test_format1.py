"""Release 0.1.0 saved the small models in format1/, with its outputs for SAMPLES."""

from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import oncolatent
from oncolatent.data import simulation

MODEL_DIRECTORY = Path(__file__).with_name("format1")
EXPECTED_OUTPUTS = load_file(MODEL_DIRECTORY / "answers.safetensors")
SAMPLES = simulation.simulate_bulk(cohort_count=2, patient_count=18, gene_count=60)[::7].copy()


def test_stored_ufdn_gives_released_outputs():
    model = oncolatent.load(MODEL_DIRECTORY / "ufdn")
    outputs = {
        "ufdn": model.embed(SAMPLES),
        "moved": model.interpolate(SAMPLES, "SIM2", fraction=0.5).X,
        "calls": model.classify(SAMPLES)[["cohort_probability", "status_probability", "atypicality"]],
    }
    for name, output in outputs.items():
        np.testing.assert_allclose(output, EXPECTED_OUTPUTS[name], atol=1e-3, err_msg=name)


@pytest.mark.parametrize("name", ["vae", "paper_vae"])
def test_stored_vae_gives_released_embedding_and_supports_decoding_and_analysis(name):
    model = oncolatent.load(MODEL_DIRECTORY / name)
    latent = model.embed(SAMPLES)
    np.testing.assert_allclose(latent, EXPECTED_OUTPUTS[name], atol=1e-3)
    assert model.decode(latent).shape == (len(latent), len(model.genes))
    assert oncolatent.analyze_cells(model, SAMPLES).latent.equals(latent)
