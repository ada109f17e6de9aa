"""The VAE's training configuration, its presets, and the options that override them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, ClassVar, Literal

from pydantic import Field

from oncolatent.errors import InputError, format_names
from oncolatent.models.training.config import TrainingConfig

Likelihood = Literal["negative-binomial", "censored-gaussian", "gaussian", "student", "binary"]

GENE_SELECTIONS = ("variance", "mean", "cv", "entropy")
OUTPUT_ACTIVATIONS = ("sigmoid", "relu")
PAPER_HIDDEN_SIZES = {1: (1024,), 3: (1024, 512, 256), 5: (1024, 512, 256, 128, 64)}
"""The hidden sizes of the paper's variants, by their number of layers."""


class VaeConfig(TrainingConfig):
    """The constants that define a VAE. `build_vae_config` sets the fields that depend on the preset or the data."""

    FORMAT1_VALUES: ClassVar[Mapping[str, Any]] = MappingProxyType(
        {
            **TrainingConfig.FORMAT1_VALUES,
            "relative": False,
            "output": None,
            "noise_sd": 1.0,
            "jitter": 0.0,
            "max_training_cells": 25_000,
            "min_cells_per_batch": 10,
        }
    )

    # Training cells
    batch_column: str | None = Field(validation_alias="batch", serialization_alias="batch")
    """The `obs` column whose effect is removed."""
    max_training_cells: int
    """A larger dataset is subsampled to this size."""
    min_cells_per_batch: int
    """The number of cells of each batch that the subsample includes first."""

    # Gene selection and normalization
    gene_count: int = Field(validation_alias="genes", serialization_alias="genes")
    """The number of genes to select. A saved model has the number that was selected."""
    gene_selection: str = Field(validation_alias="selection", serialization_alias="selection")
    """One of GENE_SELECTIONS, or "list" in a model that was trained on a list of genes."""
    entropy_bin_count: int = 100
    normalization_gene_count: int = 1_000
    """The number of highly expressed genes that are added to a small selection, to estimate the library size."""
    normalization_cell_count: int = 500
    """The maximum number of cells from which the target library size is estimated."""
    median_detected_value: float = 2.0
    """The normalized linear value of a cell's median detected gene."""
    subtract_cell_mean: bool = Field(validation_alias="relative", serialization_alias="relative")
    """Always False in the default preset, whose library size trend includes the mean."""

    # Batch correction (default preset)
    correction_component_count: int = 20
    correction_iterations: int = 8
    correction_max_clusters: int = 12
    correction_cells_per_cluster: int = 50
    correction_ridge_weight: float = 0.02
    """Shrinks the offsets toward the batch means, to which batches without a common cluster fall back."""

    # Denoised PCA (default preset)
    pca_max_components: int = 50
    pca_leading_components: int = 3
    """The number of components that are always kept, and whose scores define the scale."""
    pca_variance_floor_fraction: float = 0.5
    """The fraction of the median variance that is added to each gene's variance before weighting."""
    pca_max_norm_ratio: float = 1.5
    """A cell whose norm exceeds this multiple of the median norm is downweighted."""
    pca_min_cell_weight: float = 0.1
    pca_min_shrinkage_factor: float = 0.3
    pca_noise_shrinkage_factor: float = 0.1
    """The factor of a component below the noise level that is kept only to reach `latent_dim`."""
    pca_copy_number_noise_ratio: float = 2.0
    """For copy number, singular values are never capped below this multiple of the noise level."""
    trend_max_knots: int = 5
    trend_genes_per_knot: int = 50

    # Networks
    hidden_sizes: tuple[int, ...] = Field(validation_alias="hidden", serialization_alias="hidden")
    latent_dim: int
    output_activation: str | None = Field(validation_alias="output", serialization_alias="output")
    """One of OUTPUT_ACTIVATIONS in the paper preset."""
    noise_sd: float
    """The standard deviation of the noise in the reparameterized latent draw."""
    initial_log_variance: float = -4.0

    # Likelihood
    likelihood: Likelihood
    min_dispersion: float = 0.05
    max_dispersion: float = 10.0
    student_degrees_of_freedom: int = 4
    min_residual_scale: float = 0.3
    """In units of a gene's scale. Without it, a gene that is fitted exactly would have an unbounded likelihood."""
    gene_variance_floor_divisor: float = 10.0
    """The mean variance of all genes, divided by this, is added to each gene's variance to give its scale."""

    # Loss (default preset)
    elbo_loss_weight: float = 0.3
    anchor_loss_weight: float = 0.3
    neighbor_loss_weight: float = 0.3
    neighbor_bandwidth: float = 1 / 3
    """The latent distance at which the neighbor loss's kernel falls to one half."""
    neighbor_count_factor: float = 0.7
    """The number of neighbors is this multiple of the square root of the number of cells, within the bounds below."""
    min_neighbors: int = 2
    max_neighbors: int = 20
    neighbor_scale_gain: float = 5.0
    """How strongly variance outside the first `latent_dim` components favors the neighbor over the anchor loss."""
    reference_cell_count: int = 500
    """Above this number of cells, the input noise decreases and the neighbor loss increases."""
    input_noise_scale: float = Field(validation_alias="jitter", serialization_alias="jitter")
    """The scale of the noise that is added to the encoder's input, in units of a leading component's SD."""
    input_noise_exponent: float = -1 / 7
    """The power of the number of cells in the input noise SD: the rate of a kernel bandwidth in three dimensions."""
    leading_input_noise_factor: float = 0.5
    """Reduces the noise on the first `latent_dim` components, where it would merge groups that PCA separates."""
    decoded_cell_count: int = 32
    """The cells of a minibatch that are decoded. Decoding dominates the cost, and the other losses need more cells."""

    # Optimization
    learning_rate: float
    batch_size: int
    rmsprop_alpha: float = 0.9
    rmsprop_epsilon: float = 1e-7
    max_gradient_norm: float = 2.0
    output_margin: float = 1e-7
    """With the three fields above, for the paper preset: the decoder's output is clamped this far inside [0, 1]."""

    # Restarts
    restart_count: int = Field(validation_alias="restarts", serialization_alias="restarts")
    restart_cluster_count: int = 6
    """The restart with the highest silhouette score under this many k-means clusters is kept."""
    restart_max_cells: int = 5_000
    """The maximum number of cells on which the silhouette score is computed."""

    @property
    def is_paper(self) -> bool:
        return self.likelihood == "binary"

    @property
    def is_copy_number(self) -> bool:
        """Whether the default preset is trained on copy number bins."""
        return self.likelihood == "student"


