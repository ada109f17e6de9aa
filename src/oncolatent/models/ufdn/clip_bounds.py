"""The bounds of the paper preset's linear input. Training and inference share them, so this imports only NumPy."""

from dataclasses import dataclass

import numpy as np

from oncolatent.models.dense import RecordSchema


@dataclass(frozen=True)
class ClipBounds:
    """Each gene's range of linear values in training, after outliers were clipped."""

    minimum: np.ndarray
    maximum: np.ndarray


CLIP_BOUNDS_SCHEMA = RecordSchema(ClipBounds, {"minimum": "clip.low", "maximum": "clip.high"})
