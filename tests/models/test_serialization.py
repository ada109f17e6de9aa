import json
import shutil
from pathlib import Path

import pytest

import oncolatent
from oncolatent import InputError
from oncolatent.models.serialization import write_model_directory


@pytest.fixture
def model_directory(model_directories, tmp_path):
    return shutil.copytree(model_directories / "ufdn", tmp_path / "model")


def update_metadata(model_directory, fields):
    path = model_directory / "model.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


def test_loaded_model_gives_identical_outputs(model_directories, ufdn, vae, held_out, cells):
    assert oncolatent.load(model_directories / "ufdn").classify(held_out).equals(ufdn.classify(held_out))
    assert oncolatent.load(model_directories / "vae").embed(cells).equals(vae.embed(cells))
    assert {path.name for path in (model_directories / "ufdn").iterdir()} == {"model.json", "weights.safetensors"}


def test_loaded_model_has_identical_config(model_directories, ufdn, vae):
    assert oncolatent.load(model_directories / "ufdn").config == ufdn.config
    assert oncolatent.load(model_directories / "vae").config == vae.config


def test_save_replaces_model_but_not_user_files(model_directory, vae):
    vae.save(model_directory)
    assert isinstance(oncolatent.load(model_directory), oncolatent.VAE)
    (model_directory / "notes.txt").write_text("user content")
    with pytest.raises(InputError, match="contains other files"):
        vae.save(model_directory)
    assert (model_directory / "notes.txt").read_text() == "user content"


@pytest.mark.parametrize("name", ["model.json", "weights.safetensors"])
def test_truncated_file_is_rejected(model_directory, name):
    (model_directory / name).write_bytes((model_directory / name).read_bytes()[:-20])
    with pytest.raises(InputError, match=f"{name} is corrupt"):
        oncolatent.load(model_directory)


def test_later_format_version_requires_upgrade(model_directory):
    update_metadata(model_directory, {"format_version": 99, "novelty": 1})
    with pytest.raises(InputError, match="Upgrade"):
        oncolatent.load(model_directory)


def test_unknown_kind_requires_upgrade(model_directory):
    update_metadata(model_directory, {"kind": "transformer"})
    with pytest.raises(InputError, match=r"Unknown model kind 'transformer'.*Upgrade"):
        oncolatent.load(model_directory)


def test_invalid_configuration_is_rejected(model_directory, ufdn):
    metadata = ufdn.metadata.model_copy(update={"configuration": ufdn.metadata.configuration | {"steps": "many"}})
    write_model_directory(model_directory, metadata, ufdn.arrays)
    with pytest.raises(InputError, match="corrupt at the key 'steps'"):
        oncolatent.load(model_directory)


@pytest.mark.parametrize("key", ["cohorts", "genes", "training_samples"])
def test_reordered_names_are_rejected(model_directory, ufdn, key):
    update_metadata(model_directory, {key: getattr(ufdn.metadata, key)[::-1]})
    with pytest.raises(InputError, match="changed after the model was saved"):
        oncolatent.load(model_directory)


def test_reordered_cohorts_of_format1_model_are_rejected(tmp_path):
    model_directory = shutil.copytree(Path(__file__).with_name("format1") / "ufdn", tmp_path / "model")
    update_metadata(model_directory, {"cohorts": ["SIM2", "SIM1"]})
    with pytest.raises(InputError, match="changed after the model was saved"):
        oncolatent.load(model_directory)


def test_checksum_ignores_whitespace(model_directory, ufdn):
    update_metadata(model_directory, {})
    assert oncolatent.load(model_directory).cohorts == ufdn.cohorts


def test_save_rejects_files_of_another_tool_with_the_same_names(model_directory, vae):
    (model_directory / "model.json").write_text('{"format": "layers-model"}')
    with pytest.raises(InputError, match="contains other files"):
        vae.save(model_directory)
    assert (model_directory / "model.json").read_text() == '{"format": "layers-model"}'
