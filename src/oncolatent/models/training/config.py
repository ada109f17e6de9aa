"""The base class of training configurations, and the options that all models share."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from oncolatent.errors import InputError, format_names

PRESETS = ("default", "paper")

_MAX_STEPS = 1_000_000
_MAX_SEED = 2**32 - 1


class FrozenConfig(BaseModel):
    """An immutable record that rejects unknown fields. A field is stored under its alias, or else its name."""

    model_config = ConfigDict(frozen=True, extra="forbid", validate_by_name=True, serialize_by_alias=True)


class LinearSchedule(FrozenConfig):
    """A loss weight that changes linearly from `start` to `end` over `steps` steps, and then stays constant."""

    # The union keeps an integer an integer in model.json and in MLflow's parameters.
    start: int | float
    end: int | float
    steps: int = 1


class TrainingConfig(FrozenConfig):
    """The constants that define a method. Each model has one subclass, and saves an instance in its metadata.

    Inference reads constants from the saved instance only, so editing a default affects only models trained later.
    """

    FORMAT1_VALUES: ClassVar[Mapping[str, Any]] = MappingProxyType(
        {
            "min_coverage": 0.8,
            "min_measured_correlation": 0.2,
            "rounded_tpm_min_value": 5.0,
            "rejects_rounded_tpm": False,
            "imputer_iterations": 2,
            "zero_fill_min_fraction": 0.03,
            "zero_fill_min_reads": 16,
            "zero_fill_min_genes": 100,
            "zero_fill_min_correlation": 0.4,
            "empty_max_detected_ratio": 0.4,
            "length_bias_max_kilobases": 2.0,
            "length_bias_min_expression_quantile": 0.25,
            "length_bias_platform_variance": 0.3,
            "length_bias_max_standard_error": 0.25,
            "length_bias_max_tpm_total": 2e6,
            "length_bias_boundaries": (0.25, 0.375),
            "length_bias_tpm_model_margin": 0.125,
        }
    )
    """By stored key, the values of models that were saved without that key. Never edit an entry.

    A field needs an entry if it applies at inference, or if it has no default and an earlier release did not store it.
    """

    steps: int

    min_coverage: float = 0.8
    """The fraction of the model's genes that a sample must have, unless an operation has its own limit."""
    min_measured_correlation: float = 0.2
    """An incomplete sample whose measured genes correlate less with the training mean is out of distribution."""
    rounded_tpm_min_value: float = 5.0
    """Integer TPM is rejected unless `min_coverage` of the genes reach this value, where rounding errs by 10%."""
    rejects_rounded_tpm: bool = True
    """Whether that also holds if the values are declared as TPM, not as counts."""

    imputer_max_factors: int = 128
    imputer_min_rank_per_factor: int = 8
    """Samples and genes for each factor. With nearly as many factors as either, the factors would fit noise."""
    imputer_min_noise_fraction: float = 0.01
    """The lower bound of a gene's noise variance, as a fraction of the mean variance of all genes."""
    imputer_iterations: int = 2
    """The library size and the imputed values depend on each other. Each iteration removes most of the error."""

    zero_fill_min_fraction: float = 0.03
    """A sample counts as zero-filled if more than this fraction of its informative genes is zero."""
    zero_fill_min_reads: int = 16
    """A gene is informative if its training minimum corresponds to more reads than this in the sample's library."""
    zero_fill_min_genes: int = 100
    """The number of detected genes, and of informative genes, below which a sample is not tested."""
    zero_fill_min_correlation: float = 0.4
    """The correlation with the training mean that a sample must exceed to be tested."""
    empty_max_detected_ratio: float = 0.4
    """A library is empty up to this ratio of detected genes to zeros.

    At 1/3 the upper quartile is zero. The margin allows for imputed genes, which can shift the ratio.
    """

    length_bias_max_kilobases: float = 2.0
    """The genes up to this length determine whether a sample is in counts or in TPM."""
    length_bias_min_expression_quantile: float = 0.25
    """Genes whose training mean is below this quantile are too noisy to use."""
    length_bias_platform_variance: float = 0.3
    """The variance of another laboratory's per-gene offsets, in log2."""
    length_bias_max_standard_error: float = 0.25
    """If the slope on gene length is less precise than this, the declared units are not tested."""
    length_bias_max_tpm_total: float = 2e6
    """A sample with a higher total is unlikely to be in TPM or FPKM."""
    length_bias_boundaries: tuple[float, float] = (0.25, 0.375)
    """The negated slope that separates counts from TPM for a model of counts: up to that total, and above it."""
    length_bias_tpm_model_margin: float = 0.125
    """A model of TPM overrides the declared units only at this distance from the slope 0.5."""

    def to_stored(self) -> dict[str, Any]:
        """Return the configuration under its stored keys, for `ModelMetadata.configuration`."""
        return self.model_dump()

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        """Parse `ModelMetadata.configuration`, ignoring keys that only other releases use."""
        keys = {field.serialization_alias or name for name, field in cls.model_fields.items()}
        values = {key: value for key, value in {**cls.FORMAT1_VALUES, **stored}.items() if key in keys}
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            first_error = error.errors()[0]
            raise InputError(
                f"The model's configuration is corrupt at the key {first_error['loc'][0]!r}: {first_error['msg']}. "
                "Copy the model again."
            ) from error


def validate_training_options(preset: str, steps: int | None, seed: int = 0) -> None:
    """Raise InputError if `preset` is unknown, or `steps` or `seed` is out of range."""
    if preset not in PRESETS:
        raise InputError(f"Unknown preset {preset!r}. Choose one of {format_names(PRESETS)}.")
    if steps is not None and not 1 <= steps <= _MAX_STEPS:
        raise InputError(f"The number of steps must be between 1 and {_MAX_STEPS:,}, not {steps}.")
    if not 0 <= seed <= _MAX_SEED:
        raise InputError(f"The seed must be between 0 and {_MAX_SEED}, not {seed}.")