@dataclass(frozen=True, kw_only=True)
class VaeOptions:
    """The settings that are chosen before the data is inspected. None selects the preset's value."""

    batch_column: str | None = None
    latent_dim: int = 3
    steps: int | None = None
    gene_count: int | None = None
    gene_selection: str | None = None
    subtract_cell_mean: bool = False
    layer_count: int | None = None
    output_activation: str | None = None
    noise_sd: float = 1.0
    restart_count: int | None = None
    max_training_cells: int = 25_000
    min_cells_per_batch: int = 10

    def validate(self, preset: str) -> None:
        """Raise InputError if an option is out of range, or does not apply to `preset`."""
        for description, value, minimum, maximum in (
            ("latent size", self.latent_dim, 1, 256),
            ("number of genes", self.gene_count, 2, 100_000),
            ("noise SD", self.noise_sd, 0, 10),
            ("number of restarts", self.restart_count, 1, 100),
        ):
            if value is not None and not minimum <= value <= maximum:
                raise InputError(f"The {description} must be between {minimum} and {maximum:,}, not {value}.")
        for description, choice, choices in (
            ("gene selection", self.gene_selection, GENE_SELECTIONS),
            ("number of layers", self.layer_count, tuple(PAPER_HIDDEN_SIZES)),
            ("output activation", self.output_activation, OUTPUT_ACTIVATIONS),
        ):
            if choice is not None and choice not in choices:
                raise InputError(f"Unknown {description} {choice!r}. Choose one of {format_names(choices)}.")
        if preset != "paper" and (self.layer_count or self.output_activation):
            raise InputError(
                f"The number of layers and the output activation apply only to the preset 'paper', not {preset!r}."
            )


def build_vae_config(
    preset: str, cell_count: int, likelihood: Likelihood, options: VaeOptions | None = None
) -> VaeConfig:
    """Apply `options` to `preset`. `likelihood` is the one that suits the data; the paper preset ignores it."""
    options = options or VaeOptions()
    options.validate(preset)
    common_fields: dict[str, Any] = {
        "batch_column": options.batch_column,
        "max_training_cells": options.max_training_cells,
        "min_cells_per_batch": options.min_cells_per_batch,
        "latent_dim": options.latent_dim,
        "noise_sd": options.noise_sd,
    }
    if preset == "paper":
        epoch_count, batch_size = 5, 50
        return VaeConfig(
            steps=options.steps or epoch_count * math.ceil(cell_count / batch_size),
            gene_count=options.gene_count or 5_000,
            gene_selection=options.gene_selection or "mean",
            subtract_cell_mean=options.subtract_cell_mean,
            hidden_sizes=PAPER_HIDDEN_SIZES[options.layer_count or 3],
            output_activation=options.output_activation or "sigmoid",
            likelihood="binary",
            input_noise_scale=0.0,
            learning_rate=1e-4,
            batch_size=min(batch_size, cell_count),
            restart_count=options.restart_count or 5,
            **common_fields,
        )
    is_copy_number = likelihood == "student"
    return VaeConfig(
        steps=options.steps or min(max(cell_count // 2, 300), 1_500 + cell_count // 25),
        gene_count=options.gene_count or (25_000 if is_copy_number else 4_000),
        gene_selection=options.gene_selection or "variance",
        subtract_cell_mean=False,
        hidden_sizes=(58 + 2 * options.latent_dim,) * 2,
        output_activation=None,
        likelihood=likelihood,
        # Less noise for copy number, so that clones that differ by one small event stay separate.
        input_noise_scale=0.3 if is_copy_number else 1.0,
        learning_rate=5e-3,
        batch_size=min(128, cell_count),
        restart_count=options.restart_count or 1,
        **common_fields,
    )
