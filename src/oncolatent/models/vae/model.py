"""The trained VAE."""

import numpy as np
import pandas as pd
from anndata import AnnData

from oncolatent.data.io.limits import check_matrix_size
from oncolatent.models.base import Model, validate_latent_vectors
from oncolatent.models.dense import apply_layers, unpack_layers
from oncolatent.models.vae.config import VaeConfig

TRAINING_GENE_MASK_KEY = "decoded_genes"
"""The key of the mask of the genes that the networks were trained on. A model without it was trained on all."""


class VAE(Model):
    """A variational autoencoder that embeds cells, by expression or copy number, in a few dimensions.

    `oncolatent.train_vae` and `oncolatent.load` return instances.
    """

    config_class = VaeConfig
    method_name = "variational autoencoder"
    config: VaeConfig

    def decode(self, latent: pd.DataFrame | np.ndarray) -> AnnData:
        """Return the expected profile of each latent vector, under a uniform mixture of the training batches.

        Parameters
        ----------
        latent : pandas.DataFrame or numpy.ndarray
            One row of `latent_dim` values for each cell, as `embed` returns.

        Returns
        -------
        AnnData
            Cells × the genes that the networks were trained on, in the units `uns["units"]`. Expression is on the
            model's normalized scale, and copy number is in copies. The paper preset gives unitless values in [0, 1].

        Raises
        ------
        InputError
            If `latent` has the wrong shape or a value that is not finite, or the result exceeds the size limit.
        """
        vectors, names = validate_latent_vectors(latent, self.latent_dim)
        decoder = unpack_layers(self.arrays, "decoder")
        check_matrix_size(len(vectors), len(decoder[-1].bias))
        batch_count = len(decoder[0].weight) - self.latent_dim
        inputs = np.pad(vectors, ((0, 0), (0, batch_count)), constant_values=1 / max(batch_count, 1))
        values = self._apply_output_activation(apply_layers(decoder, inputs))
        var = self.genes.table.loc[self.arrays.get(TRAINING_GENE_MASK_KEY, slice(None))].copy()
        units = "unitless" if self.config.is_paper else self.preprocessed_units
        uns = {"units": units, "simulated": self.metadata.simulated}
        return AnnData(values, obs=pd.DataFrame(index=names), var=var, uns=uns)

    def _encode(self, values: np.ndarray) -> np.ndarray:
        return apply_layers(unpack_layers(self.arrays, "encoder"), values)

    def _apply_output_activation(self, outputs: np.ndarray) -> np.ndarray:
        """Convert the outputs of the decoder's last layer to the units of `decode`."""
        values: np.ndarray
        if self.config.is_paper:
            # The sigmoid is written with tanh, which cannot overflow.
            values = outputs.clip(0, 1) if self.config.output_activation == "relu" else (1 + np.tanh(outputs / 2)) / 2
        elif self.config.likelihood == "negative-binomial":
            # From the natural log of the mean to log2(1 + mean).
            values = np.logaddexp2(0, outputs / np.float32(np.log(2)))
        elif self.preprocessed_units == "copy-number":
            values = self.metadata.normalizer.to_linear(outputs.clip(0))
        else:
            values = outputs if self.preprocessed_units == "relative" else outputs.clip(0)
        return values
