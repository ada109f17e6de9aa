"""The UFDN's encoder and generator in NumPy. Inputs and outputs are log2 values."""

import numpy as np

from oncolatent.data.chunks import iter_cache_sized_slices, iter_row_slices
from oncolatent.data.units import from_log2, to_log2
from oncolatent.models.dense import Arrays, Dense, apply_layers, unpack_layers
from oncolatent.models.preprocessing.imputer import IMPUTER_SCHEMA
from oncolatent.models.ufdn.clip_bounds import CLIP_BOUNDS_SCHEMA
from oncolatent.models.ufdn.config import UfdnConfig


class InferenceNetwork:
    def __init__(self, arrays: Arrays, config: UfdnConfig) -> None:
        self._encoder, self._generator = unpack_layers(arrays, "encoder"), unpack_layers(arrays, "generator")
        self._negative_slope = config.leaky_relu_slope
        cohort_count = len(self._generator[0].weight) - len(self._encoder[-1].bias)
        self.cohort_codes = np.eye(cohort_count, dtype=np.float32)
        self.max_values = IMPUTER_SCHEMA.unpack(arrays).maximum + config.output_headroom_log2
        # Networks that were not trained on principal components take and return clipped linear values.
        self._clip_bounds = None if config.component_count else CLIP_BOUNDS_SCHEMA.unpack(arrays)

    def encode(self, values: np.ndarray) -> np.ndarray:
        """Return the latent means of preprocessed `values` (samples × genes)."""
        if self._clip_bounds:
            values = np.clip(from_log2(values.copy()), self._clip_bounds.minimum, self._clip_bounds.maximum)
        return apply_layers(self._encoder, values, self._negative_slope)

    def generate(self, latent: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """Decode `latent` to values in [0, `max_values`]. `codes` has cohort weights, per sample or one row for all."""
        values = self._apply_generator(self._generator, latent, codes)
        if self._clip_bounds:
            values = to_log2(np.maximum(values, 0, out=values))
        for rows in iter_cache_sized_slices(*values.shape):
            chunk = values[rows]
            np.minimum(np.maximum(chunk, 0, out=chunk), self.max_values, out=chunk)
        return values

    def generate_projections(self, latent: np.ndarray, code: np.ndarray, components: np.ndarray) -> np.ndarray:
        """Approximate `generate(latent, code) @ components` for a cohort's code and components (genes × components).

        If the last layer returns log2 values, it is composed with `components`, so that no gene is computed. This
        omits the clipping, which affects genes that are silent in the cohort and have negligible loadings.
        """
        if self._clip_bounds:
            row_slices = iter_row_slices(len(latent), len(components))
            return np.vstack([self.generate(latent[rows], code) @ components for rows in row_slices])
        *hidden_layers, output_layer = self._generator
        projection_layer = output_layer.compose(Dense(components, np.zeros_like(components[0])))
        return self._apply_generator([*hidden_layers, projection_layer], latent, code)

    def _apply_generator(self, layers: list[Dense], latent: np.ndarray, codes: np.ndarray) -> np.ndarray:
        codes = np.broadcast_to(codes, (len(latent), len(self.cohort_codes)))
        return apply_layers(layers, np.hstack([latent, codes], dtype=np.float32), self._negative_slope)
