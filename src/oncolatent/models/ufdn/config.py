"""The UFDN's configuration and its two presets."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, ClassVar, Literal

from pydantic import Field

from oncolatent.models.training.config import LinearSchedule, TrainingConfig, validate_training_options
from oncolatent.models.ufdn.classification.config import EnsembleConfig


class UfdnConfig(TrainingConfig):
    """Every constant that defines the method. It is saved with the model, and inference reads the saved values.

    The fields without a default differ between the presets. The aliases are released keys of model.json.
    """

    # Input
    embedding_min_coverage: float = 0.5
    """The fraction of the genes that embedding requires. docs/preprocessing.md has the measurements."""
    min_detected_fraction: float = 0.2
    """A gene is kept if it is non-zero in at least this fraction of the samples of some cohort."""
    component_count: int | None = Field(validation_alias="components", serialization_alias="components")
    """Principal components of the log2 values that the networks train on. None: linear values scaled to [0, 1]."""
    auxiliary_component_count: int = 512
    """Principal components for the imputer and the classifier if `component_count` is None."""
    clip_sd_count: float = 3.0
    """Linear values are clipped at this many standard deviations from the gene's mean."""
    min_gene_range: float = 1e-3
    """Lower bound of the range by which a gene's linear values are divided."""

    # Networks
    latent_dim: int = 100
    hidden_size: int = Field(default=500, validation_alias="hidden", serialization_alias="hidden")
    """Hidden units of the encoder and of the generator."""
    adversary_hidden_size: int = 64
    critic_hidden_sizes: tuple[int, int] = (500, 100)
    leaky_relu_slope: float = 0.2
    code_scale: float
    """Factor of the one-hot cohort code in the generator's input."""
    batch_norm_scale: Literal["near-zero", "one"]
    """Initial scale of the batch norm layers."""
    batch_norm_init_sd: float = 0.02
    """Standard deviation of the "near-zero" initial scale."""
    output_headroom_log2: float = 1.0
    """Generated values may exceed the gene's training maximum by this much."""

    # Optimization
    batch_size: int | None
    """None: one sample of each cohort."""
    critic_batch_size: int | None
    """Samples of each batch that the critic scores. None: all."""
    cohort_size_exponent: float = -0.5
    """A sample's sampling weight is the size of its cohort to this power."""
    learning_rate: float
    cosine_decay: bool
    betas: tuple[float, float] = (0.5, 0.999)

    # Losses
    cohort_loss: Literal["binary", "softmax"]
    reconstruction_weight: LinearSchedule
    kl_weight: float
    """Weight of the mean KL divergence per sample."""
    adversary_weight: LinearSchedule
    critic_weight: LinearSchedule
    gradient_penalty_weight: float = Field(
        default=100.0, validation_alias="gradient_penalty", serialization_alias="gradient_penalty"
    )

    # Classifier
    classifier: EnsembleConfig | None
    """None: the logistic heads of format 1."""
    temperature_range: tuple[float, float] = (0.125, 8.0)
    temperature_count: int = 61
    """Size of the geometric grid over `temperature_range`."""

    # Out-of-distribution and novelty detection. The fitted thresholds are saved with the weights.
    ood_correlation_fraction: float = 0.6
    """The correlation threshold, as a fraction of the median correlation in training."""
    ood_min_profile_sd: float = 1e-3
    """Lower bound of a profile's standard deviation, which makes the correlation of a constant profile 0."""
    novelty_min_squared_error: float = 1e-3
    """Lower bound of the PCA reconstruction error, whose logarithm is a novelty feature of format 1."""

    # Residual transport
    transport_component_count: int = 10
    """Principal components of each cohort."""
    transport_max_pca_samples: int = 1_500
    transport_fold_count: int = 8
    """Cross-validation folds for the variance along those components."""
    transport_prior_sample_count: int = 3
    """A small cohort's variances are mostly noise, so the pooled variance counts as this many of its samples."""
    transport_calibration_samples: int = 40
    """Samples of each cohort that are translated to fit the offsets and gains."""
    transport_simulated_samples: int = 1_000
    """Gaussian samples that estimate the variance lost to the centroid constraint."""
    transport_sd_floor: float = 0.25
    """Added to each gene's SD, in log2, so that the noise of a gene silent in the source has a bounded gain."""
    transport_residual_fraction: float = 0.5
    """The fraction of the translated deviation that comes from the sample; the rest comes from the network."""
    transport_max_gain: float = 5.0
    transport_max_centroid_fraction: float = 0.1
    """A translated sample lies at most this fraction of the distance from the target to any other cohort."""
    transport_projection_iterations: int = 4
    """Half-space projections that enforce `transport_max_centroid_fraction`."""

    # Generation
    sample_noise_sd: float = 0.5
    """Latent noise of a generated sample, for the variation that the atlas's components do not describe."""
    sample_max_draws: int = 10
    """A generated sample that is classified as the other status is drawn again, closer to its group's mean."""

    # Dataset offset
    offset_min_samples: int = 5
    offset_min_agreement: float = 0.5
    """Alignment requires that this fraction of the anchor samples is classified as the named cohort."""
    offset_min_signal: float = 0.65
    """The anchors' mean must be at least this fraction of the way from the mean of all cohorts to the named one."""

    # The values that models without these keys were trained and released with. Never edit them.
    FORMAT1_VALUES: ClassVar[Mapping[str, Any]] = MappingProxyType(
        {
            **TrainingConfig.FORMAT1_VALUES,
            "embedding_min_coverage": 0.8,
            "min_detected_fraction": 0.2,
            "auxiliary_component_count": 512,
            "clip_sd_count": 3.0,
            "min_gene_range": 1e-3,
            "adversary_hidden_size": 64,
            "critic_hidden_sizes": (500, 100),
            "leaky_relu_slope": 0.2,
            "batch_norm_init_sd": 0.02,
            "output_headroom_log2": 1.0,
            "critic_batch_size": None,
            "cohort_size_exponent": -0.5,
            "classifier": None,
            "temperature_range": (0.25, 8.0),
            "temperature_count": 61,
            "ood_correlation_fraction": 0.6,
            "ood_min_profile_sd": 1e-3,
            "novelty_min_squared_error": 1e-3,
            "transport_component_count": 10,
            "transport_max_pca_samples": 1_500,
            "transport_fold_count": 8,
            "transport_prior_sample_count": 3,
            "transport_calibration_samples": 40,
            "transport_simulated_samples": 1_000,
            "transport_sd_floor": 0.25,
            "transport_residual_fraction": 0.5,
            "transport_max_gain": 5.0,
            "transport_max_centroid_fraction": 0.1,
            "transport_projection_iterations": 4,
            "sample_noise_sd": 0.5,
            "sample_max_draws": 10,
            "offset_min_samples": 5,
            "offset_min_agreement": 0.5,
            "offset_min_signal": 0.65,
        }
    )


