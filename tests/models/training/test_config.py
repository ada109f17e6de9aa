"""Preprocessing takes its constants from the saved model, never from the current defaults."""

import numpy as np
import pytest
from pydantic import ValidationError, create_model

from oncolatent import UFDN
from oncolatent.models.training.config import TrainingConfig

# Each value changes the preprocessed values of `irregular_samples`.
EDITED_VALUES = {
    "min_coverage": 0.99,
    "imputer_iterations": 0,
    "zero_fill_min_fraction": 0.5,
    "zero_fill_min_reads": 10**9,
    "zero_fill_min_genes": 1_000,
    "zero_fill_min_correlation": 1.0,
    "empty_max_detected_ratio": 100.0,
}


@pytest.fixture
def irregular_samples(held_out):
    """Zero-filled samples, which pass through every stage of preprocessing."""
    held_out.X = 20 * held_out.X + 1
    held_out.X[:, ::12] = 0
    return held_out


def preprocess_with(model_class, ufdn, configuration, data):
    model = model_class(ufdn.metadata.model_copy(update={"configuration": configuration}), ufdn.arrays)
    return model.preprocessor.preprocess(data, "Testing").to_array()


def test_every_format1_value_is_tested():
    # The other constants apply only with gene lengths or to embedding, and are tested in tests/models/preprocessing.
    other_keys = ("length_bias", "rejects_rounded_tpm", "rounded_tpm", "min_measured_correlation")
    assert EDITED_VALUES.keys() == {key for key in TrainingConfig.FORMAT1_VALUES if not key.startswith(other_keys)}


@pytest.mark.parametrize("key", EDITED_VALUES)
def test_preprocessing_uses_saved_value(ufdn, irregular_samples, key):
    configuration = ufdn.metadata.configuration | {key: EDITED_VALUES[key]}
    actual = preprocess_with(UFDN, ufdn, configuration, irregular_samples)
    assert not np.array_equal(actual, ufdn.preprocess(irregular_samples))


@pytest.mark.parametrize("is_key_stored", [True, False])
def test_editing_defaults_does_not_change_saved_model(ufdn, irregular_samples, is_key_stored):
    fields = {key: (type(value), value) for key, value in EDITED_VALUES.items()}

    class EditedUfdn(UFDN):
        config_class = create_model("EditedConfig", __base__=UFDN.config_class, **fields)

    stored = ufdn.metadata.configuration
    configuration = {key: value for key, value in stored.items() if is_key_stored or key not in EDITED_VALUES}
    np.testing.assert_array_equal(
        preprocess_with(EditedUfdn, ufdn, configuration, irregular_samples), ufdn.preprocess(irregular_samples)
    )


def test_config_is_frozen_and_rejects_unknown_fields():
    with pytest.raises(ValidationError, match="frozen"):
        TrainingConfig(steps=1).steps = 2
    with pytest.raises(ValidationError, match="Extra inputs"):
        TrainingConfig(steps=1, epochs=2)
