"""The constants of the ensemble classifier. docs/classification.md describes the method."""

from oncolatent.models.training.config import FrozenConfig


class EnsembleConfig(FrozenConfig):
    """Expression levels are on the scale of the training samples, whose upper quartile is 1,000."""

    # Features
    min_coverage: float = 0.4
    """The fraction of the model's genes that classification requires."""
    marker_gene_count: int = 3_000
    stable_gene_count: int = 300
    """The genes on which a sample is scaled, and its platform noise is estimated."""
    pseudocount: float = 24.0
    """Platforms disagree most on weakly expressed genes, so levels below this carry little weight."""
    selection_variance_floor: float = 1.0
    """Added to a gene's within-group variance when genes are ranked, since platform noise hides small differences."""
    min_group_size: int = 4
    """A smaller group of normal samples is not a host tissue, and does not influence the selection of genes."""
    max_group_size: int = 1_000
    """The samples of each cohort and status that the networks train on."""

    # Networks
    steps: int = 1_200
    member_count: int = 4
    hidden_sizes: tuple[int, int] = (128, 64)
    batch_size: int = 128
    learning_rate: float = 6e-3
    input_learning_rate: float = 2e-3
    """Of the first layer, whose inputs are many and correlated."""
    weight_decay: float = 0.05
    dropout: float = 0.2
    label_smoothing: float = 0.15
    status_loss_weight: float = 0.5
    normal_sampling_weight: float = 0.6
    fold_count_range: tuple[int, int] = (5, 16)
    """Each member omits one fold of the patients, on which the probabilities are calibrated."""
    fold_size: int = 100
    """The number of samples in a fold, as far as `fold_count_range` allows."""

    # Simulated host tissue
    host_probability: float = 0.6
    max_host_fraction: float = 0.8
    synthetic_host_probability: float = 0.2
    """The share of hosts that stand for tissues absent from the training data: a random set of genes is high."""
    synthetic_host_gene_fraction: float = 0.06

    # Simulated platforms
    platform_count: int = 1_024
    max_gene_bias_sd: float = 1.5
    """In log2."""
    scale_error_sd: float = 0.4
    background_probability: float = 0.4
    max_background: float = 30.0
    max_absent_fraction: float = 0.6
    filter_probability: float = 0.3
    """The share of platforms that omit weakly expressed genes."""
    filter_level_range: tuple[float, float] = (3.0, 7.5)
    """In log2."""

    # Simulated unseen types
    unseen_probability: float = 0.15
    chimera_probability: float = 0.7
    """The share that takes each gene from either of two cohorts. The others lose their cohort's markers."""
    chimera_fraction_range: tuple[float, float] = (0.4, 0.6)
    lost_marker_fraction_range: tuple[float, float] = (0.8, 1.0)
    max_novel_gene_fraction: float = 0.1
    expressed_level: tuple[float, float] = (9.5, 2.0)
    """The mean and SD, in log2, of a gene that only a synthetic host or an unseen type expresses."""

    # Checks of the first candidate against its training samples
    prior_sample_count: int = 3
    """The weight of the pooled variance in a group's variance."""
    min_platform_noise: float = 0.75
    """The lower bound of a sample's estimated noise SD, in log2."""
    noise_multiple: float = 2.0
    """A gene must be outside its expected range by this multiple of the sample's noise."""
    upper_sd_count: float = 1.0
    """A gene's upper limit is its maximum in the group, and at least this many SDs above its mean."""
    shared_excursion_quantile: float = 0.3
    """A cohort's limit exceeds its mean at least as far as this quantile of the cohorts' maximums exceed theirs."""
    lower_sd_count: float = 1.3
    required_marker_count: int = 20
    unexpected_gene_weight: float = 70.0
    absent_marker_weight: float = 4.0
    misfit_allowance: float = 4.0
    """The weighted misfit that costs nothing. The rest is subtracted from the candidate's log odds."""
    low_noise_allowance: float = 6.0
    """Added for a tumor without noise, and falling to 0 at `min_platform_noise`: the networks then err less."""
    allowance_quantile: float = 0.8
    """A small group's ranges are too narrow, so its allowance is at least this quantile of its held-out misfit."""
    min_correlation_fraction: float = 0.3
    """Of the embedding's correlation threshold. It is lower because no units are converted."""
    min_call_probability: float = 0.5

    # Host tissue
    host_marker_count: int = 30
    host_min_marker_count: int = 10
    host_min_marker_gap: float = 3.0
    """How far a host's marker must exceed the tumors and most other groups, in log2."""
    host_max_quartile_ratio: float = 4.0
    """A host's fraction is at most this multiple of the lower quartile of its markers' estimates."""
    host_min_fraction: float = 0.05
