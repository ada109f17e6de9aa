"""The defaults of `Model`, for a subclass that implements only `_encode`."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import oncolatent
from oncolatent import InputError
from oncolatent.data import chunks
from oncolatent.models import kinds
from oncolatent.models.base import Model
from oncolatent.models.dense import pack_layers, unpack_layers
from oncolatent.models.preprocessing.array_input import ArrayInput
from oncolatent.models.preprocessing.imputer import IMPUTER_SCHEMA
from oncolatent.models.training.config import TrainingConfig


class LinearModel(Model):
    def _encode(self, values):
        return unpack_layers(self.arrays, "encoder")[0](values)


@pytest.fixture
def linear_model(vae):
    imputer = vae.preprocessor.imputer
    configuration = TrainingConfig(steps=1).to_stored()
    metadata = vae.metadata.model_copy(update={"kind": "linear", "configuration": configuration})
    return LinearModel(metadata, IMPUTER_SCHEMA.pack(imputer) | pack_layers(encoder=[imputer.projection]))


def test_registered_kind_is_saved_and_loaded(linear_model, cells, tmp_path, monkeypatch):
    kind = kinds.ModelKind(name="linear", registered_names={}, model_class=f"{__name__}:LinearModel", trainer="")
    monkeypatch.setitem(kinds.MODEL_KINDS, "linear", kind)
    linear_model.save(tmp_path / "model")
    assert oncolatent.load(tmp_path / "model").embed(cells).equals(linear_model.embed(cells))


def test_generated_examples_are_valid_input(linear_model):
    latent = linear_model.embed(linear_model.generate_examples())
    assert latent.shape == (240, linear_model.latent_dim)
    assert latent.attrs["coverage"] == 1
    with pytest.raises(InputError, match="has no cohorts"):
        linear_model.generate_examples("GBM")


def test_method_description_states_training_data(linear_model):
    text = linear_model.describe_method("Cells were clustered.")
    assert f"240 simulated samples and {len(linear_model.genes)} genes" in text
    assert text.endswith("preset 'default', seed 0). Cells were clustered.")


def test_decode_without_decoder_is_rejected(linear_model):
    with pytest.raises(InputError, match="has no decoder"):
        linear_model.decode(np.zeros((1, linear_model.latent_dim)))


def test_parallel_map_applies_only_to_copy(linear_model, cells, monkeypatch):
    monkeypatch.setattr(chunks, "VALUES_PER_CHUNK", 50_000)
    data = ArrayInput.from_values(cells.X, tuple(cells.var_names), "counts")
    chunk_counts = []

    with ThreadPoolExecutor(2) as executor:

        def map_in_threads(function, items):
            items = list(items)
            chunk_counts.append(len(items))
            return executor.map(function, items)

        latent = linear_model.with_parallel_map(map_in_threads).embed(data)
        assert latent.equals(linear_model.embed(data))
    assert len(chunk_counts) == 1
    assert chunk_counts[0] > 1
