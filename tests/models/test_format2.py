"""format2/ has a small model without stored samples, with its outputs when it was saved. Never regenerate them."""

from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

import oncolatent
from oncolatent.data.simulation import simulate_bulk

MODEL_DIRECTORY = Path(__file__).with_name("format2")
PREDICTION_COLUMNS = ["candidate_1_probability", "candidate_2_probability", "status_probability", "atypicality"]


def test_stored_ufdn_gives_recorded_outputs():
    model = oncolatent.load(MODEL_DIRECTORY / "ufdn")
    samples = simulate_bulk(cohort_count=2, patient_count=18, gene_count=60)[::7].copy()
    outputs = {
        "embedding": model.embed(samples),
        "interpolation": model.interpolate(samples, "SIM2", fraction=0.5).X,
        "predictions": model.classify(samples)[PREDICTION_COLUMNS],
    }
    for name, expected in load_file(MODEL_DIRECTORY / "outputs.safetensors").items():
        np.testing.assert_allclose(outputs[name], expected, atol=1e-3, err_msg=name)


def test_stored_classifier_takes_no_constant_from_defaults():
    config = oncolatent.load(MODEL_DIRECTORY / "ufdn").config.classifier
    assert config.model_fields_set == type(config).model_fields.keys()