def create_ufdn_config(preset: str, sample_count: int, cohort_count: int, steps: int | None = None) -> UfdnConfig:
    """Return the configuration of `preset` for a dataset of this size. `steps` overrides the preset's step count."""
    validate_training_options(preset, steps)
    if preset == "paper":
        return UfdnConfig(
            steps=steps or 50_000,
            classifier=_create_ensemble_config(steps or 50_000, sample_count),
            component_count=None,
            batch_size=None,
            critic_batch_size=None,
            learning_rate=1e-4,
            cosine_decay=False,
            code_scale=1.0,
            cohort_loss="binary",
            batch_norm_scale="near-zero",
            reconstruction_weight=LinearSchedule(start=100, end=1, steps=1_000),
            # The authors sum the divergence over a batch, which has one sample per cohort.
            kl_weight=1e-6 * cohort_count,
            adversary_weight=LinearSchedule(start=0, end=1, steps=10_000),
            critic_weight=LinearSchedule(start=0, end=1e-6, steps=10_000),
        )
    # Small datasets converge in fewer steps, and further steps overfit them.
    steps = steps or min(max(3 * sample_count // 2, 600), 2_000)
    warmup_steps = max(steps // 5, 1)
    return UfdnConfig(
        steps=steps,
        classifier=_create_ensemble_config(steps, sample_count),
        component_count=512,
        batch_size=224,
        critic_batch_size=32,
        learning_rate=3.5e-3,
        cosine_decay=True,
        code_scale=5.0,
        cohort_loss="softmax",
        batch_norm_scale="one",
        reconstruction_weight=LinearSchedule(start=1, end=1),
        kl_weight=1e-3,
        adversary_weight=LinearSchedule(start=0, end=2e-2, steps=warmup_steps),
        critic_weight=LinearSchedule(start=0, end=1e-4, steps=warmup_steps),
    )


def _create_ensemble_config(network_steps: int, sample_count: int) -> EnsembleConfig:
    """Shorten the classifier's training along with the network's, as far as the size of the dataset allows."""
    return EnsembleConfig(steps=min(max(network_steps, sample_count // 2, 80), EnsembleConfig().steps))
