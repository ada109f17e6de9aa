"""A saved UFDN's outputs depend on its saved configuration, and never on the current defaults."""

from pathlib import Path

import numpy as np
import pytest
from pydantic import create_model

import oncolatent
from oncolatent import UFDN, InputError
from oncolatent.data.simulation import simulate_bulk
from oncolatent.models.training.config import PRESETS, TrainingConfig
from oncolatent.models.ufdn.config import UfdnConfig, create_ufdn_config

FORMAT1_DIRECTORY = Path(__file__).parents[1] / "format1" / "ufdn"

# A value other than the default, for each constant that applies at inference.
INFERENCE_OVERRIDES = {
    "leaky_relu_slope": 0.1,
    "output_headroom_log2": -1.0,
    "ood_min_profile_sd": 1e3,
    "novelty_min_squared_error": 1e9,
    "transport_sd_floor": 1.0,
    "transport_residual_fraction": 0.9,
    "transport_max_gain": 0.5,
    "transport_max_centroid_fraction": 0.01,
    "transport_projection_iterations": 0,
    "offset_min_samples": 1_000,
    "offset_min_agreement": 1.1,
}


@pytest.fixture(scope="module")
def samples():
    """The training samples of the format-1 model."""
    return simulate_bulk(cohort_count=2, patient_count=18, gene_count=60)


@pytest.fixture(scope="module", params=["format1", "current"])
def model_directory(request, samples, tmp_path_factory):
    if request.param == "format1":
        return FORMAT1_DIRECTORY
    directory = tmp_path_factory.mktemp("config") / "ufdn"
    oncolatent.train_ufdn(samples, steps=20).save(directory)
    return directory


def compute_outputs(model, samples):
    """Return the outputs of inference as one vector. A rejected alignment contributes no values."""
    outputs = [model.embed(samples), model.classify(samples)["atypicality"]]
    outputs.append(model.interpolate(samples, "SIM2", source="SIM1").X)
    try:
        outputs.append(model.align(samples, "SIM1").X)
    except InputError as error:
        assert "do not align" in str(error)
    return np.concatenate([np.ravel(output) for output in outputs])


def test_edited_defaults_do_not_change_outputs_of_saved_model(model_directory, samples, monkeypatch):
    expected = compute_outputs(oncolatent.load(model_directory), samples)
    edited_fields = {name: (type(value), value) for name, value in INFERENCE_OVERRIDES.items()}
    edited_class = create_model("EditedConfig", __base__=UfdnConfig, **edited_fields)
    monkeypatch.setattr(UFDN, "config_class", edited_class)
    model = oncolatent.load(model_directory)
    assert isinstance(model.config, edited_class)
    np.testing.assert_array_equal(compute_outputs(model, samples), expected)


@pytest.mark.parametrize("key", INFERENCE_OVERRIDES)
def test_inference_reads_constant_from_saved_configuration(model_directory, samples, key):
    model = oncolatent.load(model_directory)
    if key == "novelty_min_squared_error":
        model = oncolatent.load(FORMAT1_DIRECTORY)
    configuration = model.metadata.configuration | {key: INFERENCE_OVERRIDES[key]}
    edited_model = UFDN(model.metadata.model_copy(update={"configuration": configuration}), model.arrays)
    assert not np.array_equal(compute_outputs(edited_model, samples), compute_outputs(model, samples))


def test_format1_model_takes_no_ufdn_field_from_defaults():
    ufdn_fields = UfdnConfig.model_fields.keys() - TrainingConfig.model_fields.keys()
    assert ufdn_fields <= oncolatent.load(FORMAT1_DIRECTORY).config.model_fields_set


@pytest.mark.parametrize("preset", PRESETS)
def test_saved_model_stores_complete_configuration(samples, tmp_path, preset):
    oncolatent.train_ufdn(samples, preset=preset, steps=2).save(tmp_path / "ufdn")
    model = oncolatent.load(tmp_path / "ufdn")
    assert len(model.metadata.configuration) == len(UfdnConfig.model_fields)
    assert model.config == create_ufdn_config(preset, samples.n_obs, cohort_count=2, steps=2)
