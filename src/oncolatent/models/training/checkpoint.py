"""The state of an unfinished training run, from which an interrupted run resumes."""

import hashlib
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import torch

from oncolatent.atomic_write import check_writable, write_atomically
from oncolatent.errors import InputError

if TYPE_CHECKING:
    from oncolatent.models.training.config import TrainingConfig

SAVE_INTERVAL_SECONDS = 60.0

_FINGERPRINT_KEY = "oncolatent_checkpoint"


class Checkpoint:
    """A checkpoint file. It is resumed only with the same inputs, configuration, seed, device and torch version."""

    def __init__(self, path: Path, inputs: Sequence[torch.Tensor], config: "TrainingConfig", seed: int) -> None:
        settings = f"{config.model_dump_json()} {seed} {inputs[0].device.type} {torch.__version__}"
        digest = hashlib.sha256(settings.encode())
        for tensor in inputs:
            digest.update(tensor.cpu().contiguous().numpy().data)
        self.path = path
        self.fingerprint = digest.hexdigest()
        self._last_save_time = time.monotonic()

    def load(self) -> dict[str, torch.Tensor] | None:
        """Return the saved state, or None if the file is absent or has another fingerprint."""
        from safetensors import SafetensorError, safe_open
        from safetensors.torch import load_file

        check_writable(self.path)
        if not self.path.exists():
            return None
        try:
            with safe_open(self.path, "pt") as file:
                fingerprint = (file.metadata() or {})[_FINGERPRINT_KEY]
        except (SafetensorError, KeyError, OSError):
            raise InputError(f"{self.path} is not a training checkpoint. Specify another file, or delete it.") from None
        return load_file(self.path) if fingerprint == self.fingerprint else None

    def is_due(self) -> bool:
        """Return whether SAVE_INTERVAL_SECONDS have passed since the last save."""
        return time.monotonic() - self._last_save_time >= SAVE_INTERVAL_SECONDS

    def save(self, state: Mapping[str, torch.Tensor]) -> None:
        """Replace the file atomically with `state`."""
        from safetensors.torch import save

        with write_atomically(self.path) as temporary_path:
            temporary_path.write_bytes(save(dict(state), {_FINGERPRINT_KEY: self.fingerprint}))
        self._last_save_time = time.monotonic()
