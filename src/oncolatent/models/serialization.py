"""The model directory, which contains `model.json` and `weights.safetensors`."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import safetensors.numpy
from pydantic import BaseModel, ConfigDict, Field, field_validator

from oncolatent.atomic_write import check_replaceable, write_atomically
from oncolatent.data.normalization import LibrarySizeNormalizer
from oncolatent.errors import InputError
from oncolatent.models.dense import Arrays
from oncolatent.models.kinds import get_model_kind

FORMAT_VERSION = 2
"""Format 2 adds a checksum of `model.json`. Models of format 1 still load."""
METADATA_FILE_NAME = "model.json"
WEIGHTS_FILE_NAME = "weights.safetensors"

_METADATA_CHECKSUM_KEY = "metadata_sha256"
_METADATA_SIGNATURE = b'"oncolatent_version"'


class ModelMetadata(BaseModel):
    """The contents of `model.json`. A field is stored under its alias or else its name: to rename one, add an alias."""

    model_config = ConfigDict(frozen=True, extra="forbid", validate_by_name=True, serialize_by_alias=True)

    kind: str
    """A key of `MODEL_KINDS`."""
    oncolatent_version: str
    preset: str
    seed: int
    device: str
    configuration: dict[str, Any]
    """The training configuration as it was stored. `Model.config` is its parsed form."""
    units: str
    """The family of units that the model was trained on."""
    normalizer: LibrarySizeNormalizer = Field(validation_alias="depth", serialization_alias="depth")
    cohorts: list[str] = []
    batches: list[str] = []
    sample_count: int = Field(validation_alias="samples", serialization_alias="samples")
    simulated: bool
    data_digest: str
    """SHA-256 of the preprocessed training matrix."""
    release_digest: str | None = None
    """DVC's digest of the data release, if the pipeline trained the model."""
    metrics: dict[str, float] = {}
    losses: dict[str, list[float]]
    genes: list[str]
    training_samples: list[str] = []
    """Empty unless the model stores a record of each sample."""
    gene_identifiers: dict[str, list[str]]

    @field_validator("kind")
    @classmethod
    def _validate_kind(cls, kind: str) -> str:
        return get_model_kind(kind).name


def check_output_directory(directory: Path) -> None:
    """Raise InputError unless `directory` is writable, and absent, empty or a model directory."""
    check_replaceable(directory, (METADATA_FILE_NAME, WEIGHTS_FILE_NAME), METADATA_FILE_NAME, _METADATA_SIGNATURE)


def write_model_directory(directory: Path, metadata: ModelMetadata, arrays: Arrays) -> None:
    """Write a model to `directory` atomically."""
    check_output_directory(directory)
    weights = safetensors.numpy.save(arrays)
    fields = {"format_version": FORMAT_VERSION, "weights_sha256": hashlib.sha256(weights).hexdigest()}
    fields |= metadata.model_dump()
    document = json.dumps({_METADATA_CHECKSUM_KEY: _compute_checksum(fields)} | fields, indent=1)
    with write_atomically(directory) as temporary_directory:
        temporary_directory.mkdir()
        (temporary_directory / WEIGHTS_FILE_NAME).write_bytes(weights)
        (temporary_directory / METADATA_FILE_NAME).write_text(document, encoding="utf-8")


def read_weights_checksum(directory: Path) -> str:
    """Return the recorded SHA-256 of the weights, without validating `directory`."""
    return str(json.loads((directory / METADATA_FILE_NAME).read_bytes())["weights_sha256"])


def read_model_directory(directory: Path) -> tuple[ModelMetadata, Arrays]:
    """Return the metadata and arrays in `directory`, or raise InputError if a file is absent or corrupt."""
    for name in (METADATA_FILE_NAME, WEIGHTS_FILE_NAME):
        if not (directory / name).is_file():
            reason = f"it has no {name}" if directory.exists() else "it does not exist"
            raise InputError(f"{directory} is not a model directory: {reason}.")
    metadata, checksum = _read_metadata(directory)
    return metadata, _read_weights(directory, checksum)


def _read_metadata(directory: Path) -> tuple[ModelMetadata, str]:
    """Return the metadata and the expected checksum of the weights."""
    path = directory / METADATA_FILE_NAME
    try:
        fields = dict(json.loads(path.read_bytes()))
        version = fields["format_version"]
        if version not in (1, FORMAT_VERSION):
            raise InputError(
                f"{directory} has format version {version}, and this release reads versions up to {FORMAT_VERSION}. "
                "Upgrade oncolatent."
            )
        # Checked before validation, so that a kind from a later release is not reported as corruption.
        get_model_kind(fields["kind"])
        if version == 1:
            # Training has always sorted the cohorts, so another order would put the wrong names on the weights.
            is_intact = fields.get("cohorts", []) == sorted(fields.get("cohorts", []))
        else:
            is_intact = fields.pop(_METADATA_CHECKSUM_KEY) == _compute_checksum(fields)
        if not is_intact:
            raise InputError(f"{path} is corrupt: it was changed after the model was saved. Copy the model again.")
        del fields["format_version"]
        weights_checksum = fields.pop("weights_sha256")
        return ModelMetadata.model_validate(fields, by_name=False), weights_checksum
    except InputError:
        raise
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is corrupt, or was not written by oncolatent. Copy the model again.") from error


def _compute_checksum(fields: dict[str, Any]) -> str:
    """Return the SHA-256 of `fields` as JSON, which does not depend on the whitespace of the file."""
    return hashlib.sha256(json.dumps(fields).encode()).hexdigest()


def _read_weights(directory: Path, expected_checksum: str) -> Arrays:
    path = directory / WEIGHTS_FILE_NAME
    # The file is read twice, because holding its bytes together with its arrays would double the peak memory.
    with path.open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() != expected_checksum:
            raise InputError(f"{path} is corrupt: it does not match its checksum. Copy the model again.")
        arrays = safetensors.numpy.load_file(path, backend="pread")
        if not os.path.samestat(os.fstat(file.fileno()), path.stat()):
            raise InputError(f"{directory} was replaced while it was being read. Load it again.")
    return arrays
